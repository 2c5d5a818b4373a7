// SPDX-License-Identifier: GPL-2.0
// One end of a stream: its connection state, with rings and a program around it as the module has
// them.
#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "protocol.h"

namespace unit {

struct StreamFrame {
    strix_frame_kind kind = STRIX_FRAME_DATA;
    u32 length = 1;
    strix_trailer trailer{};
};

struct StreamEnd {
    static constexpr u32 kSinks = 16;
    static constexpr u32 kBuffers = 600;

    // `count` is where the lane's counts stand, on both ends.
    StreamEnd(u32 seed, u32 count) {
        strix_conn_init(&conn, seed);
        strix_conn_restart(&conn, 0);
        conn.seen = conn.own.sent = count;
        strix_conn_allow(&conn, true);
    }

    bool is_open() const { return strix_conn_is_open(&conn.own); }

    // False if the lane is not ready for that.
    bool open(u32 frames_per_slot) {
        if (!strix_conn_idle(&conn)) {
            return false;
        }
        slot_frames = frames_per_slot;
        sent = received = sent_frames = received_frames = 0;
        strix_conn_open(&conn, slot_frames * STRIX_FRAME_SIZE);
        ctx = conn.own.ctx;
        return true;
    }

    // Sends until `goal` messages have gone. Each one's tag is its context and its number.
    void round(u64 now, u32 goal) {
        if (is_open() && conn.status <= STRIX_STATUS_CLOSING) {
            stocked = kBuffers;
        }
        while (sent < goal && strix_conn_credit(&conn) > 0 && has_room()) {
            send_frame();
        }
        for (; strix_conn_fillers(&conn) > 0 && has_room(); ++conn.own.sent) {
            ring.emplace_back();
        }
        strix_conn_update(&conn, ring.size(), stocked, now);
    }

    std::optional<strix_stream_data> speak(u64 now) {
        if (!strix_conn_due(&conn, now)) {
            return std::nullopt;
        }
        strix_conn_advertise(&conn, &stream_data, now);
        return stream_data;
    }

    // Returns the trailer, if that ends a message of the context's.
    std::optional<strix_trailer> receive(StreamFrame arrived, u64 now) {
        if (stocked == 0) {
            ++overflows;
            return std::nullopt;
        }
        --stocked;
        // A buffer of just that size, so that reading past it is seen.
        std::vector<u8> bytes(arrived.length);
        memcpy(bytes.data(), &arrived.trailer, std::min(bytes.size(), sizeof(strix_trailer)));
        const strix_frame frame{nullptr, bytes.data(), arrived.length, arrived.kind};
        const bool last = received_frames == slot_frames;
        strix_trailer trailer{};
        if (!strix_conn_take(&conn, &frame, last ? &trailer : nullptr, now)) {
            return std::nullopt;
        }
        received_frames = last ? 0 : received_frames + 1;
        received += last ? 1 : 0;
        return last ? std::optional(trailer) : std::nullopt;
    }

    strix_conn conn{};
    strix_stream_data stream_data{};
    std::deque<StreamFrame> ring;
    u32 stocked = kSinks;
    u32 ctx = 0;
    u32 slot_frames = 0;
    u32 sent = 0;
    u32 received = 0;
    u32 sent_frames = 0;
    u32 received_frames = 0;
    u32 overflows = 0;

  private:
    bool has_room() const { return ring.size() < STRIX_STREAM_TX_RING - 1; }

    void send_frame() {
        StreamFrame frame;
        if (sent_frames++ == slot_frames) {
            frame = {STRIX_FRAME_HEADER, u32{sizeof(strix_trailer)} + (slot_frames == 0 ? 1 : 0),
                     strix_conn_trailer(&conn, 1, u64{ctx} << 32 | sent++)};
            sent_frames = 0;
        }
        ring.push_back(frame);
        ++conn.own.sent;
    }
};

}  // namespace unit
