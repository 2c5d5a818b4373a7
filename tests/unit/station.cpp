// SPDX-License-Identifier: GPL-2.0
#include "station.h"

#include <algorithm>

namespace unit {
namespace {

// Bare frames are short, to keep the tests quick. All have one length, so that only the frame
// count can tell one run's from another's.
constexpr u32 kBareBytes = 8;
constexpr u32 kBodyBytes = 8;

struct Buffer {
    strix_frame frame;
    std::vector<u8> bytes;
};

Station& station(strix_session* session) {
    return *reinterpret_cast<Station*>(session);
}

void append(std::vector<u8>& bytes, u32 seq, u32 part) {
    const u32 words[] = {seq, part};
    const auto* raw = reinterpret_cast<const u8*>(words);
    bytes.insert(bytes.end(), raw, raw + sizeof(words));
}

bool holds(const void* data, u32 seq, u32 part) {
    const u32 words[] = {seq, part};
    return memcmp(data, words, sizeof(words)) == 0;
}

// Runs of every shape, in no pattern that the window's size shares.
u32 bare_frames_of(u32 number) {
    return number % 3 == 0 ? number * 7 % (STRIX_RUN_BARE + 1) : 0;
}

}  // namespace

Station::~Station() {
    strix_session_end(&session);
    for (u32 lane = 0; lane < STRIX_LANES; ++lane) {
        strix_grant_close(&session, lane);
    }
}

void Station::receive(u32 lane, const WireFrame& frame, u64 now) {
    if (stocked[lane].empty()) {
        ++overflows;
        return;
    }
    const int page = stocked[lane].front();
    stocked[lane].pop_front();
    if (page >= 0) {
        const strix_frame placed{nullptr, nullptr, static_cast<u32>(frame.bytes.size()),
                                 frame.kind};
        place(page, frame);
        strix_grant_placed(&session, lane, &placed);
        return;
    }
    most_held = std::max(most_held, ++held);
    auto* buffer = new Buffer{{}, frame.bytes};
    buffer->frame = {nullptr, buffer->bytes.data(), static_cast<u32>(frame.bytes.size()),
                     frame.kind};
    strix_session_receive(&session, lane, &buffer->frame, now);
}

bool Station::send(u32 bare, u64 now) {
    const int lane = strix_session_pick(&session, bare != 0 ? STRIX_BULK : STRIX_URGENT);
    if (lane >= 0) {
        strix_session_send(&session, lane, kBodyBytes, bare, bare * kBareBytes, now);
        ++sent;
    }
    return lane >= 0;
}

void Station::round(u64 now, u32 goal) {
    for (u32 lane = 0; lane < STRIX_LANES; ++lane) {
        while (stocked[lane].size() < strix_grant_depth(&session, lane)) {
            stocked[lane].push_back(strix_grant_stock(&session, lane));
        }
    }
    strix_session_tick(&session, now);
    strix_session_resend(&session, now);
    while (sent < goal && send(bare_frames_of(sent), now)) {
    }
    for (u32 lane = 0; lane < STRIX_LANES; ++lane) {
        for (int frame; (frame = strix_burst_next(&session, lane, now)) >= 0;) {
            rings[lane].push_back(piece(frame));
        }
    }
    strix_session_flush(&session, now);
}

}  // namespace unit

using namespace unit;

u32 strix_io_backlog(strix_session* s, u32 lane) {
    return station(s).rings[lane].size();
}

u32 strix_io_stocked(strix_session* s, u32 lane) {
    return station(s).stocked[lane].size();
}

void strix_io_send(strix_session* s, u32 lane, const strix_header* hdr) {
    std::deque<WireFrame>& ring = station(s).rings[lane];
    const auto* raw = reinterpret_cast<const u8*>(hdr);
    std::vector<u8> bytes(raw, raw + sizeof(*hdr));
    if (hdr->type == STRIX_HEADER_RUN && hdr->length != 0) {
        append(bytes, hdr->seq, hdr->bare);
    }
    for (u32 i = 0; hdr->type == STRIX_HEADER_ECHO && i < hdr->length; ++i) {
        bytes.push_back(strix_echo_byte(i));
    }
    ring.push_back({STRIX_FRAME_HEADER, std::move(bytes)});
    for (u32 part = 0; part < hdr->bare; ++part) {
        append(ring.emplace_back(WireFrame{STRIX_FRAME_BARE, {}}).bytes, hdr->seq, part);
    }
    if (ring.size() >= STRIX_TX_RING) {
        station(s).complaint = "a TX ring overflowed";
    }
}

void strix_io_retire(strix_session* s, u32 seq) {
    if (seq != s->tag + station(s).retired++) {
        station(s).complaint = "a run was retired out of order";
    }
}

void strix_io_deliver(strix_session* s, const strix_frame* run) {
    Station& own = station(s);
    const u32 seq = s->tag + own.delivered++;
    if (run->length == sizeof(strix_header) && run->next == nullptr) {
        ++own.cancelled;
        return;
    }
    u32 parts = 0;
    bool right = run->length == sizeof(strix_header) + kBodyBytes;
    for (const strix_frame* bare = run->next; bare != nullptr; bare = bare->next) {
        right = right && bare->length == kBareBytes && holds(bare->data, seq, parts++);
    }
    if (!right || !holds(static_cast<const u8*>(run->data) + sizeof(strix_header), seq, parts)) {
        own.complaint = "run " + std::to_string(own.delivered - 1) + " arrived wrong";
    }
}

void strix_io_release(strix_session* s, strix_frame* frame) {
    --station(s).held;
    delete reinterpret_cast<Buffer*>(frame);
}
