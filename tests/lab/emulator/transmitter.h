// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <deque>

#include "emulator/faults.h"
#include "emulator/frame.h"

namespace lab::emulator {

struct Port;

// Carries the frames of one TX data ring along its path to the peer's RX ring.
class Transmitter {
  public:
    Transmitter(Port& port, unsigned ring) : port_(port), ring_(ring) {}

    // Moves every frame that is due, and returns when the next one is.
    Time advance(Time now);
    void discard_in_flight();
    // For a reset of the controller.
    void reset();

    Faults faults;

  private:
    struct InFlight {
        StoredFrame frame;
        unsigned hop;
        Time arrival;
    };

    Time send(Time now);
    Time flood(Time now);
    bool is_stuck() const;
    bool is_starved() const;
    void wedge_if_withdrawn();
    void follow_own_path();
    void follow_peers_path();
    bool deliver_due_frames(Time now);
    bool transmit(const Frame& frame, Time sent);
    bool deliver(const Frame& frame, unsigned hop);

    Port& port_;
    unsigned ring_;
    std::deque<InFlight> in_flight_;
    Time busy_until_;          // when the last frame finished leaving
    bool backlogged_ = false;  // the next frame is waiting only for the rate cap
    bool waiting_ = false;     // the next frame escaped loss and waits for the receiver
    Time flood_at_;
    LaneReader padding_reader_;
    // How often the ring had been stopped when it last sent a frame, and when a frame last met an
    // unready peer. A different count now means that it has been stopped since.
    std::optional<unsigned> used_at_;
    std::optional<unsigned> held_at_;
    bool had_path_ = false;
    bool was_starved_ = false;

    // The peer's RX ring, as it was when the path to it became whole.
    struct Destination {
        unsigned ring;
        unsigned stops;
    };
    std::optional<Destination> destination_;
};

}  // namespace lab::emulator
