// SPDX-License-Identifier: GPL-2.0
// A session pauses while no cable works, and ends at its limit or when the peer has lost it.
#include "kernel/device.h"
#include "kernel/memory.h"
#include "kernel/net.h"
#include "tests/fixture.h"

namespace sim {
namespace {

constexpr size_t kSize = 4 << 20;
constexpr Nanos kLimit = 60 * kSecond;

struct Outage : testing::TestWithParam<const char*>, Hosts {
    Outage() : Hosts({.cables = 1, .zero_copy = GetParam(), .time_limit = 3600 * kSecond}) {
        fill_pattern(near.bytes, 1);
    }

    // Returns once part of it has been sent.
    void begin_write() {
        const uint64_t before = world.counts(0).bytes;
        std::memset(far.bytes.data(), 0, kSize);
        connection.from.qp.post(Request(IBV_WR_RDMA_WRITE, {near.sge()}).at(far));
        ASSERT_TRUE(
            wait_until([&] { return world.counts(0).bytes >= before + kSize / 8; }, kSecond));
    }
    void pause() {
        begin_write();
        world.unplug(0);
        EXPECT_EQ(a.event(kSecond), IBV_EVENT_PORT_ERR);
        EXPECT_EQ(b.event(kSecond), IBV_EVENT_PORT_ERR);
    }
    void expect_resumption() {
        EXPECT_EQ(connection.from.sends.next().status, IBV_WC_SUCCESS);
        EXPECT_TRUE(has_pattern(far.bytes, 1));
        EXPECT_EQ(a.event(kSecond), IBV_EVENT_PORT_ACTIVE);
        EXPECT_EQ(read_counter(a.host, "sessions"), 1U);
        EXPECT_EQ(time_left(), 0U);
    }
    void expect_failure_within(Nanos time) const {
        const std::optional<ibv_wc> wc = connection.from.sends.wait(time);
        EXPECT_TRUE(wc && wc->status == IBV_WC_RETRY_EXC_ERR);
        EXPECT_EQ(time_left(), 0U);
    }
    Nanos time_left() const {
        return std::stoull(read_attribute(a.host, "strix_nhi.0/pause_ms_left")) * kMilli;
    }

    Buffer near{a, kSize};
    Buffer far{b, kSize};
    const Connection connection{a, b, {.timeout = 10, .retry_cnt = 0}};
};

INSTANTIATE_TEST_SUITE_P(, Outage, testing::Values("off", "send", "direct"),
                         [](const auto& info) { return std::string(info.param); });

TEST_P(Outage, ACableMayComeBackOnOtherPortsJustBeforeTheLimit) {
    pause();
    const size_t memory = memory_use(a.host).total;
    sleep_for(kLimit - 2 * kSecond);
    EXPECT_EQ(port_state(a), IBV_PORT_DOWN);
    EXPECT_EQ(time_left() / kSecond, 1U);
    EXPECT_LE(memory_use(a.host).total, memory);
    world.plug(1);
    expect_resumption();
}

TEST_P(Outage, SilenceIsWaitedOutWithOrWithoutHellos) {
    for (const double lose_messages : {0.0, 1.0}) {
        begin_write();
        world.set_faults({.lose = 1, .lose_messages = lose_messages});
        EXPECT_EQ(a.event(3 * kSecond), IBV_EVENT_PORT_ERR);
        sleep_for(kLimit - 10 * kSecond);
        world.set_faults({});
        expect_resumption();
    }
}

TEST_P(Outage, UnreliableMessagesWaitToo) {
    const Connection connected(a, b, {.type = IBV_QPT_UC});
    const Connection datagrams(a, b, {.type = IBV_QPT_UD});
    pause();
    connected.to.qp.receive({});
    datagrams.to.qp.receive({far.sge(0, 0), far.sge(0, kGrhSize)});
    connected.from.qp.post({IBV_WR_SEND, {}});
    datagrams.from.qp.post(Request(IBV_WR_SEND, {}).to(datagrams.ah, datagrams.to.qp.qp->qp_num));
    sleep_for(10 * kSecond);
    world.plug(0);
    EXPECT_EQ(connected.to.receives.next().status, IBV_WC_SUCCESS);
    EXPECT_EQ(datagrams.to.receives.next().status, IBV_WC_SUCCESS);
}

TEST_P(Outage, RequestsFailWithinASecondOfTheLimit) {
    pause();
    sleep_for(kLimit - kSecond / 2);
    EXPECT_FALSE(connection.from.sends.poll());
    expect_failure_within(kSecond);
    EXPECT_EQ(b.event(kSecond), IBV_EVENT_QP_FATAL);
    world.plug(0);
    world.wait_for_lanes();
    EXPECT_TRUE(carries(a, b));
}

TEST_P(Outage, ALowerLimitAppliesToAPauseUnderWay) {
    pause();
    EXPECT_EQ(write_attribute(a.host, "strix_rdma/outage", "3601"), EINVAL);
    EXPECT_EQ(write_attribute(a.host, "strix_rdma/outage", "0"), 0);
    expect_failure_within(kSecond);
}

TEST_P(Outage, APeerThatComesBackWithoutTheSessionEndsIt) {
    pause();
    world.unload(1);
    world.load(1);
    world.plug(0);
    expect_failure_within(kSecond);
}

TEST_P(Outage, APeerThatLeavesOnPurposeIsNotWaitedFor) {
    begin_write();
    world.faults(0, 0).lose = 1;
    world.unload(1);
    expect_failure_within(kSecond);
}

TEST_P(Outage, APeerThatSetsItsInterfaceDownIsNotWaitedFor) {
    begin_write();
    world.faults(0, 0).lose = 1;
    set_interface_up(b.host, false);
    expect_failure_within(kSecond);
}

TEST_P(Outage, MemoryAndProcessesCanGoDuringAPause) {
    const Process c(a.host);
    const Process d(b.host);
    const Connection other(c, d);
    const Buffer source(c, kSize);
    const Buffer target(d, kSize);
    other.from.qp.post(Request(IBV_WR_RDMA_WRITE, {source.sge()}).at(target));
    pause();
    const Nanos start = now();
    kill_process(c.context);
    kill_process(d.context);
    near.release();
    far.release();
    EXPECT_LT(now() - start, 3 * kSecond);
    world.plug(0);
    EXPECT_NE(connection.from.sends.next().status, IBV_WC_SUCCESS);
    EXPECT_TRUE(carries(a, b));
    EXPECT_EQ(read_counter(a.host, "sessions"), 1U);
}

// The simulator fails any frame that meets a stopped ring.
TEST_P(Outage, APeerWhoseGoodbyeIsLostKeepsItsRingsWhileFramesMayCome) {
    world.faults(1, 0).lose_messages = 1;
    const Nanos start = now();
    const Thread sender(a.host, [&] {
        sleep_for(2 * kSecond);
        connection.from.qp.post({IBV_WR_RDMA_WRITE, {}});
        sleep_for(kSecond);
    });
    world.unload(1);
    EXPECT_TRUE(sender.done());
    EXPECT_LT(now() - start, 7 * kSecond);
}

TEST_P(Outage, TheModuleUnloadsDuringAPause) {
    pause();
    const Nanos start = now();
    world.unload(0);
    EXPECT_LT(now() - start, kSecond);
}

}  // namespace
}  // namespace sim
