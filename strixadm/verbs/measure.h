// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <cstdint>

#include "base/deadline.h"
#include "verbs/connection.h"

// Timed runs. Both ends call the same function with the same arguments and get the same figures.
namespace strixadm {

// Halves of SEND round trips.
struct Latency {
    size_t size = 0;
    uint64_t samples = 0;
    uint64_t median_ns = 0;
    uint64_t p99_ns = 0;
};

// Bytes per second, one direction at a time.
struct Bandwidth {
    size_t size = 0;
    uint64_t tx = 0;
    uint64_t rx = 0;
};

// The buffer must hold two messages.
Latency measure_latency(Connection& connection, size_t size, Milliseconds duration);

// Of WRITE, for `duration` in each direction.
Bandwidth measure_bandwidth(Connection& connection, size_t size, Milliseconds duration);

}  // namespace strixadm
