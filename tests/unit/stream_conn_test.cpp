// SPDX-License-Identifier: GPL-2.0
// Two ends of a stream, whose programs open and close at random, over a lossy lane and lossy
// hellos.
#include <gtest/gtest.h>

#include <array>
#include <map>
#include <random>

#include "stream_end.h"

namespace unit {
namespace {

constexpr u64 kStep = 5'000'000;

class Streams {
  public:
    // The counts and the contexts' numbers both wrap early on.
    explicit Streams(u32 seed)
        : ends{StreamEnd(UINT32_MAX - 3, UINT32_MAX - 500), StreamEnd(1000, UINT32_MAX - 500)},
          random(seed) {}

    bool chance(double share) { return std::bernoulli_distribution(share)(random); }

    void step() {
        now += kStep;
        for (size_t i = 0; i < 2; ++i) {
            ends[i].round(now, goals[i]);
            ends[i].speak(now);
            // The handshake repeats the latest statement, and drops any that it has overtaken.
            if (!chance(hello_loss) && ends[i].conn.stated_at != 0) {
                strix_conn_receive(&ends[1 - i].conn, &ends[i].stream_data);
            }
            carry(ends[i], ends[1 - i]);
        }
    }

    void close(size_t i) {
        totals[ends[i].ctx] = ends[i].sent;
        strix_conn_close(&ends[i].conn,
                         ends[i].sent_frames != 0 || ends[i].conn.status > STRIX_STATUS_ENDED);
    }

    void wander() {
        for (size_t i = 0; i < 2; ++i) {
            StreamEnd& end = ends[i];
            if (!end.is_open()) {
                goals[i] = chance(0.2) && end.open(slot_frames) ? random() % 1500 : 0;
            } else if (chance(end.conn.status > STRIX_STATUS_CLOSING ? 0.3 : 0.02)) {
                ++statuses[end.conn.status];
                if (end.conn.status == STRIX_STATUS_ENDED) {
                    EXPECT_EQ(end.received, totals.at(end.conn.own.peer_ctx)) << "a silent loss";
                }
                close(i);
            }
        }
        step();
    }

    template <typename Condition>
    bool until(Condition condition) {
        for (int i = 0; i < 3000; ++i, step()) {
            if (condition()) {
                return true;
            }
        }
        return false;
    }

    void open(size_t i, u32 frames, u32 goal) {
        ASSERT_TRUE(until([&] { return ends[i].open(frames); }));
        goals[i] = goal;
    }

    void expect_a_whole_transfer() {
        frame_loss = 0;
        close(0);
        close(1);
        // Whatever is lost has been found out by then.
        const u64 calm = now + 3 * STRIX_CONN_LOST_NS;
        until([&] { return now > calm; });
        open(0, slot_frames, 2000);
        open(1, slot_frames, 0);
        ASSERT_TRUE(until([&] { return ends[0].sent == 2000; }));
        close(0);
        EXPECT_TRUE(until([&] { return ends[1].conn.status == STRIX_STATUS_ENDED; }));
        EXPECT_EQ(ends[1].received, 2000U);
    }

    std::array<StreamEnd, 2> ends;
    std::array<u32, 2> goals{};
    std::map<u32, u32> totals;  // messages sent, by closed context
    std::map<strix_conn_status, u32> statuses;
    std::mt19937 random;
    u64 now = 1;
    u32 slot_frames = 0;
    double hello_loss = 0;
    double frame_loss = 0;
    bool stalled = false;

  private:
    void carry(StreamEnd& from, StreamEnd& to) {
        for (u32 count = random() % 300; count > 0 && !stalled && !from.ring.empty(); --count) {
            // Bursts as long as a message leave every trailer in a trailer's buffer.
            if (chance(frame_loss)) {
                const size_t burst = std::min<size_t>(from.ring.size(), 1 + random() % 8);
                from.ring.erase(from.ring.begin(), from.ring.begin() + static_cast<int>(burst));
                continue;
            }
            if (const auto trailer = to.receive(from.ring.front(), now)) {
                EXPECT_EQ(trailer->tag, u64{to.conn.own.peer_ctx} << 32 | (to.received - 1));
            }
            from.ring.pop_front();
        }
    }
};

TEST(StreamConn, NothingFailsWhileOnlyHellosAreLost) {
    for (u32 seed = 0; seed < 8; ++seed) {
        SCOPED_TRACE(seed);
        Streams streams(seed);
        streams.slot_frames = seed % 4;
        streams.hello_loss = 0.1 * seed;
        for (int i = 0; i < 2000; ++i) {
            streams.wander();
        }
        EXPECT_GT(streams.statuses[STRIX_STATUS_ENDED], 5U);
        EXPECT_EQ(streams.statuses[STRIX_STATUS_LOST], 0U);
        EXPECT_EQ(streams.ends[0].overflows + streams.ends[1].overflows, 0U);
        streams.expect_a_whole_transfer();
    }
}

TEST(StreamConn, LostFramesAreNeverSilentAndTheNextContextWorks) {
    u32 lost = 0;
    for (u32 seed = 0; seed < 12; ++seed) {
        SCOPED_TRACE(seed);
        Streams streams(seed);
        streams.slot_frames = seed % 4;
        streams.hello_loss = 0.3;
        streams.frame_loss = 0.0005;
        for (int i = 0; i < 3000; ++i) {
            streams.wander();
        }
        lost += streams.statuses[STRIX_STATUS_LOST];
        streams.expect_a_whole_transfer();
    }
    EXPECT_GT(lost, 20U);
}

TEST(StreamConn, ALostLastFrameIsNoticed) {
    Streams streams(1);
    streams.open(0, 0, 0);
    streams.open(1, 0, 0);
    streams.frame_loss = 1;
    streams.goals[0] = 1;
    ASSERT_TRUE(streams.until([&] { return streams.ends[0].sent == 1; }));
    streams.close(0);
    EXPECT_TRUE(streams.until([&] { return streams.ends[1].conn.status == STRIX_STATUS_LOST; }));
}

// The first end aborts with 100 messages in its stalled ring, and the second has heard of that.
void abort_ahead_of_the_frames(Streams& streams) {
    streams.open(0, 0, 0);
    streams.open(1, 0, 0);
    streams.stalled = true;
    streams.goals[0] = 100;
    ASSERT_TRUE(streams.until([&] { return streams.ends[0].sent == 100; }));
    strix_conn_abort(&streams.ends[0].conn);
    ASSERT_TRUE(streams.until([&] { return streams.ends[1].conn.status == STRIX_STATUS_CLOSING; }));
}

TEST(StreamConn, AnAbortIsReportedAfterAllThatWasSent) {
    Streams streams(1);
    abort_ahead_of_the_frames(streams);
    streams.stalled = false;
    EXPECT_TRUE(streams.until([&] { return streams.ends[1].conn.status == STRIX_STATUS_ABORTED; }));
    EXPECT_EQ(streams.ends[1].received, 100U);
    streams.expect_a_whole_transfer();
}

TEST(StreamConn, AStalledRingDoesNotHoldTheReaderOfAClosedEnd) {
    Streams streams(1);
    abort_ahead_of_the_frames(streams);
    EXPECT_TRUE(streams.until([&] { return streams.ends[1].conn.status == STRIX_STATUS_RESET; }));
    streams.stalled = false;
    streams.expect_a_whole_transfer();
}

TEST(StreamConn, EndsWithDifferentSlotsSendNothing) {
    Streams streams(1);
    streams.open(0, 0, 10);
    streams.open(1, 2, 10);
    for (const StreamEnd& end : streams.ends) {
        EXPECT_TRUE(streams.until([&] { return end.conn.status == STRIX_STATUS_MISMATCH; }));
        EXPECT_EQ(end.sent + end.sent_frames, 0U);
    }
}

}  // namespace
}  // namespace unit
