// SPDX-License-Identifier: GPL-2.0
#include "emulator/faults.h"

namespace lab::emulator {
namespace {

// Long enough to take the end of one run, a whole one, and the start of a third.
constexpr uint64_t kLongestBurst = 40;
constexpr size_t kMostHeld = 4;

}  // namespace

bool FrameFault::aims_at(const Frame& frame) {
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
    switch (harm_) {
        case Harm::kCrc:
        case Harm::kOverrun:
            // A receiver that ignores the flag must be found out.
            frame.bytes[dice_.below(frame.bytes.size())] ^= std::byte{0xff};
            frame.damage = harm_ == Harm::kCrc ? Damage::kCrc : Damage::kOverrun;
            return true;
        case Harm::kBreak:
            return break_header(frame, dice_);
        case Harm::kHeaderLie:
            return falsify_header(frame, dice_);
        case Harm::kStonewall:
            return misdirect_responses(frame);
        default:
            return falsify_packet(frame, dice_);
    }
}

std::optional<Frame> FrameFault::apply(const Frame& frame, RingCounters& count) {
    const bool hit = aims_at(frame) && burst_left_ == 0 && dice_.chance(fraction_);
    if (hit && (harm_ == Harm::kLose || harm_ == Harm::kBurst)) {
        burst_left_ = harm_ == Harm::kLose ? 1 : 2 + dice_.below(kLongestBurst - 1);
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
    if (held_.size() == kMostHeld || !dice_.chance(fraction_)) {
        held_.insert(held_.begin(), std::move(message));
        return std::exchange(held_, {});
    }
    ++count.hellos_harmed;
    switch (harm_) {
        case Harm::kLose:
        case Harm::kBounce:
            return {};
        case Harm::kRepeat:
            return {message, message};
        case Harm::kReorder:
            held_.insert(held_.begin(), std::move(message));
            return {};
        case Harm::kLie:
            falsify_hello(bytes, dice_);
            break;
        case Harm::kVersion:
            raise_version(bytes);
            break;
    }
    return {message};
}

bool PropertyFault::strikes(Harm kind, Counters& count) {
    if (harm != kind || left == 0) {
        return false;
    }
    --left;
    ++count.property_reads_harmed;
    return true;
}

}  // namespace lab::emulator
