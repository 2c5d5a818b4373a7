// SPDX-License-Identifier: GPL-2.0
// What can be made to go wrong on a TX ring, on the control channel and with interrupts.
#pragma once

#include <optional>

#include "common/posix.h"
#include "emulator/counters.h"
#include "emulator/protocol.h"

namespace lab::emulator {

// Harms a share of one ring's frames.
class FrameFault {
  public:
    enum class Harm : uint8_t {
        kLose,
        kBurst,
        kCrc,
        kOverrun,
        kBreak,
        kHeaderLie,
        kPacketLie,
        kStonewall
    };
    enum class Target : uint8_t { kAny, kFirst, kLast, kAck, kFull };

    FrameFault() = default;
    FrameFault(Harm harm, Target target, double fraction, uint64_t seed)
        : harm_(harm), target_(target), fraction_(fraction), dice_(seed) {}

    // What arrives in the frame's place, if anything. It is valid until the next call.
    std::optional<Frame> apply(const Frame& frame, RingCounters& count);

  private:
    bool aims_at(const Frame& frame);
    bool alter(StoredFrame& frame);

    Harm harm_ = Harm::kLose;
    Target target_ = Target::kAny;
    double fraction_ = 0;
    Dice dice_;
    LaneReader reader_;
    uint64_t burst_left_ = 0;
    std::optional<StoredFrame> altered_;
};

// How one TX ring and its frames fare.
struct Faults {
    Duration time_to_send(size_t bytes) const {
        return Duration(bytes_per_second == 0 ? 0
                                              : bytes * Duration::period::den / bytes_per_second);
    }

    FrameFault frames;
    uint64_t bytes_per_second = 0;  // 0 for no cap
    Duration delay{};
    uint64_t flood = 0;  // stray frames per millisecond
    Dice flood_dice;
    bool stall = false;
    bool wedge = false;  // frames wait for an unready peer, and withdrawing them kills the port
    bool hang = false;   // the ring sends nothing once it has been used and restarted
    bool audit = false;  // count frames whose padding is not zero
    bool clear = false;  // disabling its path stops all of the port's data rings
    bool prime =
        false;  // it sends nothing into a path that was enabled before its ring was stocked
    bool picky = false;   // flow control works only on both rings at once, and until one restarts
    bool stingy = false;  // flow control never gives a credit
    bool sticky = false;  // its hop never drains if the ring stops before the path is disabled
};

// Harms a share of the hellos that one port sends.
class HelloFault {
  public:
    enum class Harm : uint8_t { kLose, kRepeat, kReorder, kLie, kVersion, kBounce };
    using Message = std::vector<uint32_t>;

    HelloFault() = default;
    HelloFault(Harm harm, double fraction, uint64_t seed)
        : harm_(harm), fraction_(fraction), dice_(seed) {}

    // What arrives in the message's place.
    std::vector<Message> apply(Message message, Counters& count);
    // Whether the sender gets an error for a message that does not arrive.
    bool bounces() const { return harm_ == Harm::kBounce; }

  private:
    Harm harm_ = Harm::kLose;
    double fraction_ = 0;
    Dice dice_;
    std::vector<Message> held_;  // the last comes first
};

// Harms the next few reads of the peer's properties by one port.
struct PropertyFault {
    enum class Harm : uint8_t { kLose, kGarble };

    // Whether that harm is done now, which uses one of them up.
    bool strikes(Harm kind, Counters& count);

    Harm harm = Harm::kLose;
    uint64_t left = 0;
};

// For the data rings of one port. The stock driver could not stand it on the control ring.
struct InterruptFault {
    double lost = 0;
    Duration most_late{};
    Dice dice;
};

}  // namespace lab::emulator
