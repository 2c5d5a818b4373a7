// SPDX-License-Identifier: GPL-2.0
#include "verbs/selftest.h"

#include <fmt/core.h>

#include <array>
#include <future>

#include "verbs/pattern.h"

namespace strixadm {
namespace {

// "strixst" and a version. Anything that changes what the two sides do needs a new one.
constexpr uint64_t protocol = 0x7374726978737401;
// "strixgp", for a side that goes on to its GPU's memory.
constexpr uint64_t gpu_protocol = 0x7374726978677001;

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

class CpuMemory final : public Memory {
  public:
    explicit CpuMemory(std::span<std::byte> bytes) : bytes_(bytes) {}

    [[nodiscard]] Place place() const override { return {.bytes = bytes_}; }
    void fill(Range range, const Pattern& pattern) override {
        pattern.fill(bytes_.subspan(range.offset, range.size));
    }
    std::span<const std::byte> read(Range range) override {
        return bytes_.subspan(range.offset, range.size);
    }

  private:
    std::span<std::byte> bytes_;
};

struct Message {
    Operation operation;
    Range range;
    Pattern pattern;
    bool posted_here;

    [[nodiscard]] bool arrives_here() const {
        return posted_here == (operation == Operation::read);
    }
    [[nodiscard]] Range with_margins() const {
        return {range.offset - margin, range.size + 2 * margin};
    }
};

[[noreturn]] void fail(const Message& message, const std::string& what) {
    throw Error(Exit::selftest,
                fmt::format("a {} of {} bytes {}", operation_name(message.operation),
                            message.range.size, what),
                "do not trust this link with data; report this with the file from "
                "`sudo strixadm report` on both hosts");
}

void check_arrival(Memory& memory, const Message& message) {
    const auto bytes = memory.read(message.with_margins());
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

void verify(Connection& connection, Memory& memory, const Message& message) {
    const bool receives = message.operation == Operation::send && message.arrives_here();
    memory.fill(message.with_margins(),
                message.arrives_here() ? message.pattern.inverse() : message.pattern);
    if (receives) {
        connection.post_receive(message.range);
    }
    connection.channel().barrier();
    if (message.posted_here) {
        connection.post(message.operation, message.range);
        connection.await_posted();
    }
    // The other side makes no verbs call until here: the data must land without its help.
    connection.channel().barrier();
    if (receives) {
        if (const size_t length = connection.await_receive(); length != message.range.size) {
            fail(message, fmt::format("was received as {} bytes", length));
        }
    }
    if (message.arrives_here()) {
        check_arrival(memory, message);
    }
}

Verified verify_sizes(Connection& connection, Memory& memory, Operation operation,
                      uint64_t& serial) {
    Verified verified{operation, 0, 0};
    for (const size_t size : message_sizes()) {
        for (const bool leader_posts : {true, false}) {
            ++serial;
            // A prime stride gives every alignment and some page crossings.
            const Range range{margin + serial * 509 % frame, size};
            verify(
                connection, memory,
                {operation, range, Pattern(serial), connection.channel().leads() == leader_posts});
            ++verified.messages;
            verified.bytes += size;
        }
    }
    return verified;
}

std::vector<Verified> verify_all(Connection& connection, Memory& memory) {
    std::vector<Verified> all;
    uint64_t serial = 0;
    for (const Operation operation : {Operation::send, Operation::write, Operation::read}) {
        all.push_back(verify_sizes(connection, memory, operation, serial));
    }
    return all;
}

void agree(Channel& channel, uint64_t own) {
    const uint64_t other = channel.exchange(own);
    if (other != protocol && other != gpu_protocol) {
        throw Error(Exit::selftest, "the other side does not run this version of the selftest",
                    "run `strixadm selftest` on both hosts, from the same release");
    }
    if (other != own) {
        throw Error(Exit::usage, "only one host was given --gpu", "give it on both, or on neither");
    }
}

Results selftest_cpu_memory(ibv_context* context, Channel& channel) {
    Connection connection(context, channel, buffer_size);
    CpuMemory memory(connection.buffer());
    Results results;
    results.verified = verify_all(connection, memory);
    results.latency = measure_latency(connection, 64, Milliseconds(1000));
    results.bandwidth = measure_bandwidth(connection, mebibyte, Milliseconds(1000));
    return results;
}

// `stage` tells the user what had passed by the time of a failure.
std::vector<Verified> selftest_gpu_memory(ibv_context* context, Channel& channel, Memory& memory,
                                          const std::string& stage) {
    try {
        Connection connection(context, channel, memory.place());
        std::vector<Verified> verified = verify_all(connection, memory);
        // A side must not pass while the other is about to find its last message wrong.
        channel.barrier();
        return verified;
    } catch (const PeerLeft&) {
        throw;
    } catch (const Error& error) {
        throw Error(error.code(), stage + ": " + error.what(), error.fix());
    }
}

}  // namespace

Results selftest_one_side(ibv_context* context, Channel channel, Gpu* gpu) {
    agree(channel, gpu != nullptr ? gpu_protocol : protocol);
    Results results = selftest_cpu_memory(context, channel);
    if (gpu != nullptr) {
        GpuResults& found = results.gpu.emplace();
        found.name = gpu->name();
        found.host_memory =
            selftest_gpu_memory(context, channel, *gpu->host_memory(buffer_size),
                                "ordinary memory passed, but in hipHostRegister memory");
        found.device_memory =
            selftest_gpu_memory(context, channel, *gpu->device_memory(buffer_size),
                                "hipHostRegister memory passed, but in hipMalloc memory");
    }
    return results;
}

Results selftest_loopback(ibv_context* context, Gpu* gpu) {
    auto ends = Channel::pair();
    auto follower =
        std::async(std::launch::async, selftest_one_side, context, std::move(ends.second), gpu);
    try {
        Results results = selftest_one_side(context, std::move(ends.first), gpu);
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
