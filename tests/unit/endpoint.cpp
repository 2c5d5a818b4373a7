// SPDX-License-Identifier: GPL-2.0
#include "endpoint.h"

#include <utility>

#include <algorithm>

namespace unit {
namespace {

// Data frames are short, to keep the tests quick. All have one length, so that only the frame
// count can tell one run's from another's.
constexpr u32 kDataBytes = 8;
constexpr u32 kBodyBytes = 8;

struct Buffer {
    strix_frame frame;
    std::vector<u8> bytes;
};

Endpoint& endpoint(strix_session* session) {
    return *reinterpret_cast<Endpoint*>(session);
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
u32 data_frames_of(u32 number) {
    return number % 3 == 0 ? number * 7 % (STRIX_RUN_DATA_FRAMES + 1) : 0;
}

u32 backlog(strix_session* s, u32 lane) {
    return endpoint(s).rings[lane].size();
}

u32 rx_posted(strix_session* s, u32 lane) {
    return endpoint(s).posted[lane].size();
}

void send_frames(strix_session* s, u32 lane, const strix_header* hdr) {
    std::deque<WireFrame>& ring = endpoint(s).rings[lane];
    const auto* raw = reinterpret_cast<const u8*>(hdr);
    std::vector<u8> bytes(raw, raw + sizeof(*hdr));
    if (hdr->type == STRIX_HEADER_RUN && hdr->length != 0) {
        append(bytes, hdr->seq, hdr->data_frames);
    }
    for (u32 i = 0; hdr->type == STRIX_HEADER_ECHO && i < hdr->length; ++i) {
        bytes.push_back(strix_echo_byte(i));
    }
    ring.push_back({STRIX_FRAME_HEADER, std::move(bytes)});
    for (u32 part = 0; part < hdr->data_frames; ++part) {
        append(ring.emplace_back(WireFrame{STRIX_FRAME_DATA, {}}).bytes, hdr->seq, part);
    }
    if (ring.size() >= STRIX_TX_RING) {
        endpoint(s).complaint = "a TX ring overflowed";
    }
}

void retire(strix_session* s, u32 seq) {
    if (seq != s->tag + endpoint(s).retired++) {
        endpoint(s).complaint = "a run was retired out of order";
    }
}

void deliver(strix_session* s, const strix_frame* run) {
    Endpoint& own = endpoint(s);
    const u32 seq = s->tag + own.delivered++;
    if (run->length == sizeof(strix_header) && run->next == nullptr) {
        ++own.cancelled;
        return;
    }
    u32 parts = 0;
    bool right = run->length == sizeof(strix_header) + kBodyBytes;
    for (const strix_frame* data_frames = run->next; data_frames != nullptr;
         data_frames = data_frames->next) {
        right =
            right && data_frames->length == kDataBytes && holds(data_frames->data, seq, parts++);
    }
    if (!right || !holds(static_cast<const u8*>(run->data) + sizeof(strix_header), seq, parts)) {
        own.complaint = "run " + std::to_string(own.delivered - 1) + " arrived wrong";
    }
}

void release(strix_session* s, strix_frame* frame) {
    --endpoint(s).held;
    delete reinterpret_cast<Buffer*>(frame);
}

// There is no third host to pass it to.
void route(strix_session* session, strix_frame* frame) {
    while (frame != nullptr) {
        release(session, std::exchange(frame, frame->next));
    }
}

constexpr strix_session_ops kOps = {backlog, rx_posted, send_frames, retire,
                                    deliver, route,     release};

}  // namespace

Endpoint::Endpoint() {
    session.ops = &kOps;
}

Endpoint::~Endpoint() {
    strix_session_end(&session);
    for (u32 lane = 0; lane < STRIX_LANES; ++lane) {
        strix_stripe_rx_close(&session, lane);
    }
}

void Endpoint::receive(u32 lane, const WireFrame& frame, u64 now) {
    if (posted[lane].empty()) {
        ++overflows;
        return;
    }
    const int page = posted[lane].front();
    posted[lane].pop_front();
    if (page >= 0) {
        const strix_frame placed{nullptr, nullptr, static_cast<u32>(frame.bytes.size()),
                                 frame.kind};
        place(page, frame);
        strix_stripe_rx_placed(&session, lane, &placed);
        return;
    }
    most_held = std::max(most_held, ++held);
    auto* buffer = new Buffer{{}, frame.bytes};
    buffer->frame = {nullptr, buffer->bytes.data(), static_cast<u32>(frame.bytes.size()),
                     frame.kind};
    strix_session_receive(&session, lane, &buffer->frame, now);
}

bool Endpoint::send(u32 data_frames, u64 now) {
    const int lane = strix_session_pick(&session, data_frames != 0 ? STRIX_BULK : STRIX_URGENT);
    if (lane >= 0) {
        strix_run run{};
        run.length = kBodyBytes;
        run.data_frames = data_frames;
        run.data_bytes = data_frames * kDataBytes;
        run.prompt = true;
        run.ack_now = true;
        strix_session_send(&session, lane, run, now);
        ++sent;
    }
    return lane >= 0;
}

void Endpoint::round(u64 now, u32 goal) {
    for (u32 lane = 0; lane < STRIX_LANES; ++lane) {
        while (posted[lane].size() < strix_stripe_rx_depth(&session, lane)) {
            posted[lane].push_back(strix_stripe_rx_refill(&session, lane));
        }
    }
    strix_session_tick(&session, now);
    strix_session_resend(&session, now);
    while (sent < goal && send(data_frames_of(sent), now)) {
    }
    for (u32 lane = 0; lane < STRIX_LANES; ++lane) {
        for (int frame = strix_stripe_tx_next(&session, lane, true, now); frame >= 0;
             frame = strix_stripe_tx_next(&session, lane, false, now)) {
            rings[lane].push_back(piece(frame));
        }
    }
    strix_session_flush(&session, now);
}

}  // namespace unit
