// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "verbs/measure.h"

// The benchmark: every size with every method, over RDMA and over TCP.
namespace strixadm {

// One measurement, of which exactly one of `latency` and `throughput` is set.
struct Point {
    std::string method;  // "send", "write", "read" or "tcp"
    std::optional<Latency> latency;
    std::optional<Throughput> throughput;
    // Of one CPU, and for the whole host: much of the work is done in interrupts.
    uint64_t cpu_percent = 0;
    uint64_t peer_cpu_percent = 0;
    Milliseconds pause{};  // before each message whose latency is measured
};

struct LatencyCase {
    size_t size = 0;
    Milliseconds pause{};
};

struct Sweep {
    std::vector<size_t> sizes;
    Milliseconds duration{};  // of each measurement

    // The time that this host's CPUs have worked so far.
    std::function<Milliseconds()> busy_time;
    // Called with each point as it comes: latencies, latencies after a pause, then throughputs.
    std::function<void(const Point&)> report;

    // Each of `sizes` with no pause, then the fixed cases with one.
    [[nodiscard]] std::vector<LatencyCase> latency_cases() const;
    [[nodiscard]] size_t buffer_size() const;
    [[nodiscard]] size_t points() const;

    // Throws, on both sides, unless the other side is about to run the same sweep.
    void agree(Channel& channel) const;
    // One side's part, against the same call at the other end of `channel`.
    void run(ibv_context* context, Channel channel) const;
};

}  // namespace strixadm
