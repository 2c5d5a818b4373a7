// SPDX-License-Identifier: GPL-2.0
#include "verbs/measure.h"

#include <algorithm>
#include <array>
#include <random>

namespace strixadm {
namespace {

// A message's first byte tells the other side whether the timed run goes on.
constexpr std::byte more_follow{1};
constexpr std::byte last_one{0};

// How much longer than agreed the other side may go on.
constexpr Seconds overrun_limit(30);

void check_overrun(const Deadline& deadline) {
    if (deadline.passed()) {
        throw Error(Exit::selftest, "the other side does not end its timed run",
                    "install the same release on both hosts");
    }
}

uint64_t nanoseconds_since(Clock::time_point start) {
    return static_cast<uint64_t>(std::chrono::nanoseconds(Clock::now() - start).count());
}

// Spins for `pause` give or take a tenth, so that messages do not keep step with a kernel timer.
void spin_for_about(std::chrono::microseconds pause) {
    if (pause.count() == 0) {
        return;
    }
    thread_local std::minstd_rand random(std::random_device{}());
    std::uniform_int_distribution<int64_t> length(pause.count() * 9 / 10, pause.count() * 11 / 10);
    const Deadline end{std::chrono::microseconds{length(random)}};
    while (!end.passed()) {
    }
}

// Returns each round trip's time. A receive is posted already, and none is when this returns.
std::vector<uint64_t> ping(Connection& connection, Range out, Range in, Milliseconds duration,
                           Milliseconds pause) {
    std::vector<uint64_t> times;
    const Deadline deadline(duration);
    for (bool more = true; more;) {
        spin_for_about(pause);
        more = !deadline.passed();
        connection.buffer()[out.offset] = more ? more_follow : last_one;
        const auto start = Clock::now();
        connection.post(Operation::send, out);
        connection.await_receive();
        times.push_back(nanoseconds_since(start));
        if (more) {
            connection.post_receive(in);
        }
        connection.await_posted();
    }
    return times;
}

void pong(Connection& connection, Range out, Range in, Milliseconds duration) {
    const Deadline deadline(duration + overrun_limit);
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
        check_overrun(deadline);
    }
}

// Enough in flight to fill the link, and little enough to drain soon after the time is up.
uint64_t window_for(size_t size) {
    return std::clamp<uint64_t>((size_t{4} << 20) / size, 2, Connection::depth);
}

Throughput run_throughput(Connection& connection, Operation operation, size_t size,
                          Milliseconds duration, Waiting waiting) {
    const uint64_t window = window_for(size);
    const auto start = Clock::now();
    const Deadline deadline(duration);
    uint64_t posted = 1;
    uint64_t completed = 0;
    connection.post(operation, {0, size});
    for (; completed < posted; ++completed) {
        for (; posted - completed < window && !deadline.passed(); ++posted) {
            connection.post(operation, {0, size});
        }
        connection.await_posted(waiting);
    }
    return {size, completed, nanoseconds_since(start)};
}

// A stream of SENDs ends with as many empty ones as there are receives, so that none stays posted.
void end_sends(Connection& connection) {
    for (unsigned count = 0; count < Connection::depth; ++count) {
        connection.post(Operation::send, {});
    }
    for (unsigned count = 0; count < Connection::depth; ++count) {
        connection.await_posted(Waiting::sleep);
    }
}

void receive_sends(Connection& connection, size_t size, Milliseconds duration) {
    const Deadline deadline(duration + overrun_limit);
    for (unsigned posted = Connection::depth; posted > 0;) {
        if (connection.await_receive(Waiting::sleep) == 0) {
            --posted;
        } else {
            connection.post_receive({0, size});
        }
        check_overrun(deadline);
    }
}

// Gives both sides the leader's figures.
template <size_t count>
std::array<uint64_t, count> leaders_result(Channel& channel,
                                           const std::array<uint64_t, count>& own) {
    auto theirs = own;
    channel.exchange(theirs);
    return channel.leads() ? own : theirs;
}

Latency leaders_result(Channel& channel, const Latency& own) {
    const auto all = leaders_result(channel, std::array{own.samples, own.min_ns, own.median_ns,
                                                        own.p99_ns, own.p999_ns, own.max_ns});
    return {own.size, all[0], all[1], all[2], all[3], all[4], all[5]};
}

Throughput leaders_result(Channel& channel, const Throughput& own) {
    const auto all = leaders_result(channel, std::array{own.messages, own.elapsed_ns});
    return {own.size, all[0], all[1]};
}

}  // namespace

uint64_t Throughput::per_second(size_t weight) const {
    const double rate = static_cast<double>(messages) * static_cast<double>(weight) * 1e9 /
                        static_cast<double>(std::max<uint64_t>(elapsed_ns, 1));
    // The figures may be the other side's.
    return static_cast<uint64_t>(std::min(rate, 1e18));
}

Latency summarise(size_t size, std::vector<uint64_t> round_trips_ns) {
    std::sort(round_trips_ns.begin(), round_trips_ns.end());
    const size_t count = round_trips_ns.size();
    const auto at = [&](size_t per_mille) {
        return round_trips_ns.at(std::min(count * per_mille / 1000, count - 1)) / 2;
    };
    return {size, count, at(0), at(500), at(990), at(999), at(1000)};
}

Latency measure_latency(Connection& connection, size_t size, Milliseconds duration,
                        Milliseconds pause) {
    const Range out{0, size};
    const Range in{size, size};
    Channel& channel = connection.channel();
    connection.post_receive(in);
    channel.barrier();
    if (channel.leads()) {
        return leaders_result(channel, summarise(size, ping(connection, out, in, duration, pause)));
    }
    pong(connection, out, in, duration);
    return leaders_result(channel, Latency{size});
}

Throughput measure_throughput(Connection& connection, Operation operation, size_t size,
                              Milliseconds duration) {
    Channel& channel = connection.channel();
    const bool sends = operation == Operation::send;
    if (channel.leads()) {
        channel.barrier();
        const Throughput result =
            run_throughput(connection, operation, size, duration, Waiting::sleep);
        if (sends) {
            end_sends(connection);
        }
        return leaders_result(channel, result);
    }
    for (unsigned count = 0; sends && count < Connection::depth; ++count) {
        connection.post_receive({0, size});
    }
    channel.barrier();
    if (sends) {
        receive_sends(connection, size, duration);
    }
    return leaders_result(channel, Throughput{size});
}

Latency measure_tcp_latency(Channel& channel, std::span<std::byte> message, Milliseconds duration,
                            Milliseconds pause) {
    channel.barrier();
    if (!channel.leads()) {
        const Deadline deadline(duration + overrun_limit);
        do {
            channel.receive(message, Waiting::spin);
            channel.send(message);
            check_overrun(deadline);
        } while (message[0] == more_follow);
        return leaders_result(channel, Latency{message.size()});
    }
    std::vector<uint64_t> times;
    const Deadline deadline(duration);
    for (bool more = true; more;) {
        spin_for_about(pause);
        more = !deadline.passed();
        message[0] = more ? more_follow : last_one;
        const auto start = Clock::now();
        channel.send(message);
        channel.receive(message, Waiting::spin);
        times.push_back(nanoseconds_since(start));
    }
    return leaders_result(channel, summarise(message.size(), std::move(times)));
}

Throughput measure_tcp_throughput(Channel& channel, std::span<std::byte> message,
                                  Milliseconds duration) {
    Throughput result{message.size()};
    channel.barrier();
    const auto start = Clock::now();
    const Deadline deadline(channel.leads() ? duration : duration + overrun_limit);
    do {
        if (channel.leads()) {
            message[0] = deadline.passed() ? last_one : more_follow;
            channel.send(message);
        } else {
            channel.receive(message);
            check_overrun(deadline);
        }
        ++result.messages;
    } while (message[0] == more_follow);
    // What waits in a socket's buffer has not arrived yet.
    channel.barrier();
    result.elapsed_ns = nanoseconds_since(start);
    return leaders_result(channel, result);
}

Bandwidth measure_bandwidth(Connection& connection, size_t size, Milliseconds duration) {
    Channel& channel = connection.channel();
    Bandwidth bandwidth{size, 0, 0};
    for (const bool leader_writes : {true, false}) {
        if (channel.leads() == leader_writes) {
            bandwidth.tx =
                run_throughput(connection, Operation::write, size, duration, Waiting::spin)
                    .bytes_per_second();
            channel.exchange(bandwidth.tx);
        } else {
            bandwidth.rx = channel.exchange(uint64_t{0});
        }
    }
    return bandwidth;
}

}  // namespace strixadm
