// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/deadline.h"
#include "verbs/connection.h"

// Timed runs. Both ends call the same function with the same arguments and get the same figures.
namespace strixadm {

// Halves of round trips.
struct Latency {
    size_t size = 0;
    uint64_t samples = 0;
    uint64_t min_ns = 0;
    uint64_t median_ns = 0;
    uint64_t p99_ns = 0;
    uint64_t p999_ns = 0;
    uint64_t max_ns = 0;
};

// Messages that the leading side kept in flight, until the last had arrived.
struct Throughput {
    size_t size = 0;
    uint64_t messages = 0;
    uint64_t elapsed_ns = 0;

    [[nodiscard]] uint64_t messages_per_second() const { return per_second(1); }
    [[nodiscard]] uint64_t bytes_per_second() const { return per_second(size); }

  private:
    [[nodiscard]] uint64_t per_second(size_t weight) const;
};

// Bytes per second, one direction at a time.
struct Bandwidth {
    size_t size = 0;
    uint64_t tx = 0;
    uint64_t rx = 0;
};

// There must be at least one round trip.
Latency summarise(size_t size, std::vector<uint64_t> round_trips_ns);

// Measures SENDs. The buffer must hold two messages. Before each round trip the leader spins for
// about `pause`, as a program computes between its messages; that counts towards `duration`.
Latency measure_latency(Connection& connection, size_t size, Milliseconds duration,
                        Milliseconds pause = {});
Throughput measure_throughput(Connection& connection, Operation operation, size_t size,
                              Milliseconds duration);

// Latency and throughput over the channel's own socket, with `message` as the buffer.
Latency measure_tcp_latency(Channel& channel, std::span<std::byte> message, Milliseconds duration,
                            Milliseconds pause = {});
Throughput measure_tcp_throughput(Channel& channel, std::span<std::byte> message,
                                  Milliseconds duration);

// Measures WRITEs, for `duration` in each direction.
Bandwidth measure_bandwidth(Connection& connection, size_t size, Milliseconds duration);

}  // namespace strixadm
