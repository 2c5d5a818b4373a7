// SPDX-License-Identifier: GPL-2.0
#include <fmt/core.h>

#include "base/text.h"
#include "commands/commands.h"
#include "commands/json.h"
#include "control/pairing.h"
#include "host/access.h"
#include "host/lock.h"

namespace strixadm {
namespace {

void say_peers(const PairedHosts& list, const Topology& topology) {
    constexpr const char* row = "{:<32}  {:<14} {}";
    if (!list.hosts.empty()) {
        say(fmt::format(row, "host id", "state", "name"));
    }
    for (const PairedHost& host : list.hosts) {
        say(trim(fmt::format(row, host.id, peer_state(host, topology), host.name)));
    }
    if (list.accepts_first) {
        say("no host is paired yet; the first to come will be");
    } else if (list.hosts.empty()) {
        say("no host is paired; `sudo strixadm up` pairs with those on the cables");
    }
}

}  // namespace

void run_peer_list(const Host& host, bool json) {
    const PairedHosts list = load_paired_hosts(host.paths);
    const Topology topology = read_topology(host.paths);
    if (!list.damaged_lines.empty()) {
        const Finding finding = damaged_paired_hosts(host.paths, list);
        warn("warning: " + finding.cause + "; " + finding.fix);
    }
    if (json) {
        say(peers_json(list, topology));
    } else {
        say_peers(list, topology);
    }
}

void run_peer_forget(const Host& host, const std::string& name_or_id, bool json) {
    try {
        require_root("peer forget " + shell_quote(name_or_id));
        const Lock lock = Lock::take(host.paths);
        const PairedHost peer = forget_host(host.paths, name_or_id);
        say(json ? forgotten_json(peer)
                 : "forgot " + describe(peer) +
                       "; `strixadm up` pairs with it again if it is on a cable then");
    } catch (const Error& error) {
        if (json) {
            say(failure_json(error));
        }
        throw;
    }
    if (const Topology topology = read_topology(host.paths); topology.up() && !topology.can_pair) {
        const Finding finding = module_cannot_pair();
        warn("warning: " + finding.cause + "; " + finding.fix);
    }
}

}  // namespace strixadm
