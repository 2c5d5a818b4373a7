// SPDX-License-Identifier: GPL-2.0
// Busy receivers, users who share a device, and the least access for the controller.
#include "kernel/device.h"
#include "kernel/dma.h"
#include "kernel/memory.h"
#include "tests/fixture.h"

namespace sim {
namespace {

// Connected QPs that share one CQ at each end.
struct Crowd {
    Crowd(const Process& from, const Process& to, size_t count, ibv_srq* srq = nullptr)
        : near(from, 4096), far(to, 4096) {
        for (size_t i = 0; i < count; ++i) {
            const Qp& sender =
                senders.emplace_back(from, near, near, QpOptions{.cap = {2, 1, 1, 1, 0}});
            const Qp& receiver =
                receivers.emplace_back(to, far, far, QpOptions{.cap = {1, 1, 1, 1, 0}, .srq = srq});
            sender.connect(receiver);
            receiver.connect(sender);
        }
    }

    const Cq near;
    const Cq far;
    std::deque<Qp> senders;
    std::deque<Qp> receivers;
};

using Sharing = VerbsTest;

TEST_F(Sharing, ABusyReceiverCostsTheCableLittleAndIsServedPromptly) {
    const Connection connection(a, b, {.min_rnr_timer = 1});
    const Buffer near(a, 256 << 10);
    const Buffer far(b, 256 << 10);
    for (int i = 0; i < 4; ++i) {
        connection.from.qp.post({IBV_WR_SEND, {near.sge()}});
    }
    EXPECT_FALSE(connection.from.sends.wait(5 * kSecond));
    for (int i = 0; i < 4; ++i) {
        connection.to.qp.receive({far.sge()});
        const std::optional<ibv_wc> wc = connection.to.receives.wait(5 * kMilli);
        EXPECT_TRUE(wc && wc->status == IBV_WC_SUCCESS);
    }
    EXPECT_LT(world.counts(0).bytes, 4U << 20);
}

TEST_F(Sharing, ThousandsOfQpsWaitForOneEmptySrqAndNoneFails) {
    constexpr size_t kQps = 1500;
    ibv_srq_init_attr init{nullptr, {kQps, 1, 0}};
    ibv_srq* srq = ibv_create_srq(b.pd, &init);
    {
        const Crowd crowd(a, b, kQps, srq);
        for (const Qp& qp : crowd.senders) {
            qp.post({IBV_WR_SEND, {}});
        }
        EXPECT_TRUE(carries(Process(a.host, 1001), Process(b.host, 1001)));
        EXPECT_FALSE(crowd.near.wait(2 * kSecond));
        for (const Qp& qp : crowd.receivers) {
            qp.receive({});
        }
        for (size_t i = 0; i < kQps; ++i) {
            ASSERT_EQ(crowd.near.next().status, IBV_WC_SUCCESS);
        }
    }
    ibv_destroy_srq(srq);
}

// Taking turns by QP would give the other user one part in 65 of the time.
TEST_F(Sharing, OneUsersManyQpsLeaveAnotherItsShare) {
    constexpr size_t kSize = 1 << 20;
    const Process other(a.host, 1001);
    for (const Process* target : {&a, &b}) {
        const Buffer source(a, kSize);
        const Buffer sink(*target, kSize);
        const Crowd crowd(a, *target, 64);
        const Connection single(other, b);
        const Buffer near(other, kSize);
        const Buffer far(b, kSize);
        Thread poster(a.host, [&] {
            for (const Qp& qp : crowd.senders) {
                qp.post(Request(IBV_WR_RDMA_WRITE, {source.sge()}).at(sink));
            }
        });
        sleep_for(500 * kMicro);
        const Nanos start = now();
        single.from.qp.post(Request(IBV_WR_RDMA_WRITE, {near.sge()}).at(far));
        EXPECT_EQ(single.from.sends.next().status, IBV_WC_SUCCESS);
        const Nanos alone = now() - start;
        for (size_t i = 0; i < crowd.senders.size(); ++i) {
            EXPECT_EQ(crowd.near.next().status, IBV_WC_SUCCESS);
        }
        EXPECT_LT(2 * alone, now() - start);
    }
}

TEST_F(Sharing, AUserAtItsLimitLeavesObjectsForTheNext) {
    ibv_device_attr device{};
    ibv_query_device(a.context, &device);
    ibv_srq_init_attr init{nullptr, {1, 1, 0}};
    std::vector<ibv_srq*> held;
    while (ibv_srq* srq = ibv_create_srq(a.pd, &init)) {
        held.push_back(srq);
    }
    EXPECT_EQ(errno, ENOMEM);
    EXPECT_EQ(static_cast<int>(held.size()), device.max_srq);
    EXPECT_EQ(ibv_create_srq(Process(a.host).pd, &init), nullptr);
    const Process other(a.host, 1001);
    held.push_back(ibv_create_srq(other.pd, &init));
    ASSERT_NE(held.back(), nullptr);
    for (ibv_srq* srq : held) {
        ibv_destroy_srq(srq);
    }
}

TEST_F(Sharing, SmallMrsOnOneDmaBufCostByTheirOwnSize) {
    constexpr size_t kMrs = 100;
    const Buffer memory(a, 8 << 20);
    const int fd = export_dma_buf(a.host, memory.bytes, true);
    std::vector<ibv_mr*> mrs{ibv_reg_dmabuf_mr(a.pd, 0, 16384, 0, fd, kAllAccess)};
    const MemoryUse before = memory_use(a.host);
    while (mrs.size() <= kMrs) {
        mrs.push_back(ibv_reg_dmabuf_mr(a.pd, mrs.size() * 16384, 16384, 0, fd, kAllAccess));
    }
    EXPECT_LT(memory_use(a.host).total - before.total, kMrs * 1024);
    EXPECT_EQ(memory_use(a.host).unaccounted, before.unaccounted);
    for (ibv_mr* mr : mrs) {
        EXPECT_EQ(ibv_dereg_mr(mr), 0);
    }
}

TEST_F(Sharing, ADestroyedQueuesMemoryReturnsAtOnce) {
    const size_t before = memory_use(a.host).total;
    EXPECT_GT((Cq(a, 32768), memory_use(a.host).total), before + (2 << 20));
    EXPECT_EQ(memory_use(a.host).total, before);
}

TEST_F(Sharing, ADestroyedQpsCompletionsGiveTheirRoomBack) {
    const Cq shared(a, 8);
    const Qp kept(a, shared, shared);
    kept.connect(kept, IBV_QPS_INIT);
    kept.receive({}, 7);
    kept.move_to(IBV_QPS_ERR);
    for (int round = 0; round < 5; ++round) {
        const Qp passing(a, shared, shared);
        passing.connect(passing, IBV_QPS_INIT);
        for (int i = 0; i < 6; ++i) {
            passing.receive({});
        }
        passing.move_to(IBV_QPS_ERR);
    }
    EXPECT_EQ(a.event(), std::nullopt);
    EXPECT_EQ(shared.next().wr_id, 7U);
    EXPECT_FALSE(shared.poll());
}

TEST_F(Sharing, TheControllerGetsOnlyTheAccessThatTheModeNeeds) {
    struct Row {
        const char* mode;
        bool reads, writes;
    };
    const Buffer buffer(a, 1 << 20);
    for (const Row row : {Row{"send", true, false},
                          {"direct", true, true},
                          {"send", true, false},
                          {"off", false, false}}) {
        EXPECT_EQ(write_attribute(a.host, "strix_rdma/zero_copy", row.mode), 0);
        EXPECT_EQ(dma_reaches(a.host, buffer.bytes.data(), false), row.reads) << row.mode;
        EXPECT_EQ(dma_reaches(a.host, buffer.bytes.data(), true), row.writes) << row.mode;
    }
}

}  // namespace
}  // namespace sim
