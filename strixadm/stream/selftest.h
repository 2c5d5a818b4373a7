// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/deadline.h"

// Verified ping-pong and throughput over a stream, for `selftest` and `bench`. The hosts shake
// hands on the stream itself. One leads with its own settings, and both get the same figures.
namespace strixadm {

struct StreamPoint {
    uint64_t zero_copy = 0;
    uint64_t size = 0;
    uint64_t median_ns = 0;  // half a round trip
    uint64_t p99_ns = 0;
    uint64_t bytes_per_second = 0;  // from the leader
    uint64_t verified_bytes = 0;    // in full, each way
};

struct StreamSelftest {
    std::string node;
    bool has_pools = false;
    // Otherwise it verifies a few messages in full, and a word in each frame of the rest.
    bool verifies_all = false;
    std::vector<size_t> sizes;
    Milliseconds duration{};
    Milliseconds wait{};
    std::function<void(const StreamPoint&)> report;

    void run() const;
};

}  // namespace strixadm
