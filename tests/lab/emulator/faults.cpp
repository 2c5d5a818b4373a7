// SPDX-License-Identifier: GPL-2.0
#include "emulator/faults.h"

namespace lab::emulator {
namespace {

// Long enough to take the end of one run, a whole one, and the start of a third.
constexpr uint64_t kLongestBurst = 40;
constexpr size_t kMostHeld = 4;

}  // namespace

bool FrameFault::is_target(const Frame& frame) {
    switch (target_) {
        case Target::kFirst:
            return reader_.read(frame).first;
        case Target::kLast:
            return reader_.read(frame).last;
        case Target::kAck:
            return reader_.read(frame).ack;
        case Target::kFull:
            return frame.bytes.size() == kMaxFrameSize;
        default:
            return true;
    }
}

bool FrameFault::alter(StoredFrame& frame) {
    switch (kind_) {
        case Kind::kCrc:
        case Kind::kOverrun:
            // The wrong byte fails a test if the receiver ignores the flag.
            frame.bytes[random_.below(frame.bytes.size())] ^= std::byte{0xff};
            frame.damage = kind_ == Kind::kCrc ? Damage::kCrc : Damage::kOverrun;
            return true;
        case Kind::kBadHeader:
            return break_header(frame, random_);
        case Kind::kForgeHeader:
            return falsify_header(frame, random_);
        case Kind::kMisdirect:
            return misdirect_responses(frame);
        default:
            return falsify_packet(frame, random_);
    }
}

std::optional<Frame> FrameFault::apply(const Frame& frame, RingCounters& count) {
    const bool hit = is_target(frame) && burst_left_ == 0 && random_.chance(fraction_);
    if (hit && (kind_ == Kind::kLose || kind_ == Kind::kBurst)) {
        burst_left_ = kind_ == Kind::kLose ? 1 : 2 + random_.below(kLongestBurst - 1);
    }
    if (burst_left_ != 0) {
        --burst_left_;
        ++count.tx_lost;
        return std::nullopt;
    }
    if (!hit || !alter(altered_.emplace(frame))) {
        return frame;
    }
    ++count.tx_altered;
    return altered_->view();
}

std::vector<HelloFault::Message> HelloFault::apply(Message message, Counters& count) {
    const auto bytes = std::as_writable_bytes(std::span(message));
    if (held_.size() == kMostHeld || !random_.chance(fraction_)) {
        held_.insert(held_.begin(), std::move(message));
        return std::exchange(held_, {});
    }
    ++count.hello_faults;
    switch (kind_) {
        case Kind::kLose:
        case Kind::kBounce:
            return {};
        case Kind::kRepeat:
            return {message, message};
        case Kind::kReorder:
            held_.insert(held_.begin(), std::move(message));
            return {};
        case Kind::kForge:
            falsify_hello(bytes, random_);
            break;
        case Kind::kVersion:
            raise_version(bytes);
            break;
    }
    return {message};
}

bool PropertyFault::take(Kind wanted, Counters& count) {
    if (kind != wanted || left == 0) {
        return false;
    }
    --left;
    ++count.property_read_faults;
    return true;
}

}  // namespace lab::emulator
