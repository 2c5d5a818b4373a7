// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <cstdint>
#include <vector>

#include "verbs/measure.h"

// The selftest proper: verifies the three operations in both directions, then times them.
namespace strixadm {

struct Verified {
    Operation operation = Operation::send;
    uint64_t messages = 0;  // both directions together
    uint64_t bytes = 0;
};

struct Results {
    std::vector<Verified> verified;
    Latency latency;
    Bandwidth bandwidth;
};

// One side's part, against the same call at the other end of `channel`. Throws on any failure,
// on both sides.
Results exercise(ibv_context* context, Channel channel);

// Both sides, on one device.
Results exercise_loopback(ibv_context* context);

}  // namespace strixadm
