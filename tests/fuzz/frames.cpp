// SPDX-License-Identifier: GPL-2.0
// A session that sends in earnest, and receives whatever the input makes up.
#include <bit>

#include "endpoint.h"
#include "fuzz.h"

namespace fuzz {
namespace {

using unit::Endpoint;
using unit::WireFrame;

strix_header made_up_header(FuzzedDataProvider& input, const strix_session& s, u32 lane) {
    strix_header hdr{};
    hdr.session = near(input, s.tag);
    hdr.count = near(input, s.rx[lane].count);
    hdr.type = near(input, STRIX_HEADER_RUN);
    hdr.flags = near(input, 0);
    hdr.lane = near(input, lane);
    hdr.data_frames = near(input, 0);
    hdr.seq = near(input, s.expected);
    hdr.data_bytes = near(input, hdr.data_frames);
    hdr.length = near(input, hdr.type == STRIX_HEADER_ECHO ? STRIX_ECHO_BYTES : 8);
    hdr.reported = near(input, 1U << lane);
    hdr.echoed = near(input, 0);
    hdr.ack = near(input, s.acked);
    for (u32 i = 0; i < STRIX_LANES; ++i) {
        if ((hdr.reported >> i & 1) != 0) {
            hdr.lanes[i] = {near(input, s.tx[i].count), near(input, s.tx[i].count + 200)};
        }
    }
    const u32 slot = strix_run_slot(near(input, s.acked));
    hdr.sack[slot / 64] = u64{input.ConsumeIntegral<u8>()} << slot % 64;
    return hdr;
}

WireFrame made_up_frame(FuzzedDataProvider& input, const strix_session& s, u32 lane) {
    const auto kind = static_cast<strix_frame_kind>(input.ConsumeIntegralInRange(0, 2));
    WireFrame frame{kind, {}};
    u32 length = 1;
    if (kind == STRIX_FRAME_HEADER) {
        const strix_header hdr = made_up_header(input, s, lane);
        frame.bytes.assign(reinterpret_cast<const u8*>(&hdr),
                           reinterpret_cast<const u8*>(&hdr + 1));
        length = sizeof(hdr) + hdr.length;
    }
    frame.bytes.resize(1 + (near(input, length) - 1) % STRIX_FRAME_SIZE);
    return frame;
}

void act(FuzzedDataProvider& input, Endpoint& endpoint, u64& now) {
    strix_session* s = &endpoint.session;
    const u32 lane = input.ConsumeIntegralInRange(0U, STRIX_LANES - 1);
    switch (input.ConsumeIntegralInRange(0, 11)) {
        case 0:
            strix_session_enable(s, lane, now);
            break;
        case 1:
            strix_session_forget(s, lane);
            break;
        case 2:
            strix_session_confirm_lane(s, lane);
            break;
        case 3:
            endpoint.rings[lane].clear();
            break;
        case 4:
            now += u64{1} << input.ConsumeIntegralInRange(18, 33);
            break;
        case 5:
        case 6:
            endpoint.round(now, endpoint.sent + input.ConsumeIntegralInRange(0U, 15U));
            break;
        default:
            endpoint.receive(lane, made_up_frame(input, *s, lane), now);
    }
}

void check(const Endpoint& endpoint) {
    const strix_session& s = endpoint.session;
    require(s.next - s.acked <= STRIX_WINDOW_RUNS && s.window_frames <= STRIX_WINDOW_FRAMES,
            "the window is kept");
    require(s.acked - s.tag == endpoint.retired, "each acknowledged run is retired once");
    require(s.expected - s.tag == endpoint.delivered, "each run in order is delivered once");
    u32 lost = 0;
    for (const u64 word : s.lost) {
        lost += std::popcount(word);
    }
    require(lost == s.lost_count && lost <= s.next - s.acked, "only runs in the window are lost");
    for (const auto& ring : endpoint.rings) {
        require(ring.size() < STRIX_TX_RING, "no TX ring overflows");
    }
}

}  // namespace
}  // namespace fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    FuzzedDataProvider input(data, size);
    unit::Endpoint endpoint;
    u64 now = 1;
    // Just before the sequence numbers wrap.
    strix_session_start(&endpoint.session, UINT32_MAX - 8);
    strix_session_enable(&endpoint.session, 0, now);
    endpoint.round(now, 0);
    while (input.remaining_bytes() > 0) {
        fuzz::act(input, endpoint, now);
        fuzz::check(endpoint);
    }
    strix_session_end(&endpoint.session);
    fuzz::require(endpoint.held == 0, "every buffer comes back");
    return 0;
}
