// SPDX-License-Identifier: GPL-2.0
// Two sessions against each other, over lanes that lose, damage and delay frames.
#include "cable.h"

namespace unit {
namespace {

TEST(Session, DeliversEveryRunOnceAndInOrderWhateverIsLost) {
    for (u32 seed = 1; seed <= 60; ++seed) {
        SCOPED_TRACE(seed);
        Cable cable(seed, 1 + seed % STRIX_LANES);
        cable.each_lane([&](Lane& lane) {
            lane.loss = std::array{0.001, 0.01, 0.1}[seed % 3];
            lane.burst = seed % 5 == 0 && lane.loss < 0.1 ? 40 : 1;
            lane.frames_per_step = 1 + cable.random() % 30;
            lane.delay = cable.random() % (20 * kStep);
        });
        ASSERT_TRUE(cable.run(1500, seed % 2 == 0 ? 1500 : 10));
        cable.expect_sound();
        EXPECT_FALSE(cable.hung);
    }
}

TEST(Session, ResendsNothingWithoutLossAndKeepsUnequalLanesFull) {
    Cable cable(1);
    for (u32 lane = 0; lane < STRIX_LANES; ++lane) {
        cable.lanes[0][lane].frames_per_step = 2 + lane;
    }
    const u64 start = cable.now;
    ASSERT_TRUE(cable.run(20000, 0));
    cable.expect_sound();
    EXPECT_EQ(cable.ends[0].session.stats.retransmits, 0U);
    for (const Lane& lane : cable.lanes[0]) {
        EXPECT_GT(lane.carried, 0.93 * lane.frames_per_step * (cable.now - start) / kStep);
    }
}

TEST(Session, NeverSplicesTwoRunsWhenABurstLeavesTheRightNumberOfFrames) {
    Cable cable(1, 1);
    ASSERT_TRUE(cable.run(0, 0));
    cable.idle(kSecond / 10);
    ASSERT_TRUE(cable.ends[0].send(4, cable.now) && cable.ends[0].send(4, cable.now));
    // The first run's last two frames, the second's header and its first two.
    std::deque<WireFrame>& ring = cable.ends[0].rings[0];
    ring.erase(ring.begin() + 3, ring.begin() + 8);
    ASSERT_TRUE(cable.run(2, 0));
    cable.expect_sound();
    EXPECT_EQ(cable.ends[0].session.stats.retransmits, 2U);
}

TEST(Session, ACancelledRunIsResentEmpty) {
    Cable cable(1, 1);
    ASSERT_TRUE(cable.run(0, 0));
    Endpoint& sender = cable.ends[0];
    ASSERT_TRUE(sender.send(4, cable.now));
    sender.rings[0].pop_back();
    strix_session_cancel(&sender.session, sender.session.next - 1, 0);
    ASSERT_TRUE(cable.run(5, 0));
    cable.expect_sound();
    EXPECT_EQ(cable.ends[1].cancelled, 1U);
}

TEST(Session, LeavesADeadOrStalledLaneAndTakesItBack) {
    for (const bool stalled : {false, true}) {
        Cable cable(2);
        ASSERT_TRUE(cable.run(100, 100));
        Lane& lane = cable.lanes[0][0];
        const strix_tx_lane& state = cable.ends[0].session.tx[0];
        lane.loss = stalled ? 0 : 1;
        lane.frames_per_step = stalled ? 0 : 16;
        ASSERT_TRUE(cable.run(2000, 2000, 3 * STRIX_SUSPECT_NS));
        cable.idle(STRIX_DEAD_NS + kSecond);
        EXPECT_TRUE(state.dead);
        lane.loss = 0;
        lane.frames_per_step = 16;
        cable.idle(2 * kSecond);
        EXPECT_EQ(state.state, STRIX_LANE_LIVE);
        ASSERT_TRUE(cable.run(3000, 3000));
        cable.expect_sound();
        EXPECT_FALSE(cable.hung);
    }
}

TEST(Session, ResendsOnAnotherLaneWhenOnePassesOnlyItsHeaders) {
    Cable cable(7, 2);
    cable.lanes[0][0].damages_data = true;
    ASSERT_TRUE(cable.run(1000, 1000, kSecond));
    cable.expect_sound();
}

TEST(Session, IsHungIfARunIsNeverAcknowledgedThoughItsLanesWork) {
    Cable cable(8, 1);
    cable.lanes[0][0].damages_data = true;
    EXPECT_FALSE(cable.run(10, 10, STRIX_HUNG_NS - kSecond));
    EXPECT_FALSE(cable.hung);
    EXPECT_FALSE(cable.run(10, 10, 2 * kSecond));
    EXPECT_TRUE(cable.hung);
}

TEST(Session, LossOfEverythingLeaksNoCredit) {
    Cable cable(3, 1);
    ASSERT_TRUE(cable.run(10, 10));
    cable.each_lane([](Lane& lane) { lane.loss = 1; });
    EXPECT_FALSE(cable.run(2000, 2000, kSecond));
    cable.each_lane([](Lane& lane) { lane.loss = 0; });
    ASSERT_TRUE(cable.run(2000, 2000));
    cable.expect_sound();
}

TEST(Session, SendsASilentPeerNothingUntilTheControlChannelVouchesForIt) {
    Cable cable(4, 1);
    ASSERT_TRUE(cable.run(10, 10));
    cable.control_works = false;
    cable.each_lane([](Lane& lane) { lane.loss = 1; });
    EXPECT_FALSE(cable.run(11, 10, 2 * STRIX_SUSPECT_NS));
    const u64 carried = cable.lanes[0][0].carried;
    cable.idle(STRIX_HUNG_NS + 2 * kSecond);
    EXPECT_EQ(cable.lanes[0][0].carried, carried);
    EXPECT_TRUE(cable.hung);
}

TEST(Session, FallsSilentWhenIdleAndProvesUnalignedBuffers) {
    Cable cable(5);
    ASSERT_TRUE(cable.run(100, 100));
    cable.idle(kSecond / 10);
    for (u32 side = 0; side < 2; ++side) {
        const strix_session& session = cable.ends[side].session;
        EXPECT_EQ(strix_session_deadline(&session), STRIX_NEVER);
        EXPECT_TRUE(session.tx[0].unaligned);
        EXPECT_EQ(cable.ends[side].held, 0U);
    }
}

TEST(Session, CopiesIfTheEchoArrivesAltered) {
    Cable cable(6, 1);
    cable.lanes[0][0].frames_per_step = 0;
    cable.step(0, 0);
    cable.ends[0].rings[0].front().bytes.back() ^= 1;
    cable.lanes[0][0].frames_per_step = 16;
    ASSERT_TRUE(cable.run(0, 0));
    EXPECT_FALSE(cable.ends[0].session.tx[0].unaligned);
}

TEST(Session, SurvivesALyingPeerAndLeaksNoBuffer) {
    for (u32 seed = 1; seed <= 200; ++seed) {
        Cable cable(seed);
        for (int step = 0; step < 300; ++step) {
            cable.step(2000, 2000);
            auto& wire = cable.lanes[0][cable.random() % STRIX_LANES].wire;
            if (!wire.empty()) {
                std::vector<u8>& bytes = wire.back().second.bytes;
                bytes[cable.random() % std::min(bytes.size(), sizeof(strix_header))] =
                    cable.random();
                bytes.resize(bytes.size() - (cable.random() % 50 == 0 ? 1 : 0));
            }
        }
        Endpoint& victim = cable.ends[1];
        EXPECT_LE(victim.session.next - victim.session.acked, STRIX_WINDOW_RUNS);
        EXPECT_LE(victim.session.window_frames, STRIX_WINDOW_FRAMES);
        EXPECT_NE(victim.complaint, "a TX ring overflowed");
        strix_session_end(&victim.session);
        EXPECT_EQ(victim.held, 0U) << seed;
        EXPECT_EQ(victim.retired, victim.sent) << seed;
    }
}

}  // namespace
}  // namespace unit
