// SPDX-License-Identifier: GPL-2.0
#include "verbs/measure.h"

#include <algorithm>
#include <array>

namespace strixadm {
namespace {

// The first byte of a ping.
constexpr std::byte more_follow{1};
constexpr std::byte last_one{0};

// Returns each round trip's time. A receive is posted already, and none is when this returns.
std::vector<uint64_t> ping(Connection& connection, Range out, Range in, Milliseconds duration) {
    std::vector<uint64_t> times;
    const Deadline deadline(duration);
    for (bool more = true; more;) {
        more = !deadline.passed();
        connection.buffer()[out.offset] = more ? more_follow : last_one;
        const auto start = Clock::now();
        connection.post(Operation::send, out);
        connection.await_receive();
        times.push_back(
            static_cast<uint64_t>(std::chrono::nanoseconds(Clock::now() - start).count()));
        if (more) {
            connection.post_receive(in);
        }
        connection.await_posted();
    }
    return times;
}

void pong(Connection& connection, Range out, Range in, Milliseconds duration) {
    const Deadline deadline(duration + Seconds(30));
    unsigned outstanding = 0;
    for (bool more = true; more;) {
        connection.await_receive();
        more = connection.buffer()[in.offset] == more_follow;
        if (more) {
            connection.post_receive(in);
        }
        connection.post(Operation::send, out);
        // One reply behind, so that waiting for an acknowledgement never delays the next reply.
        for (++outstanding; outstanding > (more ? 1U : 0U); --outstanding) {
            connection.await_posted();
        }
        if (deadline.passed()) {
            throw Error(Exit::selftest, "the other side does not end its latency run",
                        "install the same release on both hosts");
        }
    }
}

uint64_t stream(Connection& connection, size_t size, Milliseconds duration) {
    constexpr uint64_t window = 4;
    const auto start = Clock::now();
    const Deadline deadline(duration);
    uint64_t posted = 1;
    uint64_t completed = 0;
    connection.post(Operation::write, {0, size});
    for (; completed < posted; ++completed) {
        for (; posted - completed < window && !deadline.passed(); ++posted) {
            connection.post(Operation::write, {0, size});
        }
        connection.await_posted();
    }
    const std::chrono::duration<double> elapsed = Clock::now() - start;
    return static_cast<uint64_t>(static_cast<double>(completed * size) / elapsed.count());
}

}  // namespace

Latency measure_latency(Connection& connection, size_t size, Milliseconds duration) {
    const Range out{0, size};
    const Range in{size, size};
    Channel& channel = connection.channel();
    connection.post_receive(in);
    channel.meet_up();
    std::array<uint64_t, 3> figures{};
    if (channel.leads()) {
        auto times = ping(connection, out, in, duration);
        std::sort(times.begin(), times.end());
        figures = {times.size(), times[times.size() / 2] / 2, times[times.size() * 99 / 100] / 2};
        auto copy = figures;
        channel.exchange(copy);
    } else {
        pong(connection, out, in, duration);
        channel.exchange(figures);
    }
    return {size, figures[0], figures[1], figures[2]};
}

Bandwidth measure_bandwidth(Connection& connection, size_t size, Milliseconds duration) {
    Channel& channel = connection.channel();
    Bandwidth bandwidth{size, 0, 0};
    for (const bool leader_writes : {true, false}) {
        if (channel.leads() == leader_writes) {
            bandwidth.tx = stream(connection, size, duration);
            channel.exchange(bandwidth.tx);
        } else {
            bandwidth.rx = channel.exchange(uint64_t{0});
        }
    }
    return bandwidth;
}

}  // namespace strixadm
