// SPDX-License-Identifier: GPL-2.0
// One end of a session, with rings in memory. It sends runs whose bytes follow from their number,
// and checks each run that it is delivered.
#pragma once

#include <array>
#include <deque>
#include <functional>
#include <string>
#include <vector>

#include "protocol.h"

namespace unit {

struct WireFrame {
    strix_frame_kind kind;
    std::vector<u8> bytes;
};

struct Endpoint {
    Endpoint();
    Endpoint(const Endpoint&) = delete;
    Endpoint& operator=(const Endpoint&) = delete;
    ~Endpoint();

    // Takes a frame off the wire, if there is a buffer for it.
    void receive(u32 lane, const WireFrame& frame, u64 now);
    // One pass of the poll loop, sending until `sent` reaches `goal`.
    void round(u64 now, u32 goal);
    // Sends the next run, with that many data frames, if the session has room.
    bool send(u32 data_frames, u64 now);

    // First, because the session's callbacks find the endpoint from it.
    strix_session session{};
    std::array<std::deque<WireFrame>, STRIX_LANES> rings;
    // For each RX descriptor, the frame of the layout whose page it has, or -1.
    std::array<std::deque<int>, STRIX_LANES> posted;
    // For direct placement: makes a frame of a stripe, and takes what fills a stripe's page.
    std::function<WireFrame(u32 frame)> piece;
    std::function<void(u32 page, const WireFrame&)> place;
    u32 sent = 0;
    u32 retired = 0;
    u32 delivered = 0;
    u32 cancelled = 0;
    u32 held = 0;
    u32 most_held = 0;
    u32 overflows = 0;
    std::string complaint;
};

}  // namespace unit
