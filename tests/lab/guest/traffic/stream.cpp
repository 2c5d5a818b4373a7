// SPDX-License-Identifier: GPL-2.0
#include "guest/traffic/stream.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <stdexcept>

namespace guest {
namespace {

constexpr uint64_t kSendDepth = 3;
constexpr uint64_t kReceiveDepth = 5;
// A receive is posted once the step kReceiveDepth before it is verified, and a step once the one
// kSendDepth before it has taken its receive. So a WRITE this far on finds its slot free.
constexpr uint64_t kIncomingSlots = kSendDepth + kReceiveDepth;
constexpr uint64_t kTargetSlots = kIncomingSlots + kSendDepth;

constexpr size_t kLongest = 192 * kKiB;
constexpr size_t kShortestPlaced = 128 * kKiB;
constexpr size_t kSlotSize = kLongest + 3 * kPage;
constexpr size_t kReadSourceSize = 2 * kLongest;
constexpr size_t kWord = sizeof(uint64_t);
constexpr uint32_t kLast = 1U << 31;
constexpr int kTargetAccess = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE;

enum class Kind : uint8_t { kSend, kWrite, kWriteWithImmediate, kRead };

uint64_t mix(uint64_t value) {
    value = (value ^ (value >> 31)) * 0xbf58476d1ce4e5b9;
    value = (value ^ (value >> 29)) * 0x94d049bb133111eb;
    return value ^ (value >> 32);
}

}  // namespace

Memory::Memory(const Device& device)
    : targets{GuardedBuffer(device, kStreams * kTargetSlots * kSlotSize, kTargetAccess),
              GuardedBuffer(device, kStreams * kTargetSlots * kSlotSize,
                            kTargetAccess | IBV_ACCESS_RELAXED_ORDERING)},
      outbox(device, kStreams * kSendDepth * kSlotSize, 0),
      atomics(device, kPage, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_ATOMIC),
      read_source(device, kReadSourceSize, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ),
      read_source_copy(kReadSourceSize) {
    fill(read_source_copy.data(), read_source_copy.size(), 0);
    std::ranges::copy(read_source_copy, read_source.range(0, kReadSourceSize).begin());
}

void Memory::check_bounds() const {
    if (!targets[0].canaries_are_intact() || !targets[1].canaries_are_intact() ||
        !outbox.canaries_are_intact() || !atomics.canaries_are_intact() ||
        !read_source.canaries_are_intact() ||
        !std::ranges::equal(read_source_copy, read_source.range(0, kReadSourceSize))) {
        throw std::runtime_error("memory was written that no key grants");
    }
}

struct Stream::Step {
    uint64_t number;
    Kind kind;
    unsigned buffer;
    size_t length;
    size_t source;  // in `outbox` or `read_source`
    size_t target;
    uint64_t seed;
};

Stream::Stream(const Memory& memory, Qp qp, unsigned index, uint64_t seed, bool exact)
    : memory_(memory), qp_(std::move(qp)), index_(index), seed_(mix(seed) + index), exact_(exact) {}

Stream::Step Stream::plan(uint64_t number, bool own) const {
    uint64_t state = mix(seed_) + 2 * number + (own == is_first() ? 0 : 1);
    const auto below = [&](uint64_t limit) { return (state = mix(state + 1)) % limit; };
    // Within one frame, over a few, in enough whole pages for direct placement,
    // and large at any alignment.
    const uint64_t shape = below(4);
    const std::array lengths{1 + below(256), 1 + below(16 * kKiB),
                             kShortestPlaced + below(kLongest - kShortestPlaced) / kPage * kPage,
                             1 + below(kLongest)};
    const auto within_slot = [&] { return kPage + (shape == 2 ? 0 : below(kPage)); };

    const auto kind = static_cast<Kind>((number + index_) % 4);
    const bool reads = kind == Kind::kRead;
    const uint64_t slot = reads ? kIncomingSlots + number % kSendDepth : number % kIncomingSlots;
    const size_t source = reads ? below(kLongest / kPage - 2) * kPage
                                : (index_ * kSendDepth + number % kSendDepth) * kSlotSize;
    return {.number = number,
            .kind = kind,
            .buffer = static_cast<unsigned>(below(2)),
            .length = lengths[shape],
            .source = source + within_slot(),
            .target = (index_ * kTargetSlots + slot) * kSlotSize + within_slot(),
            .seed = state};
}

uint64_t Stream::id(Part part, uint64_t number) const {
    return uint64_t{index_} << 56 | static_cast<uint64_t>(part) << 48 | number;
}

void Stream::connect(SideChannel& channel, const Memory::Keys& other) {
    other_ = other;
    for (uint64_t number = 0; number < kReceiveDepth; ++number) {
        post_receive(number);
    }
    const Endpoint endpoint = channel.exchange(qp_.endpoint());
    qp_.ready_to_receive(endpoint);
    qp_.ready_to_send_or_fail();
}

// The receive is a page longer than the message, and that page must stay untouched.
void Stream::post_receive(uint64_t number) {
    const Step step = plan(number, false);
    std::vector<ibv_sge> sges;
    if (step.kind == Kind::kSend) {
        sges.push_back(memory_.targets[step.buffer].sge(step.target, step.length + kPage));
    }
    qp_.receive(std::move(sges), receives_.emplace_back(id(Part::kReceive, number)));
}

void Stream::post(Part part, uint64_t number, Request request) {
    request.id = sends_.emplace_back(id(part, number));
    qp_.post(std::move(request));
}

void Stream::post_step(uint64_t number, bool last) {
    const Step step = plan(number, true);
    Request end{.opcode = IBV_WR_SEND_WITH_IMM,
                .word = static_cast<uint32_t>(number) | (last ? kLast : 0)};
    Request data{.opcode = IBV_WR_RDMA_WRITE, .remote = other_.targets[step.buffer] + step.target};
    if (step.kind == Kind::kRead) {
        post(Part::kAtomic, number,
             {.opcode = IBV_WR_ATOMIC_FETCH_AND_ADD,
              .sges = {memory_.atomics.sge((kStreams + index_) * kWord, kWord)},
              .remote = other_.atomics + index_ * kWord,
              .compare_add = step.seed});
        data = {.opcode = IBV_WR_RDMA_READ,
                .sges = {memory_.targets[step.buffer].sge(step.target, step.length)},
                .remote = other_.read_source + step.source};
    } else {
        fill(memory_.outbox.range(step.source, step.length).data(), step.length, step.seed);
        data.sges = {memory_.outbox.sge(step.source, step.length)};
    }

    if (step.kind == Kind::kWrite || step.kind == Kind::kRead) {
        post(Part::kData, number, data);
    } else {
        end.opcode = step.kind == Kind::kSend ? IBV_WR_SEND_WITH_IMM : IBV_WR_RDMA_WRITE_WITH_IMM;
        end.sges = data.sges;
        end.remote = data.remote;
    }
    post(Part::kEnd, number, end);
}

void Stream::advance(bool stop) {
    while (error.empty() && !sent_last_ && posted_ < sent_ + kSendDepth) {
        post_step(posted_++, stop);
        sent_last_ = stop;
    }
}

void Stream::require(bool holds, const char* what, const Step& step) const {
    if (!holds) {
        throw std::runtime_error(fmt::format(
            "{}: stream {}, step {} of kind {}, {} bytes at {:#x} of buffer {}", what, index_,
            step.number, static_cast<int>(step.kind), step.length, step.target, step.buffer));
    }
}

void Stream::verify(const Step& step) {
    const GuardedBuffer& buffer = memory_.targets[step.buffer];
    const std::span<uint8_t> bytes = buffer.range(step.target, step.length);
    if (exact_) {
        require(step.kind == Kind::kRead
                    ? std::equal(bytes.begin(), bytes.end(), &memory_.read_source_copy[step.source])
                    : matches(bytes.data(), bytes.size(), step.seed),
                "wrong bytes", step);
        require(buffer.is_poisoned(step.target - kPage, kPage) &&
                    buffer.is_poisoned(step.target + step.length, kPage),
                "bytes beside the message", step);
    } else {
        require(!buffer.contains_canary(step.target, step.length), "bytes from outside an MR",
                step);
    }
    buffer.poison(step.target, step.length);
}

// An addition that was lost or repeated shows in all that is fetched after it.
void Stream::verify_atomic(const Step& step) {
    uint64_t fetched = 0;
    std::memcpy(&fetched, memory_.atomics.range((kStreams + index_) * kWord, kWord).data(), kWord);
    require(!exact_ || fetched == sum_, "wrong sum", step);
    sum_ += step.seed;
}

void Stream::take(const Step& step, const ibv_wc& wc) {
    if (exact_) {
        const bool has_data = step.kind == Kind::kSend || step.kind == Kind::kWriteWithImmediate;
        require((wc.imm_data & ~kLast) == step.number && !received_last_, "another message", step);
        require(wc.byte_len == (has_data ? step.length : 0), "wrong length", step);
        received_last_ = (wc.imm_data & kLast) != 0;
    }
    if (step.kind != Kind::kRead) {
        verify(step);
    }
    post_receive(received_++ + kReceiveDepth);
}

void Stream::complete(const ibv_wc& wc) {
    const auto part = static_cast<Part>(wc.wr_id >> 48 & 0xff);
    const Step step = plan(wc.wr_id & UINT32_MAX, part != Part::kReceive);
    std::deque<uint64_t>& outstanding = part == Part::kReceive ? receives_ : sends_;
    require(!outstanding.empty() && outstanding.front() == wc.wr_id, "out of turn", step);
    outstanding.pop_front();

    if (wc.status != IBV_WC_SUCCESS) {
        error = error.empty() ? ibv_wc_status_str(wc.status) : error;
    } else if (part == Part::kReceive) {
        take(step, wc);
    } else if (part == Part::kAtomic) {
        verify_atomic(step);
    } else if (step.kind != Kind::kRead) {
        // If the controller still read the source after its completion, the peer would get poison.
        memory_.outbox.poison(step.source, step.length);
    } else if (part == Part::kData) {
        verify(step);
    }
    sent_ += wc.status == IBV_WC_SUCCESS && part == Part::kEnd ? 1 : 0;
}

}  // namespace guest
