// SPDX-License-Identifier: GPL-2.0
// An RC requester's flow control, against a receiver that posts when it likes.
#include <gtest/gtest.h>

#include <random>

#include "protocol.h"

namespace unit {
namespace {

constexpr u32 kKiB = 1024;

class Flow : public testing::Test {
  protected:
    void post(u8 opcode, u32 length) {
        strix_fc_add(&flow, strix_request_kind(opcode), length);
        positions.push_back(flow.end);
    }
    bool may_send(size_t message) const {
        return strix_fc_allows(&flow, positions[accepted], positions[message + 1]);
    }
    u64 bytes(size_t first, size_t end) const {
        return positions[end].bytes - positions[first].bytes;
    }
    void accept() {
        strix_fc_accepted(&flow, bytes(accepted, accepted + 1));
        ++accepted;
    }

    strix_flow_control flow{};
    std::vector<strix_fc_position> positions{{}};
    size_t accepted = 0;
};

TEST_F(Flow, OnlyALargeMessageThatTakesAReceiveWaitsForCredit) {
    post(STRIX_WR_WRITE, 1024 * kKiB);
    EXPECT_TRUE(may_send(0));
    accept();
    post(STRIX_WR_SEND, 100);
    post(STRIX_WR_WRITE_IMM, 1024 * kKiB);
    EXPECT_TRUE(may_send(1));
    EXPECT_FALSE(may_send(2));
    strix_fc_credit(&flow, positions[accepted], 1);
    EXPECT_FALSE(may_send(2));
    strix_fc_credit(&flow, positions[accepted], 2);
    EXPECT_TRUE(may_send(2));
}

TEST_F(Flow, NothingIsResentAfterARefusalWithoutCredit) {
    post(STRIX_WR_SEND, 0);
    strix_fc_refused(&flow, bytes(0, 1));
    EXPECT_FALSE(may_send(0));
    strix_fc_credit(&flow, positions[0], 1);
    EXPECT_TRUE(may_send(0));
}

TEST_F(Flow, AQueuePairThatIsNeverRefusedStopsAsking) {
    size_t asked = 0;
    for (size_t i = 0; i < 1000; ++i) {
        post(STRIX_WR_SEND, 1024 * kKiB);
        asked += may_send(i) ? 0 : 1;
        accept();
    }
    EXPECT_LE(asked, STRIX_FC_WASTE_RATIO);
}

TEST_F(Flow, WasteStaysWithinItsBoundWhateverTheReceiverDoes) {
    std::mt19937 random(1);
    constexpr size_t kCount = 20000;
    for (size_t i = 0; i < kCount; ++i) {
        post(random() % 4 == 0 ? STRIX_WR_WRITE : STRIX_WR_SEND, 1U << random() % 20);
    }
    u64 wasted = 0;
    u32 posted = 0;
    while (accepted < kCount) {
        size_t sent = accepted;
        while (sent < kCount && may_send(sent)) {
            ++sent;
        }
        posted += random() % 3;
        while (accepted < sent && positions[accepted + 1].receives <= posted) {
            accept();
        }
        if (accepted < sent) {
            wasted += bytes(accepted, sent);
            strix_fc_refused(&flow, bytes(accepted, sent));
        }
        strix_fc_credit(&flow, positions[accepted], posted - positions[accepted].receives);
        ASSERT_LE(wasted, STRIX_FC_FIRST_BYTES + bytes(0, accepted) / STRIX_FC_WASTE_RATIO);
    }
    EXPECT_GT(wasted, STRIX_FC_FIRST_BYTES);
}

}  // namespace
}  // namespace unit
