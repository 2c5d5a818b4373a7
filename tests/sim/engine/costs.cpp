// SPDX-License-Identifier: GPL-2.0
#include "engine/costs.h"

#include <cstring>

#include "engine/timeline.h"

namespace sim {
namespace {

constexpr const char* kAssumed = nullptr;

constexpr CostEntry kCosts[] = {
    {"doorbell to the peer's descriptor, besides the bytes", &Costs::frame_latency, 3500,
     "inferred from the round trips of hyukudan/strix-halo-usb4-driver"},
    {"least time of a frame on a ring", &Costs::frame_overhead, 100, kAssumed},
    {"register write", &Costs::register_write, 200, kAssumed},
    {"register read", &Costs::register_read, 1000, kAssumed},
    {"interrupt to handler", &Costs::interrupt, 2000, kAssumed},
    {"waking a CPU that has been idle for over 200 us", &Costs::deep_wake, 100000, kAssumed},
    {"waking any other idle CPU", &Costs::shallow_wake, 2000, kAssumed},
    {"system call", &Costs::system_call, 200, kAssumed},
    {"switching tasks", &Costs::context_switch, 1000, kAssumed},
    {"a lock that moves between CPUs", &Costs::cache_line_move, 100, kAssumed},
    {"a lock that does not", &Costs::lock, 10, kAssumed},
    {"a basic block of the module's code", &Costs::basic_block, 0.5, kAssumed},
    {"copying 4096 bytes that are in no cache", &Costs::cold_page_copy, 550, kAssumed},
    {"posting or polling in the provider", &Costs::provider_call, 30, kAssumed},
    {"a message on the control channel", &Costs::control_message, 50000, kAssumed},
};

constexpr Profile kProfiles[] = {
    {"amd", 2, 2, 11, 22, 0.05, "neuhaus/donnerkeule, with older firmware"},
    {"amd-h2h", 2, 2, 31, 37.5, 0.05, "neuhaus/donnerkeule, with \"USB4 H2H Enhancement\""},
    {"intel-tb5", 1, 11, 40, 40, 0,
     "doctomoe2019/strix-dual-exp; the rings are inferred, and the cable's rate is assumed"},
};

}  // namespace

std::span<const CostEntry> cost_table() {
    return kCosts;
}

Costs make_costs(double assumed_factor) {
    Costs costs{};
    for (const CostEntry& entry : kCosts) {
        costs.*entry.field = entry.nanos * (entry.source == kAssumed ? assumed_factor : 1);
    }
    return costs;
}

std::span<const Profile> profiles() {
    return kProfiles;
}

const Profile& profile_named(const char* name) {
    for (const Profile& profile : kProfiles) {
        if (std::strcmp(profile.name, name) == 0) {
            return profile;
        }
    }
    fail("there is no profile '%s'; use amd, amd-h2h or intel-tb5", name);
}

}  // namespace sim
