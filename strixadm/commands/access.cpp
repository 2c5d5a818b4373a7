// SPDX-License-Identifier: GPL-2.0
#include "host/access.h"

#include <fmt/core.h>

#include <set>

#include "base/text.h"
#include "commands/commands.h"
#include "commands/json.h"
#include "control/plan.h"
#include "host/lock.h"

namespace strixadm {
namespace {

void change(const Host& host, const std::string& verb, const std::string& user,
            Plan (*make_plan)(const Host&, const std::string&)) {
    require_root("access " + verb + ' ' + shell_quote(user));
    const Lock lock = Lock::take(host.paths);
    const Plan plan = make_plan(host, user);
    plan.run();
    for (const auto& note : plan.notes) {
        say(note);
    }
}

}  // namespace

void run_access_grant(const Host& host, const std::string& user) {
    change(host, "grant", user, plan_grant);
}

void run_access_revoke(const Host& host, const std::string& user) {
    change(host, "revoke", user, plan_revoke);
}

void run_access_list(const Host& host, const std::string& user, bool json) {
    const auto granted = load_config(host.paths).users;
    std::set<std::string> names{user};
    if (user.empty()) {
        const auto members = rdma_group_members();
        names = {granted.begin(), granted.end()};
        names.insert(members.begin(), members.end());
    } else if (!is_one_of(user, granted)) {
        require_user(user);
    }
    std::vector<UserAccess> users;
    users.reserve(names.size());
    for (const auto& name : names) {
        users.push_back(
            {name, user_exists(name), is_one_of(name, granted), is_in_rdma_group(name)});
    }
    if (json) {
        say(access_json(users));
        return;
    }
    for (const UserAccess& entry : users) {
        std::vector<std::string> ways;
        for (const auto& [holds, text] : {std::pair{entry.granted, "granted"},
                                          {entry.in_group, "in the group rdma"},
                                          {!entry.exists, "no such user"}}) {
            if (holds) {
                ways.emplace_back(text);
            }
        }
        say(fmt::format("{:<16} {}", entry.name, ways.empty() ? "no grant" : join(ways, ", ")));
    }
    if (users.empty()) {
        say("only root has access; `sudo strixadm access grant USER` gives it to another");
    }
}

}  // namespace strixadm
