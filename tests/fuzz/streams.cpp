// SPDX-License-Identifier: GPL-2.0
// One end of a stream takes in hellos and receives frames that the input makes up.
#include "fuzz.h"
#include "stream_end.h"

namespace fuzz {
namespace {

using unit::StreamEnd;

void hear(FuzzedDataProvider& input, strix_conn& conn) {
    const strix_conn_state& own = conn.own;
    const strix_conn_state state{
        .ctx = near(input, own.peer_ctx),
        .peer_ctx = input.ConsumeBool() ? near(input, own.ctx) : 0,
        .slot_size = near(input, own.slot_size),
        .flags = near(input, 0),
        .limit = near(input, own.sent + 100),
        .taken = near(input, own.sent),
        .sent = near(input, own.limit),
        .left = near(input, conn.seen),
    };
    strix_stream_data stream_data{};
    memcpy(stream_data.words, &state, sizeof(state));
    strix_conn_receive(&conn, &stream_data);
}

void receive(FuzzedDataProvider& input, StreamEnd& end, u64 now) {
    unit::StreamFrame frame{static_cast<strix_frame_kind>(input.ConsumeIntegralInRange(0, 2))};
    frame.trailer.ctx = near(input, end.conn.own.ctx);
    frame.trailer.count = near(input, end.conn.seen);
    frame.trailer.length = near(input, end.conn.own.slot_size);
    frame.length = 1 + near(input, sizeof(strix_trailer) - 1) % STRIX_FRAME_SIZE;
    if (const auto trailer = end.receive(frame, now)) {
        require(end.is_open(), "only an opening is given a message");
        require(end.slot_frames == 0 ? trailer->length + sizeof(*trailer) == frame.length
                                     : trailer->length <= end.slot_frames * STRIX_FRAME_SIZE,
                "a message lies within its buffer");
    }
}

void act(FuzzedDataProvider& input, StreamEnd& end, u64& now) {
    switch (input.ConsumeIntegralInRange(0, 11)) {
        case 0:
            end.open(input.ConsumeIntegralInRange(0U, 2U));
            break;
        case 1:
            if (input.ConsumeBool()) {
                strix_conn_abort(&end.conn);
            } else {
                strix_conn_close(&end.conn, input.ConsumeBool());
            }
            end.conn.owes_end = input.ConsumeBool();
            break;
        case 2:
            strix_conn_restart(&end.conn, end.ring.size());
            break;
        case 3:
            strix_conn_allow(&end.conn, input.ConsumeBool());
            break;
        case 4:
            now += u64{1} << input.ConsumeIntegralInRange(20, 31);
            end.ring.clear();
            break;
        case 5:
            while (end.stocked > 0 && !end.is_open()) {
                end.receive({}, now);
            }
            break;
        case 6:
        case 7:
        case 8:
            hear(input, end.conn);
            break;
        default:
            receive(input, end, now);
    }
}

}  // namespace
}  // namespace fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    FuzzedDataProvider input(data, size);
    unit::StreamEnd end(UINT32_MAX - 1, UINT32_MAX - 40);
    u64 now = 1;
    while (input.remaining_bytes() > 0) {
        fuzz::act(input, end, now);
        const u32 credit = strix_conn_credit(&end.conn);
        const u32 fillers = strix_conn_fillers(&end.conn);
        fuzz::require(credit + fillers <= STRIX_STREAM_RX_RING, "one note is worth a ring at most");
        fuzz::require(credit == 0 || fillers == 0, "data and fillers do not mix");
        fuzz::require(end.conn.usable || credit + fillers == 0, "an unready peer is sent nothing");
        end.round(now, end.sent + 2);
        end.speak(now);
    }
    return 0;
}
