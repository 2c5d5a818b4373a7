// SPDX-License-Identifier: GPL-2.0
// A sender waits for a busy receiver, without filling the cable meanwhile. The first process sends.
#include <deque>
#include <thread>

#include "guest/verbs/fixture.h"

namespace guest {
namespace {

// With or without an SRQ.
class Flow : public Pair, public testing::WithParamInterface<bool> {
  protected:
    Qp connected_with(uint8_t rnr_timer) {
        return connected({.srq = GetParam() ? srq.get() : nullptr, .rnr_timer = rnr_timer});
    }
    uint64_t payload_sent() const {
        return device.counter("rdma_tx_bytes") + device.counter("loopback_bytes");
    }
    // The receiver waits before each receive that it posts. Returns the payload sent meanwhile.
    uint64_t send_all(const Qp& qp, uint64_t count, size_t length,
                      const std::function<void(uint64_t)>& wait) {
        const uint64_t before = payload_sent();
        channel.barrier();
        for (uint64_t i = 0; i < count; ++i) {
            if (is_first()) {
                fill(out.at(i * length), length, i);
                qp.post({.sges = {out.sge(i * length, length)}, .id = i});
                continue;
            }
            wait(i);
            qp.receive({in.sge(0, length)});
            received.good();
            EXPECT_TRUE(matches(in.at(), length, i));
        }
        for (uint64_t i = 0; is_first() && i < count; ++i) {
            EXPECT_EQ(sent.good().wr_id, i);
        }
        channel.barrier();
        return payload_sent() - before;
    }

    Owned<ibv_srq> srq = make_srq(device, 8);
};

TEST_P(Flow, LargeMessagesAreSentOnceHoweverLongTheyWait) {
    const Qp qp = connected_with(1);
    const uint64_t refusals = device.counter("rnr_sent");
    const uint64_t bytes = send_all(
        qp, 4, 256 * kKiB, [](uint64_t i) { std::this_thread::sleep_for(i == 0 ? 1s : 0s); });
    EXPECT_TRUE(!is_first() || bytes == kMiB) << bytes;
    EXPECT_LT(device.counter("rnr_sent") - refusals, 10U);
}

TEST_P(Flow, AReceiverThatKeepsFallingBehindWastesLittle) {
    constexpr size_t kLength = 16 * kKiB;
    const Qp qp = connected_with(1);
    const uint64_t bytes =
        send_all(qp, kSize / kLength, kLength, [](uint64_t) { std::this_thread::sleep_for(3ms); });
    EXPECT_LE(bytes, kSize + kSize / 50 + 64 * kKiB);
}

// A sender that waited for its timer would need 655 ms for each message.
TEST_P(Flow, PostingAReceiveEndsTheWait) {
    constexpr uint64_t kCount = 16;
    const Qp qp = connected_with(0);
    const uint64_t refusals = device.counter("rnr_sent");
    const auto start = std::chrono::steady_clock::now();
    send_all(qp, kCount, 100, [&](uint64_t i) {
        EXPECT_TRUE(await([&] { return device.counter("rnr_sent") > refusals + i; }));
    });
    EXPECT_LT(std::chrono::steady_clock::now() - start, kCount * 600ms);
}

INSTANTIATE_TEST_SUITE_P(Receives, Flow, testing::Bool());

using SharedFlow = Pair;

TEST_F(SharedFlow, SendersThatDiedWhileWaitingTakeNoReceive) {
    const auto srq = make_srq(device, 8);
    std::deque<Qp> qps;
    for (int i = 0; i < 4; ++i) {
        qps.push_back(connected({.srq = srq.get()}));
        const uint64_t refusals = device.counter("rnr_received");
        if (is_first()) {
            qps.back().post({.sges = {out.sge(0, kMiB)}});
            ASSERT_TRUE(await([&] { return device.counter("rnr_received") > refusals; }));
        }
    }
    while (is_first() && qps.size() > 1) {
        qps.pop_front();
    }
    channel.barrier();
    if (is_first()) {
        sent.good();
    } else {
        qps.back().receive({in.sge(0, kMiB)});
        EXPECT_EQ(received.good().qp_num, qps.back().qp->qp_num);
    }
    channel.barrier();
}

}  // namespace
}  // namespace guest
