// SPDX-License-Identifier: GPL-2.0
#include <fmt/core.h>

#include "base/files.h"
#include "doctor/checks.h"
#include "host/keys.h"
#include "host/paired_hosts.h"

namespace strixadm {
namespace {

void warn_of(Check& check, const Finding& finding) {
    check.add(Verdict::warning, finding.id, finding.cause, finding.fix);
}

// An ordinary user can tell only whether the file is there.
void check_private_key(const Paths& paths, const Topology& topology, Check& check) {
    const std::string file = paths.private_key();
    if (!is_forbidden(file) && !KeyPair::load(paths, topology.host_id)) {
        check.add(Verdict::warning, "bad_private_key",
                  file + " is missing or damaged, so no link will come back after a reboot",
                  "run `sudo strixadm up`, which makes a new key; each paired host then asks for "
                  "the same command");
    } else if (!is_private(file)) {
        warn_of(check,
                fixed_by_command("exposed_private_key", "other users can read or change " + file,
                                 "strixadm up --new-host-id"));
    }
}

}  // namespace

void check_pairing(const DoctorContext& context, Check& check) {
    const Paths& paths = context.host.paths;
    const Topology& topology = context.health.topology;
    if (is_forbidden(paths.paired_hosts())) {
        check.skip("this user may not read " + paths.paired_hosts());
        return;
    }
    const PairedHosts list = load_paired_hosts(paths);
    const size_t count = list.hosts.size();
    check.summary = list.accepts_first
                        ? "the first host to come will be paired"
                        : fmt::format("{} paired host{}", count, count == 1 ? "" : "s");
    if (!list.damaged_lines.empty()) {
        warn_of(check, damaged_paired_hosts(paths, list));
    }
    if (!topology.up()) {
        return;
    }
    if (!topology.can_pair) {
        warn_of(check, module_cannot_pair());
        return;
    }
    check_private_key(paths, topology, check);
    for (const auto& id : topology.paired_hosts) {
        if (list.find(id) == nullptr) {
            warn_of(check, fixed_by_command(
                               "pairing_not_stored",
                               fmt::format("the host {} is paired only until a reboot: {} lacks it",
                                           id, paths.paired_hosts()),
                               "strixadm up"));
        }
    }
}

}  // namespace strixadm
