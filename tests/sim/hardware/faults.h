// SPDX-License-Identifier: GPL-2.0
// What can be made to go wrong at a port, and what is counted there.
#pragma once

#include "engine/timeline.h"

namespace sim {

struct Frame {
    std::vector<uint8_t> bytes;
    uint8_t sof = 0;
    uint8_t eof = 0;
    unsigned error_flags = 0;
};

// Shares are from 0 to 1. They may be changed at any time.
struct Faults {
    // Of the frames that the port sends
    double lose = 0;
    unsigned longest_burst = 1;  // each loss takes up to this many frames
    double damage = 0;           // flagged as a CRC error or an overrun
    Nanos delay = 0;
    Nanos stall_until = 0;  // its TX rings start no frame before this time
    std::function<void(Frame&)> alter;

    // Of the completions of its rings
    double lose_interrupts = 0;
    Nanos delay_interrupts = 0;  // by up to this

    // Of its messages on the control channel
    double lose_messages = 0;
    double repeat_messages = 0;
    Nanos delay_messages = 0;  // by up to this, which reorders them
    std::function<void(std::vector<uint8_t>&)> alter_message;
};

struct Counts {
    uint64_t frames = 0;  // sent
    uint64_t bytes = 0;
    uint64_t overflows = 0;  // frames that arrived at a ring with no buffer
    uint64_t register_writes = 0;
    uint64_t register_reads = 0;
    uint64_t interrupts = 0;
};

}  // namespace sim
