// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "gpu/plugin.h"
#include "verbs/measure.h"

// The selftest of RDMA: verifies the three operations in both directions, then times them.
namespace strixadm {

struct Verified {
    Operation operation = Operation::send;
    uint64_t messages = 0;  // both directions together
    uint64_t bytes = 0;
};

struct GpuResults {
    std::string name;
    std::vector<Verified> host_memory;
    std::vector<Verified> device_memory;
};

struct Results {
    std::vector<Verified> verified;
    Latency latency;
    Bandwidth bandwidth;
    std::optional<GpuResults> gpu;
};

// One side's part, against the same call at the other end of `channel`. Throws on any failure,
// on both sides. With a `gpu`, it then verifies them again in each kind of the GPU's memory.
Results selftest_one_side(ibv_context* context, Channel channel, Gpu* gpu);

// Both sides, on one device.
Results selftest_loopback(ibv_context* context, Gpu* gpu);

}  // namespace strixadm
