// SPDX-License-Identifier: GPL-2.0
// One end of a stream hears notes and receives frames that the input makes up.
#include "fuzz.h"
#include "stream_end.h"

namespace fuzz {
namespace {

using unit::StreamEnd;

void hear(FuzzedDataProvider& input, strix_accord& accord) {
    const strix_stance& own = accord.own;
    const strix_stance stance{
        .opening = near(input, own.partner),
        .partner = input.ConsumeBool() ? near(input, own.opening) : 0,
        .slot_size = near(input, own.slot_size),
        .flags = near(input, 0),
        .limit = near(input, own.sent + 100),
        .taken = near(input, own.sent),
        .sent = near(input, own.limit),
        .left = near(input, accord.seen),
    };
    strix_note note{};
    memcpy(note.words, &stance, sizeof(stance));
    strix_accord_hear(&accord, &note);
}

void receive(FuzzedDataProvider& input, StreamEnd& end, u64 now) {
    unit::StreamFrame frame{static_cast<strix_frame_kind>(input.ConsumeIntegralInRange(0, 2))};
    frame.trailer.opening = near(input, end.accord.own.opening);
    frame.trailer.count = near(input, end.accord.seen);
    frame.trailer.length = near(input, end.accord.own.slot_size);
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
                strix_accord_abort(&end.accord);
            } else {
                strix_accord_close(&end.accord, input.ConsumeBool());
            }
            end.accord.owes_end = input.ConsumeBool();
            break;
        case 2:
            strix_accord_restart(&end.accord, end.ring.size());
            break;
        case 3:
            strix_accord_allow(&end.accord, input.ConsumeBool());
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
            hear(input, end.accord);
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
        const u32 credit = strix_accord_credit(&end.accord);
        const u32 fillers = strix_accord_fillers(&end.accord);
        fuzz::require(credit + fillers <= STRIX_STREAM_RX_RING, "one note is worth a ring at most");
        fuzz::require(credit == 0 || fillers == 0, "data and fillers do not mix");
        fuzz::require(end.accord.usable || credit + fillers == 0,
                      "an unready peer is sent nothing");
        end.round(now, end.sent + 2);
        end.speak(now);
    }
    return 0;
}
