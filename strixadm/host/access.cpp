// SPDX-License-Identifier: GPL-2.0
#include "host/access.h"

#include <fmt/core.h>
#include <grp.h>
#include <pwd.h>
#include <sys/acl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <memory>
#include <set>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"

namespace strixadm {
namespace {

std::string acl_text(const std::vector<std::string>& users) {
    std::set<uid_t> ids;
    for (const auto& name : users) {
        if (const passwd* user = ::getpwnam(name.c_str())) {
            ids.insert(user->pw_uid);
        }
    }
    std::string text = ids.empty() ? "u::rw,g::rw,o::-" : "u::rw,g::rw,o::-,m::rw";
    for (const uid_t id : ids) {
        text += fmt::format(",u:{}:rw", id);
    }
    return text;
}

const passwd* invoking_account() {
    for (const char* variable : {"SUDO_UID", "PKEXEC_UID"}) {
        if (const auto id = parse_number<uid_t>(environment(variable))) {
            return ::getpwuid(*id);
        }
    }
    const char* name = std::getenv("DOAS_USER");
    return name != nullptr ? ::getpwnam(name) : nullptr;
}

}  // namespace

void require_root(const std::string& command) {
    if (::geteuid() != 0) {
        throw Error(Exit::permission, fmt::format("`strixadm {}` needs root", command),
                    fmt::format("run `sudo strixadm {}`", command));
    }
}

std::optional<std::string> invoking_user() {
    const passwd* user = invoking_account();
    if (user == nullptr || user->pw_uid == 0) {
        return std::nullopt;
    }
    return user->pw_name;
}

void grant_node(const std::string& node, const std::vector<std::string>& users,
                const char* group_name) {
    const group* owner = ::getgrnam(group_name);
    const gid_t group_id = owner != nullptr ? owner->gr_gid : 0;
    const std::unique_ptr<std::remove_pointer_t<acl_t>, int (*)(void*)> acl(
        ::acl_from_text(acl_text(users).c_str()), ::acl_free);
    if (acl && ::chown(node.c_str(), 0, group_id) == 0 && ::chmod(node.c_str(), 0660) == 0 &&
        ::acl_set_file(node.c_str(), ACL_TYPE_ACCESS, acl.get()) == 0) {
        return;
    }
    const int error = errno;
    if (error == ENOENT || (error == EOPNOTSUPP && users.empty())) {
        return;  // A node that appears later has an event of its own.
    }
    if (error == EOPNOTSUPP) {
        throw Error(
            Exit::failure, "cannot grant access to " + node + ": /dev has no ACLs",
            fmt::format("add the users to the group {} and have them log in again", group_name));
    }
    throw system_failure("set the permissions of " + node, error);
}

FileContent limits_file(const Paths& paths, const std::vector<std::string>& users) {
    if (users.empty()) {
        return {paths.user_limits(), std::nullopt};
    }
    std::string text = "# Written by `strixadm up` and removed by `strixadm down`.\n";
    for (const auto& user : users) {
        text += user + " - memlock unlimited\n";
    }
    return {paths.user_limits(), text};
}

bool user_exists(const std::string& name) {
    return ::getpwnam(name.c_str()) != nullptr;
}

void require_user(const std::string& name) {
    if (!user_exists(name)) {
        throw Error(Exit::usage, "there is no user \"" + name + '"',
                    "give a login name, as `id -un` prints it");
    }
}

bool is_in_rdma_group(const std::string& name) {
    const passwd* user = ::getpwnam(name.c_str());
    const group* rdma = ::getgrnam("rdma");
    if (user == nullptr || rdma == nullptr) {
        return false;
    }
    return user->pw_gid == rdma->gr_gid || is_one_of(name, rdma_group_members());
}

std::vector<std::string> rdma_group_members() {
    std::vector<std::string> names;
    if (const group* rdma = ::getgrnam("rdma")) {
        for (char* const* member = rdma->gr_mem; *member != nullptr; ++member) {
            names.emplace_back(*member);
        }
    }
    return names;
}

}  // namespace strixadm
