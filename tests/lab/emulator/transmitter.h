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
    void discard_in_flight() { in_flight_.clear(); }

    Faults faults;

  private:
    struct InFlight {
        StoredFrame frame;
        unsigned hop;
        Time arrival;
    };

    bool land_due_frames(Time now);
    bool launch(const Frame& frame, Time sent);
    bool land(const Frame& frame, unsigned hop);

    Port& port_;
    unsigned ring_;
    std::deque<InFlight> in_flight_;
    Time busy_until_;          // when the last frame finished leaving
    bool backlogged_ = false;  // the next frame is waiting only for the rate cap
    bool waiting_ = false;     // the next frame escaped loss and waits for the receiver
};

}  // namespace lab::emulator
