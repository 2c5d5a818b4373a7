// SPDX-License-Identifier: GPL-2.0
#include "host/caller.h"

#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <pwd.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cerrno>

#include "base/files.h"
#include "base/text.h"

namespace strixadm {
namespace {

// CAP_IPC_LOCK lifts the limit on locked memory, but only outside a user namespace.
bool may_lock_anything(const Paths& paths) {
    const std::string held = field(read_attribute(paths.at("/proc/self/status")), "CapEff", ':');
    const auto map = split(read_attribute(paths.at("/proc/self/uid_map")));
    return (parse_number<uint64_t>(held, 16).value_or(0) >> CAP_IPC_LOCK & 1) != 0 &&
           (map.empty() || map.back() == "4294967295");
}

std::optional<uint64_t> finite(rlim_t limit) {
    return limit == RLIM_INFINITY ? std::nullopt : std::optional<uint64_t>(limit);
}

}  // namespace

Caller read_caller(const Paths& paths) {
    Caller caller;
    const passwd* account = ::getpwuid(::geteuid());
    caller.user = account != nullptr ? account->pw_name : "";
    caller.root = ::geteuid() == 0;
    caller.in_container =
        !environment("container").empty() || exists(paths.at("/run/.containerenv")) ||
        exists(paths.at("/.dockerenv")) || exists(paths.at("/run/systemd/container"));
    const group* rdma = ::getgrnam("rdma");
    caller.in_rdma_group = rdma != nullptr && ::group_member(rdma->gr_gid) != 0;
    if (rlimit limit{}; !may_lock_anything(paths) && ::getrlimit(RLIMIT_MEMLOCK, &limit) == 0) {
        caller.memlock = finite(limit.rlim_cur);
        caller.hard_memlock = finite(limit.rlim_max);
    }
    caller.rdmav_drivers = environment("RDMAV_DRIVERS");
    // Opening, unlike access(), also asks a container's device filter.
    caller.try_access = [](const std::string& path) {
        const Fd file(::open(path.c_str(), O_RDWR | O_CLOEXEC | O_NONBLOCK));
        return file ? 0 : errno;
    };
    return caller;
}

}  // namespace strixadm
