// SPDX-License-Identifier: GPL-2.0
// Two endpoints, and between them lanes that lose, damage and delay frames.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <functional>
#include <memory>
#include <random>

#include "endpoint.h"

namespace unit {

inline constexpr u64 kStep = 50'000;
inline constexpr u64 kSecond = 1'000'000'000;

struct Lane {
    double loss = 0;
    u32 burst = 1;
    u32 frames_per_step = 16;
    u64 delay = kStep;
    bool damages_data = false;
    u32 dropping = 0;
    u64 carried = 0;
    std::deque<std::pair<u64, WireFrame>> wire{};
};

// Each endpoint's lane i reaches the other's lane 3 - i, as when two cables are crossed.
class Cable {
  public:
    explicit Cable(u32 seed, u32 lane_count = STRIX_LANES) : random(seed) {
        for (u32 side = 0; side < 2; ++side) {
            strix_session& session = ends[side].session;
            // Run numbers and frame counts both wrap early in the test.
            strix_session_start(&session, 0U - 300);
            for (u32 i = 0; i < lane_count; ++i) {
                const u32 lane = side == 0 ? i : STRIX_LANES - 1 - i;
                session.tx[lane].count = 0U - 0x10000 - 200;
                strix_session_enable(&session, lane, now);
            }
        }
    }

    void each_lane(const std::function<void(Lane&)>& change) {
        for (auto& side : lanes) {
            std::for_each(side.begin(), side.end(), change);
        }
    }
    void step(u32 goal_a, u32 goal_b) {
        now += kStep;
        ends[0].round(now, goal_a);
        ends[1].round(now, goal_b);
        for (u32 side = 0; side < 2; ++side) {
            answer_control(ends[side].session);
            for (u32 lane = 0; lane < STRIX_LANES; ++lane) {
                carry(side, lane);
            }
        }
    }
    // True once both ends have had that many runs acknowledged.
    bool run(u32 goal_a, u32 goal_b, u64 limit = 60 * kSecond) {
        for (const u64 end = now + limit; now < end; step(goal_a, goal_b)) {
            if (ends[0].retired >= goal_a && ends[1].retired >= goal_b && ends[0].session.up &&
                ends[1].session.up) {
                return true;
            }
        }
        return false;
    }
    void idle(u64 time) {
        for (const u64 end = now + time; now < end;) {
            step(0, 0);
        }
    }
    void expect_sound() const {
        for (u32 side = 0; side < 2; ++side) {
            EXPECT_EQ(ends[side].complaint, "");
            EXPECT_EQ(ends[side].delivered, ends[1 - side].sent);
            EXPECT_EQ(ends[side].overflows, 0U);
            EXPECT_EQ(ends[side].session.stats.bad_frames, 0U);
            EXPECT_LE(ends[side].most_held,
                      STRIX_WINDOW_FRAMES + STRIX_LANES * (2 + STRIX_RUN_DATA_FRAMES));
        }
    }

    std::mt19937 random;
    u64 now = kSecond;
    std::unique_ptr<Endpoint[]> ends = std::make_unique<Endpoint[]>(2);
    std::array<std::array<Lane, STRIX_LANES>, 2> lanes;
    bool control_works = true;
    bool hung = false;

  private:
    void answer_control(strix_session& session) {
        for (u32 lane = 0; lane < STRIX_LANES && control_works; ++lane) {
            strix_session_confirm_lane(&session, lane);
        }
        hung = hung || (session.events & STRIX_EVENT_HUNG) != 0;
        session.events = 0;
    }
    void carry(u32 side, u32 index) {
        Lane& lane = lanes[side][index];
        std::deque<WireFrame>& ring = ends[side].rings[index];
        for (u32 i = 0; i < lane.frames_per_step && !ring.empty(); ++i, ring.pop_front()) {
            if (lane.dropping == 0 && std::bernoulli_distribution(lane.loss)(random)) {
                lane.dropping = 1 + random() % lane.burst;
            }
            ++lane.carried;
            if (lane.dropping > 0) {
                --lane.dropping;
                if (lane.loss == 1 || random() % 4 != 0) {
                    continue;
                }
                ring.front().kind = STRIX_FRAME_DAMAGED;
            }
            if (lane.damages_data && ring.front().kind == STRIX_FRAME_DATA) {
                ring.front().kind = STRIX_FRAME_DAMAGED;
            }
            lane.wire.emplace_back(now + lane.delay, std::move(ring.front()));
        }
        for (; !lane.wire.empty() && lane.wire.front().first <= now; lane.wire.pop_front()) {
            ends[1 - side].receive(STRIX_LANES - 1 - index, lane.wire.front().second, now);
        }
    }
};

}  // namespace unit
