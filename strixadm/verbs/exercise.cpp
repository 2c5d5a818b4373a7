// SPDX-License-Identifier: GPL-2.0
#include "verbs/exercise.h"

#include <fmt/core.h>

#include <array>
#include <future>

#include "verbs/pattern.h"

namespace strixadm {
namespace {

// "strixst" and a version. Anything that changes what the two sides do needs a new one.
constexpr uint64_t protocol = 0x7374726978737401;

constexpr size_t mebibyte = size_t{1} << 20;
constexpr size_t frame = 4096;
// Loopback pins two buffers, and both must fit the usual memlock limit of 8 MiB.
constexpr size_t largest = 3 * mebibyte + 1;
// Bytes on each side of a message that it must leave alone.
constexpr size_t margin = 64;
constexpr size_t buffer_size = largest + 2 * margin + frame;

std::vector<size_t> message_sizes() {
    std::vector<size_t> sizes{0, 1, mebibyte, largest};
    // Headers take part of a frame, so a payload fills one somewhat short of its size.
    for (const size_t edge : {size_t{64}, size_t{256}, frame - 96, frame - 64, frame - 48,
                              frame - 32, frame, 2 * frame, 16 * frame}) {
        sizes.insert(sizes.end(), {edge - 1, edge, edge + 1});
    }
    return sizes;
}

struct Message {
    Operation operation;
    Range range;
    Pattern pattern;
    bool posted_here;

    [[nodiscard]] bool lands_here() const { return posted_here == (operation == Operation::read); }
    [[nodiscard]] std::span<std::byte> with_margins(Connection& connection) const {
        return connection.buffer().subspan(range.offset - margin, range.size + 2 * margin);
    }
};

[[noreturn]] void fail(const Message& message, const std::string& what) {
    throw Error(Exit::selftest,
                fmt::format("a {} of {} bytes {}", operation_name(message.operation),
                            message.range.size, what),
                "do not trust this link with data; report this with the file from "
                "`sudo strixadm report` on both hosts");
}

void check_landing(Connection& connection, const Message& message) {
    const auto bytes = message.with_margins(connection);
    const size_t size = message.range.size;
    if (const auto at = message.pattern.first_mismatch(bytes.subspan(margin, size), margin)) {
        fail(message, fmt::format("arrived with byte {} wrong", *at));
    }
    const Pattern untouched = message.pattern.inverse();
    if (untouched.first_mismatch(bytes.first(margin)) ||
        untouched.first_mismatch(bytes.last(margin), margin + size)) {
        fail(message, "changed memory outside its buffer");
    }
}

void verify(Connection& connection, const Message& message) {
    const bool receives = message.operation == Operation::send && message.lands_here();
    (message.lands_here() ? message.pattern.inverse() : message.pattern)
        .fill(message.with_margins(connection));
    if (receives) {
        connection.post_receive(message.range);
    }
    connection.channel().meet_up();
    if (message.posted_here) {
        connection.post(message.operation, message.range);
        connection.await_posted();
    }
    // The other side makes no verbs call until here: the data must land without its help.
    connection.channel().meet_up();
    if (receives) {
        if (const size_t length = connection.await_receive(); length != message.range.size) {
            fail(message, fmt::format("was received as {} bytes", length));
        }
    }
    if (message.lands_here()) {
        check_landing(connection, message);
    }
}

Verified verify_all(Connection& connection, Operation operation, uint64_t& serial) {
    Verified verified{operation, 0, 0};
    for (const size_t size : message_sizes()) {
        for (const bool leader_posts : {true, false}) {
            ++serial;
            // A prime stride gives every alignment and some page crossings.
            const Range range{margin + serial * 509 % frame, size};
            verify(connection, {operation, range, Pattern(serial),
                                connection.channel().leads() == leader_posts});
            ++verified.messages;
            verified.bytes += size;
        }
    }
    return verified;
}

}  // namespace

Results exercise(ibv_context* context, Channel channel) {
    if (channel.exchange(protocol) != protocol) {
        throw Error(Exit::selftest, "the other side does not run this version of the selftest",
                    "run `strixadm selftest` on both hosts, from the same release");
    }
    Connection connection(context, channel, buffer_size);
    Results results;
    uint64_t serial = 0;
    for (const Operation operation : {Operation::send, Operation::write, Operation::read}) {
        results.verified.push_back(verify_all(connection, operation, serial));
    }
    results.latency = measure_latency(connection, 64, Milliseconds(1000));
    results.bandwidth = measure_bandwidth(connection, mebibyte, Milliseconds(1000));
    return results;
}

Results exercise_loopback(ibv_context* context) {
    auto ends = Channel::pair();
    auto follower = std::async(std::launch::async, exercise, context, std::move(ends.second));
    try {
        Results results = exercise(context, std::move(ends.first));
        follower.get();
        return results;
    } catch (const PeerLeft&) {
        // The follower's error is the cause.
        if (follower.valid()) {
            follower.get();
        }
        throw;
    }
}

}  // namespace strixadm
