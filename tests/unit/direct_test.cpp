// SPDX-License-Identifier: GPL-2.0
// Both ends of direct placement against each other, beside ordinary runs, over lanes that lose
// frames.
#include <map>

#include "cable.h"

namespace unit {
namespace {

// Plays the RTS and its replies, which the session delivers reliably but at no set time. The first
// endpoint sends.
class Transfers {
  public:
    explicit Transfers(Cable& cable) : cable_(cable) {
        sender_.direct = receiver_.direct = true;
        cable.ends[0].piece = [this](u32 frame) { return piece(frame); };
        cable.ends[1].place = [this](u32 page, const WireFrame& frame) { place(page, frame); };
    }

    // One transfer, with `meddle` called at each step. Returns true if its stripes were filled.
    bool run(strix_ddp_layout layout, const std::function<void()>& meddle = [] {}) {
        const u32 lanes = await_lanes();
        layout_ = layout;
        pages_.clear();
        std::array<u32, STRIX_LANES> starts{};
        each(lanes, [&](u32 lane) {
            starts[lane] = strix_stripe_rx_open(&receiver_, far(lane), layout,
                                                strix_ddp_stripe(layout, lanes, lane));
        });
        ++started_;
        pause();
        sending_ = started_;
        sending_layout_ = layout;
        each(lanes, [&](u32 lane) {
            strix_stripe_tx_begin(&sender_, lane, starts[lane],
                                  strix_ddp_stripe(layout, lanes, lane), cable_.now);
        });
        for (const u64 end = cable_.now + 20 * kSecond; busy() && cable_.now < end; step()) {
            meddle();
        }
        EXPECT_FALSE(busy()) << "pages stayed in a ring";

        bool filled = true;
        each(lanes, [&](u32 lane) { filled = close(far(lane)) && filled; });
        pause();
        each(lanes, [&](u32 lane) { strix_stripe_tx_stop(&sender_, lane); });
        return filled;
    }

    u32 runs = 0;  // ordinary ones, each way

  private:
    static u32 far(u32 lane) { return STRIX_LANES - 1 - lane; }
    static void each(u32 lanes, const std::function<void(u32)>& act) {
        for (u32 lane = 0; lane < STRIX_LANES; ++lane) {
            if ((lanes >> lane & 1) != 0) {
                act(lane);
            }
        }
    }
    static WireFrame frame_of(u32 transfer, strix_ddp_layout layout, u32 frame) {
        WireFrame made{STRIX_FRAME_DATA, std::vector<u8>(strix_ddp_frame_length(layout, frame))};
        const u32 words[] = {~transfer, frame};
        memcpy(made.bytes.data(), words, std::min(sizeof(words), made.bytes.size()));
        return made;
    }

    void step() {
        runs += cable_.random() % 4 == 0 ? 1 : 0;
        cable_.step(runs, runs);
    }
    void pause() {
        for (u32 i = cable_.random() % 12; i > 0; --i) {
            step();
        }
    }
    u32 await_lanes() {
        u32 lanes = 0;
        for (const u64 end = cable_.now + 20 * kSecond; lanes == 0 && cable_.now < end; step()) {
            each(strix_stripe_tx_lanes(&sender_), [&](u32 lane) {
                lanes |= strix_stripe_rx_possible(&receiver_, far(lane)) ? 1U << lane : 0;
            });
        }
        EXPECT_NE(lanes, 0U) << "no lane could take a stripe";
        return lanes;
    }
    bool busy() const {
        return std::any_of(
            std::begin(receiver_.stripes), std::end(receiver_.stripes),
            [](const strix_stripe_rx& stripe) { return strix_stripe_rx_busy(&stripe); });
    }
    WireFrame piece(u32 frame) const { return frame_of(sending_, sending_layout_, frame); }
    void place(u32 page, const WireFrame& frame) {
        EXPECT_TRUE(strix_ddp_frame_placed(layout_, page));
        u32 mark = ~started_;
        strix_header hdr{};
        if (frame.bytes.size() == sizeof(hdr) ||
            frame.bytes.size() == sizeof(hdr) + STRIX_ECHO_BYTES) {
            memcpy(&hdr, frame.bytes.data(), sizeof(hdr));
        }
        const bool status = hdr.session == sender_.tag && hdr.type != STRIX_HEADER_RUN;
        EXPECT_TRUE(status || memcmp(frame.bytes.data(), &mark,
                                     std::min(sizeof(mark), frame.bytes.size())) == 0)
            << "a page got the bytes of a run, or of another transfer";
        pages_[page] = frame.bytes;
    }
    bool close(u32 lane) {
        const strix_stripe_rx& stripe = receiver_.stripes[lane];
        const bool filled = stripe.state == STRIX_STRIPE_FILLED;
        for (u32 frame = stripe.range.first, kept = 0; filled && frame < stripe.range.end;
             ++frame) {
            if (!strix_ddp_frame_placed(layout_, frame)) {
                const strix_frame* copied = stripe.copied[kept++];
                const auto* bytes = static_cast<const u8*>(copied->data);
                pages_[frame].assign(bytes, bytes + copied->length);
            }
            EXPECT_TRUE(pages_[frame] == frame_of(started_, layout_, frame).bytes) << frame;
        }
        strix_stripe_rx_close(&receiver_, lane);
        return filled;
    }

    Cable& cable_;
    strix_session& sender_ = cable_.ends[0].session;
    strix_session& receiver_ = cable_.ends[1].session;
    strix_ddp_layout layout_{};
    strix_ddp_layout sending_layout_{};
    u32 started_ = 0;
    u32 sending_ = 0;
    std::map<u32, std::vector<u8>> pages_;
};

strix_ddp_layout random_layout(std::mt19937& random, u32 most = 300 * STRIX_FRAME_SIZE) {
    const u32 page_offset = random() % 2 == 0 ? 0 : random() % STRIX_FRAME_SIZE;
    return {page_offset, static_cast<u32>(STRIX_DDP_MIN + random() % (most - STRIX_DDP_MIN))};
}

TEST(Layout, PlacesOnlyWholePagesOfTheRangeAndCopiesItsEnd) {
    std::mt19937 random(1);
    for (int i = 0; i < 2000; ++i) {
        strix_ddp_layout layout = random_layout(random);
        layout.length +=
            i % 2 == 0 ? 0 : (i / 2 % 70 - layout.page_offset - layout.length) % STRIX_FRAME_SIZE;
        const u32 lanes = 1 + random() % 15;
        u32 next = 0;
        u32 offset = 0;
        u32 copied = 0;
        for (u32 lane = 0; lane < STRIX_LANES; ++lane) {
            if ((lanes >> lane & 1) == 0) {
                continue;
            }
            const strix_stripe range = strix_ddp_stripe(layout, lanes, lane);
            ASSERT_EQ(range.first, next);
            ASSERT_LT(range.first, range.end);
            for (; next < range.end; offset += strix_ddp_frame_length(layout, next++)) {
                ASSERT_GT(strix_ddp_frame_length(layout, next), 0U);
                if (!strix_ddp_frame_placed(layout, next)) {
                    ++copied;
                    continue;
                }
                ASSERT_EQ(layout.page_offset + offset, next * STRIX_FRAME_SIZE);
                ASSERT_LE(offset + STRIX_FRAME_SIZE + STRIX_DDP_TAIL, layout.length);
            }
        }
        ASSERT_EQ(offset, layout.length);
        ASSERT_LE(copied, STRIX_DDP_COPIED);
    }
}

TEST(Direct, EveryStripeIsFilledIfNothingIsLost) {
    for (u32 seed = 1; seed <= 6; ++seed) {
        SCOPED_TRACE(seed);
        Cable cable(seed);
        cable.each_lane([&](Lane& lane) {
            lane.frames_per_step = 1 + cable.random() % 30;
            lane.delay = cable.random() % (200 * kStep);
        });
        Transfers transfers(cable);
        for (int i = 0; i < 10; ++i) {
            ASSERT_TRUE(transfers.run(random_layout(cable.random, STRIX_DDP_MAX))) << i;
        }
        ASSERT_TRUE(cable.run(transfers.runs, transfers.runs));
        cable.expect_sound();
        cable.idle(kSecond / 10);
        EXPECT_EQ(strix_session_deadline(&cable.ends[0].session), STRIX_NEVER);
    }
}

TEST(Direct, NoForeignByteLandsAndNoWrongStripePassesWhateverIsLostOrCalledOff) {
    u32 filled = 0;
    u32 ddp_aborted = 0;
    for (u32 seed = 1; seed <= 40 && !HasFailure(); ++seed) {
        SCOPED_TRACE(seed);
        Cable cable(seed);
        cable.each_lane([&](Lane& lane) {
            lane.loss = std::array{0.001, 0.01, 0.1}[seed % 3];
            lane.burst = seed % 2 == 0 && lane.loss < 0.1 ? 60 : 1;
            lane.frames_per_step = 1 + cable.random() % 30;
            lane.delay = cable.random() % (20 * kStep);
        });
        Transfers transfers(cable);
        strix_session& sender = cable.ends[0].session;
        const auto meddle = [&] {
            const u32 lane = cable.random() % STRIX_LANES;
            const u32 dice = cable.random() % 150;
            if (dice == 0) {
                strix_stripe_tx_stop(&sender, lane);
            } else if (dice == 1) {
                strix_stripe_rx_abort(&cable.ends[1].session, lane);
            }
            // Then runs want the lane back.
            sender.direct = sender.direct && dice != 2;
        };
        for (int i = 0; i < 12; ++i) {
            ++(transfers.run(random_layout(cable.random), meddle) ? filled : ddp_aborted);
            sender.direct = true;
        }
        ASSERT_TRUE(cable.run(transfers.runs, transfers.runs));
        cable.expect_sound();
    }
    EXPECT_GT(filled, 50U);
    EXPECT_GT(ddp_aborted, 50U);
}

TEST(Direct, AReservedLaneCarriesRunsWhenNoOtherDoes) {
    Cable cable(1);
    Transfers transfers(cable);
    ASSERT_TRUE(transfers.run({0, STRIX_DDP_MIN}));
    cable.lanes[0][0].loss = cable.lanes[0][2].loss = 1;
    ASSERT_TRUE(cable.run(2000, 2000, kSecond));
    EXPECT_EQ(strix_stripe_tx_lanes(&cable.ends[0].session), 0U);
    cable.expect_sound();
}

TEST(Direct, AReservedLaneCarriesRunsWhileTheOthersPassOnlyHeaders) {
    Cable cable(1);
    Transfers transfers(cable);
    ASSERT_TRUE(transfers.run({0, STRIX_DDP_MIN}));
    cable.lanes[0][0].damages_data = cable.lanes[0][2].damages_data = true;
    ASSERT_TRUE(cable.run(2000, 2000, kSecond));
    EXPECT_FALSE(cable.hung);
    cable.expect_sound();

    cable.lanes[0][0].damages_data = cable.lanes[0][2].damages_data = false;
    EXPECT_TRUE(transfers.run({0, STRIX_DDP_MIN}));
}

TEST(Direct, AReservedLaneThatStallsUnusedIsFoundDead) {
    Cable cable(1);
    Transfers transfers(cable);
    ASSERT_TRUE(transfers.run({0, STRIX_DDP_MIN}));
    ASSERT_TRUE(cable.run(transfers.runs, transfers.runs));
    cable.idle(kSecond);
    cable.lanes[0][1].frames_per_step = 0;
    ASSERT_TRUE(cable.run(transfers.runs + 100, transfers.runs));
    cable.idle(STRIX_DEAD_NS + kSecond);
    EXPECT_TRUE(cable.ends[0].session.tx[1].dead);
    EXPECT_FALSE(cable.ends[0].session.tx[3].dead);
    cable.expect_sound();
}

TEST(Direct, NoLaneIsReservedUnlessBothHostsWantIt) {
    Cable cable(1);
    cable.ends[0].session.direct = true;
    ASSERT_TRUE(cable.run(100, 100));
    EXPECT_EQ(strix_stripe_tx_lanes(&cable.ends[0].session), 0U);
    EXPECT_EQ(strix_stripe_tx_lanes(&cable.ends[1].session), 0U);
}

}  // namespace
}  // namespace unit
