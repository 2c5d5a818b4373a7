// SPDX-License-Identifier: GPL-2.0
// Ordering, completions and errors with messages of many frames, on every path that bytes can take.
#include "tests/fixture.h"

namespace sim {
namespace {

constexpr size_t kMiB = 1 << 20;
constexpr size_t kSize = 2 * kMiB;

struct Path {
    const char* name;
    const char* zero_copy;
    bool loopback = false;
    double loss = 0;
};

struct EveryPath : testing::TestWithParam<Path>, Hosts {
    EveryPath() : Hosts({.zero_copy = GetParam().zero_copy}, GetParam().loopback) {
        world.set_faults({.lose = GetParam().loss});
        fill_pattern(near.bytes, 1);
    }

    Request write(size_t size) const {
        return Request(IBV_WR_RDMA_WRITE, {near.sge(0, size)}).at(far);
    }
    Request read(size_t size) const {
        return Request(IBV_WR_RDMA_READ, {near.sge(0, size)}).at(far);
    }

    // The request before the bad one succeeds, the one after it is flushed, and nothing is stored.
    void expect_refusal(const Connection& connection, const Request& request, ibv_wc_status status,
                        std::optional<ibv_event_type> event = {}) const {
        const Endpoint& from = connection.from;
        from.qp.post({IBV_WR_RDMA_WRITE, {}});
        from.qp.post(request);
        from.qp.post(write(8));
        EXPECT_EQ(from.sends.next().status, IBV_WC_SUCCESS);
        EXPECT_EQ(from.sends.next().status, status);
        EXPECT_EQ(from.sends.next().status, IBV_WC_WR_FLUSH_ERR);
        EXPECT_EQ(from.qp.state(), IBV_QPS_ERR);
        if (event) {
            EXPECT_EQ(b.event(kSecond), event);
            EXPECT_EQ(connection.to.qp.state(), IBV_QPS_ERR);
        }
        EXPECT_TRUE(is_zero(far.bytes));
    }
    void expect_no_access(const Request& request) const {
        expect_refusal(Connection(a, b), request, IBV_WC_REM_ACCESS_ERR, IBV_EVENT_QP_ACCESS_ERR);
    }

    Buffer near{a, kSize};
    Buffer far{b, kSize};
};

INSTANTIATE_TEST_SUITE_P(, EveryPath,
                         testing::Values(Path{"Copied", "off"}, Path{"ZeroCopy", "send"},
                                         Path{"Direct", "direct"}, Path{"Loopback", "send", true},
                                         Path{"Lossy", "send", false, 0.01}),
                         [](const auto& info) { return std::string(info.param.name); });

bool succeeds(const Cq& cq) {
    return cq.next().status == IBV_WC_SUCCESS;
}

// Both are in the queue before either can start.
void post_together(const Qp& qp, const Request& first, const Request& second) {
    EXPECT_EQ(qp.move_to(IBV_QPS_SQD), 0);
    qp.post(first);
    qp.post(second);
    EXPECT_EQ(qp.move_to(IBV_QPS_RTS), 0);
}

// Keeps the QP busy for longer than the caller takes to disturb it.
void post_many(const Qp& qp, const Request& request) {
    EXPECT_EQ(qp.move_to(IBV_QPS_SQD), 0);
    for (uint32_t i = 0; i < qp.options.cap.max_send_wr; ++i) {
        qp.post(request);
    }
    EXPECT_EQ(qp.move_to(IBV_QPS_RTS), 0);
    sleep_for(100 * kMicro);
}

ibv_wc_status first_error(const Cq& cq) {
    ibv_wc_status status = IBV_WC_SUCCESS;
    while (status == IBV_WC_SUCCESS) {
        status = cq.next().status;
    }
    return status;
}

TEST_P(EveryPath, GathersAndScattersAcrossRegions) {
    const Connection connection(a, b);
    const Buffer small(a, 100);
    const Buffer other(a, kMiB);
    std::vector<uint8_t> whole(100 + 70000 + 90001);
    fill_pattern(whole, 2);
    std::memcpy(small.bytes.data(), whole.data(), 100);
    std::memcpy(&near.bytes[5], &whole[100], 70000);
    std::memcpy(&other.bytes[4096], &whole[70100], 90001);
    connection.to.qp.receive(
        {far.sge(kMiB, 7), far.sge(0, 0), far.sge(3, 100000), far.sge(200000, 100000)});
    connection.from.qp.post(
        {IBV_WR_SEND, {small.sge(), near.sge(5, 70000), near.sge(0, 0), other.sge(4096, 90001)}});
    EXPECT_TRUE(succeeds(connection.from.sends));
    ASSERT_EQ(connection.to.receives.next().byte_len, whole.size());
    std::memcpy(whole.data(), &far.bytes[kMiB], 7);
    std::memcpy(&whole[7], &far.bytes[3], 100000);
    std::memcpy(&whole[100007], &far.bytes[200000], whole.size() - 100007);
    EXPECT_TRUE(has_pattern(whole, 2));
}

TEST_P(EveryPath, FollowsTwoScatterListsWithLargePieces) {
    const Connection connection(a, b);
    connection.to.qp.receive({far.sge(0, 200000), far.sge(200000, 10), far.sge(200010, 800000)});
    connection.from.qp.post(
        {IBV_WR_SEND, {near.sge(0, 50), near.sge(50, 499950), near.sge(500000, 400000)}});
    EXPECT_TRUE(succeeds(connection.from.sends));
    EXPECT_EQ(connection.to.receives.next().byte_len, 900000U);
    EXPECT_TRUE(has_pattern(far.bytes.first(900000), 1));
}

TEST_P(EveryPath, InlineDataIsSentAgainAsItWasPosted) {
    const Connection connection(a, b);
    connection.from.qp.post(
        Request(IBV_WR_SEND, {{near.address(), 200, 0}, {near.address(200), 56, 0}})
            .with(IBV_SEND_INLINE));
    fill_pattern(near.bytes.first(256), 2);
    sleep_for(kMilli);
    connection.to.qp.receive({far.sge(0, 256)});
    EXPECT_TRUE(succeeds(connection.from.sends));
    EXPECT_EQ(connection.to.receives.next().byte_len, 256U);
    EXPECT_TRUE(has_pattern(far.bytes.first(256), 1));
}

TEST_P(EveryPath, UnsignalledRequestsFreeTheirSlots) {
    constexpr uint64_t kCount = 1000;
    const Connection connection(a, b);
    for (uint64_t id = 1; id <= kCount; ++id) {
        Request request(IBV_WR_RDMA_WRITE, {near.sge((id - 1) * 8, 8)}, id);
        request.at(far, (id - 1) * 8).wr.send_flags = id % 50 == 0 ? IBV_SEND_SIGNALED : 0;
        ASSERT_EQ(connection.from.qp.post(request), 0);
        ASSERT_TRUE(id % 50 != 0 || connection.from.sends.next().wr_id == id);
    }
    EXPECT_FALSE(connection.from.sends.poll());
    EXPECT_TRUE(has_pattern(far.bytes.first(kCount * 8), 1));
}

TEST_P(EveryPath, EmptyWritesAndReadsNeedNoKey) {
    const Connection connection(a, b);
    connection.from.qp.post(Request(IBV_WR_RDMA_WRITE, {}).with(IBV_SEND_INLINE));
    connection.from.qp.post({IBV_WR_RDMA_READ, {}});
    for (const ibv_wc_opcode opcode : {IBV_WC_RDMA_WRITE, IBV_WC_RDMA_READ}) {
        const ibv_wc wc = connection.from.sends.next();
        EXPECT_EQ(wc.status, IBV_WC_SUCCESS);
        EXPECT_EQ(wc.opcode, opcode);
    }
}

TEST_P(EveryPath, AFencedWriteSendsWhatAnUnsignalledReadBrought) {
    const Connection connection(a, b);
    fill_pattern(far.bytes.first(kMiB), 2);
    Request unsignalled = read(kMiB);
    unsignalled.wr.send_flags = 0;
    post_together(connection.from.qp, unsignalled, write(kMiB).at(far, kMiB).with(IBV_SEND_FENCE));
    EXPECT_TRUE(succeeds(connection.from.sends));
    EXPECT_TRUE(has_pattern(far.bytes.subspan(kMiB), 2));
}

TEST_P(EveryPath, AReadNeverSeesALaterWriteOrAtomic) {
    const Connection connection(a, b);
    connection.to.qp.receive({});
    for (const ibv_wr_opcode opcode :
         {IBV_WR_RDMA_WRITE, IBV_WR_RDMA_WRITE_WITH_IMM, IBV_WR_ATOMIC_FETCH_AND_ADD}) {
        fill_pattern(far.bytes.first(kMiB), 10 + opcode);
        Request later(opcode, {near.sge(kMiB, 8)});
        later.at(far, kMiB - 8);
        if (opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
            later.operands(1);
        }
        post_together(connection.from.qp, read(kMiB), later);
        EXPECT_TRUE(succeeds(connection.from.sends));
        EXPECT_TRUE(succeeds(connection.from.sends));
        EXPECT_TRUE(has_pattern(near.bytes.first(kMiB), 10 + opcode)) << opcode;
        EXPECT_FALSE(has_pattern(far.bytes.first(kMiB), 10 + opcode)) << opcode;
    }
}

TEST_P(EveryPath, AReceiveMayReachPastItsRegionIfTheMessageDoesNot) {
    constexpr size_t kLength = 100000;
    const Connection connection(a, b);
    connection.to.qp.receive({far.sge(kSize - kLength, 2 * kLength)});
    connection.from.qp.post({IBV_WR_SEND, {near.sge(0, kLength)}});
    EXPECT_TRUE(succeeds(connection.from.sends));
    EXPECT_EQ(connection.to.receives.next().byte_len, kLength);
    EXPECT_TRUE(has_pattern(far.bytes.last(kLength), 1));
}

TEST_P(EveryPath, UcDropsALongMessageThatFindsNoReceiveAndCarriesOn) {
    const Connection connection(a, b, {.type = IBV_QPT_UC});
    connection.from.qp.post({IBV_WR_SEND, {near.sge(8, 200000)}});
    EXPECT_TRUE(succeeds(connection.from.sends));
    ASSERT_TRUE(wait_until([&] { return read_counter(b.host, "dropped_messages") > 0; }, kSecond));
    connection.to.qp.receive({far.sge()});
    connection.from.qp.post({IBV_WR_SEND, {near.sge(0, 100001)}});
    EXPECT_TRUE(succeeds(connection.from.sends));
    EXPECT_EQ(connection.to.receives.next().byte_len, 100001U);
    EXPECT_TRUE(has_pattern(far.bytes.first(100001), 1));
}

TEST_P(EveryPath, ADatagramOfOneByteOverTheMtuStopsSendingUntilTheQpIsMovedOn) {
    const Connection connection(a, b, {.type = IBV_QPT_UD});
    const auto send = [&](size_t size) {
        connection.from.qp.post(Request(IBV_WR_SEND, {near.sge(0, size)})
                                    .to(connection.ah, connection.to.qp.qp->qp_num));
        return connection.from.sends.next().status;
    };
    connection.to.qp.receive({far.sge()});
    EXPECT_EQ(send(4097), IBV_WC_LOC_LEN_ERR);
    EXPECT_EQ(connection.from.qp.state(), IBV_QPS_SQE);
    EXPECT_EQ(send(1), IBV_WC_WR_FLUSH_ERR);
    ASSERT_EQ(connection.from.qp.move_to(IBV_QPS_RTS), 0);
    EXPECT_EQ(send(2), IBV_WC_SUCCESS);
    EXPECT_EQ(connection.to.receives.next().byte_len, kGrhSize + 2);
}

TEST_P(EveryPath, AWrongLocalKeyOrRangeInALaterSgeSendsNothing) {
    const uint32_t key = near.mr->lkey;
    for (const ibv_sge& bad : {ibv_sge{near.address(), 8, key ^ 1},
                               {near.address(kSize - 8), 9, key},
                               {UINT64_MAX - 3, 8, key}}) {
        expect_refusal(Connection(a, b),
                       Request(IBV_WR_RDMA_WRITE, {near.sge(0, kMiB), bad}).at(far),
                       IBV_WC_LOC_PROT_ERR);
    }
}

TEST_P(EveryPath, AWrongRemoteKeyOrRangeWritesNothing) {
    const uint32_t key = far.mr->rkey;
    expect_no_access(write(kMiB).at(far.address(), key ^ 1));
    expect_no_access(write(kMiB).at(far, kMiB + 1));
    expect_no_access(write(kMiB).at(far.address() - 1, key));
    expect_no_access(write(kMiB).at(UINT64_MAX - 3, key));
}

TEST_P(EveryPath, AKeyWithEveryOtherRightGrantsNothing) {
    for (const auto& [opcode, right] : {std::pair{IBV_WR_RDMA_WRITE, IBV_ACCESS_REMOTE_WRITE},
                                        {IBV_WR_RDMA_READ, IBV_ACCESS_REMOTE_READ},
                                        {IBV_WR_ATOMIC_FETCH_AND_ADD, IBV_ACCESS_REMOTE_ATOMIC}}) {
        const Buffer limited(b, 4096, kAllAccess & ~right);
        Request request(opcode, {near.sge(0, 8)});
        expect_no_access(request.operands(1).at(limited));
        EXPECT_TRUE(is_zero(limited.bytes));
    }
}

TEST_P(EveryPath, AKeyOfAnotherDomainOrOfADeregisteredRegionGrantsNothing) {
    const Process stranger(b.host);
    const Buffer foreign(stranger, 4096);
    expect_no_access(write(64).at(foreign));
    EXPECT_TRUE(is_zero(foreign.bytes));

    ibv_mr* mr = ibv_reg_mr_iova2(b.pd, far.bytes.data(), 4096, far.address(), kAllAccess);
    const uint32_t stale = mr->rkey;
    ASSERT_EQ(ibv_dereg_mr(mr), 0);
    expect_no_access(write(64).at(far.address(), stale));
}

TEST_P(EveryPath, ALongSendThatItsReceiveCannotTakeFailsAtBothEnds) {
    struct Row {
        ibv_sge receive;
        ibv_wc_status at_sender, at_receiver;
    };
    for (const Row& row :
         {Row{far.sge(0, kMiB - 1), IBV_WC_REM_INV_REQ_ERR, IBV_WC_LOC_LEN_ERR},
          {{far.address(), kMiB, far.mr->lkey ^ 1}, IBV_WC_REM_OP_ERR, IBV_WC_LOC_PROT_ERR},
          {far.sge(kMiB + 1, kSize), IBV_WC_REM_OP_ERR, IBV_WC_LOC_PROT_ERR}}) {
        const Connection connection(a, b);
        connection.from.qp.receive({near.sge()});
        connection.to.qp.receive({row.receive});
        expect_refusal(connection, {IBV_WR_SEND, {near.sge(0, kMiB)}}, row.at_sender);
        EXPECT_EQ(connection.from.receives.next().status, IBV_WC_WR_FLUSH_ERR);
        EXPECT_EQ(connection.to.receives.next().status, row.at_receiver);
    }
}

TEST_P(EveryPath, RnrRetriesRunOutForEmptyAndLongMessages) {
    for (const size_t size : {size_t{0}, kMiB}) {
        expect_refusal(Connection(a, b, {.rnr_retry = 2}), {IBV_WR_SEND, {near.sge(0, size)}},
                       IBV_WC_RNR_RETRY_EXC_ERR);
    }
}

TEST_P(EveryPath, AReadBeforeARequestThatFailsStillSucceeds) {
    for (const auto& [request, status] :
         {std::pair{write(64).at(far.address(), 0), IBV_WC_REM_ACCESS_ERR},
          {Request(IBV_WR_SEND, {}), IBV_WC_RNR_RETRY_EXC_ERR}}) {
        const Connection connection(a, b, {.rnr_retry = 0});
        fill_pattern(far.bytes, status);
        post_together(connection.from.qp, read(kSize), request);
        EXPECT_TRUE(succeeds(connection.from.sends));
        EXPECT_TRUE(has_pattern(near.bytes, status));
        EXPECT_EQ(connection.from.sends.next().status, status);
    }
}

TEST_P(EveryPath, SendsWaitForLateReceivesAndStayInOrder) {
    constexpr size_t kLength = 100000;
    const Connection connection(a, b);
    for (uint64_t id = 0; id < 4; ++id) {
        fill_pattern(near.bytes.subspan(id * kLength, kLength), id);
        connection.from.qp.post({IBV_WR_SEND, {near.sge(id * kLength, kLength)}, id});
    }
    EXPECT_TRUE(carries(a, b, 8));
    for (uint64_t id = 0; id < 4; ++id) {
        sleep_for(30 * kMilli);
        connection.to.qp.receive({far.sge(0, kLength)});
        EXPECT_TRUE(succeeds(connection.to.receives));
        EXPECT_TRUE(has_pattern(far.bytes.first(kLength), id));
    }
    for (uint64_t id = 0; id < 4; ++id) {
        const ibv_wc wc = connection.from.sends.next();
        EXPECT_EQ(wc.status, IBV_WC_SUCCESS);
        EXPECT_EQ(wc.wr_id, id);
    }
    EXPECT_GT(read_counter(a.host, "rnr_received"), 0U);
}

TEST_P(EveryPath, ASendWaitsForAQpThatConnectsLate) {
    const Endpoint from(a, {});
    const Endpoint to(b, {});
    from.qp.connect(to.qp);
    to.qp.connect(from.qp, IBV_QPS_INIT);
    to.qp.receive({far.sge(0, 64)});
    from.qp.post({IBV_WR_SEND, {near.sge(0, 64)}});
    sleep_for(10 * kMilli);
    to.qp.connect(from.qp);
    EXPECT_TRUE(succeeds(from.sends));
    EXPECT_TRUE(succeeds(to.receives));
    EXPECT_TRUE(has_pattern(far.bytes.first(64), 1));
}

TEST_P(EveryPath, RetriesRunOutIfTheOtherQpGoesBeforeAWriteOrInMidRead) {
    for (const bool in_mid_read : {false, true}) {
        const Endpoint from(a, {.timeout = 10, .retry_cnt = 3});
        {
            const Endpoint to(b, {});
            from.qp.connect(to.qp);
            to.qp.connect(from.qp);
            if (in_mid_read) {
                post_many(from.qp, read(kSize));
            }
        }
        if (!in_mid_read) {
            from.qp.post(write(64));
        }
        EXPECT_EQ(first_error(from.sends), IBV_WC_RETRY_EXC_ERR) << in_mid_read;
    }
}

TEST_P(EveryPath, DeregisteringTheSourceInMidTransferIsALocalError) {
    const Connection connection(a, b);
    post_many(connection.from.qp, write(kSize));
    near.release();
    EXPECT_EQ(first_error(connection.from.sends), IBV_WC_LOC_PROT_ERR);
}

using OneQp = VerbsTest;

TEST_F(OneQp, ConnectsToItself) {
    const Endpoint end(a, {});
    const Buffer source(a, kMiB);
    const Buffer target(a, kMiB, kAllAccess, 9);
    end.qp.connect(end.qp);
    fill_pattern(source.bytes, 1);
    end.qp.post(Request(IBV_WR_RDMA_READ, {target.sge()}).at(source));
    EXPECT_TRUE(succeeds(end.sends));
    EXPECT_TRUE(has_pattern(target.bytes, 1));
}

// One CQ takes both ends' completions, and so shows their order.
TEST_F(OneQp, AWriteBesideAReadDoesNotWaitForIt) {
    constexpr size_t kLong = 16 * kMiB;
    const Buffer large(a, kLong + 8);
    const Buffer copy(a, kLong);
    const Buffer word(a, 8);
    const Cq cq(a);
    const Qp qp(a, cq, cq);
    qp.connect(qp);
    qp.receive({});
    post_together(qp, Request(IBV_WR_RDMA_READ, {copy.sge()}).at(large),
                  Request(IBV_WR_RDMA_WRITE_WITH_IMM, {word.sge()}).at(large, kLong));
    for (const ibv_wc_opcode opcode :
         {IBV_WC_RECV_RDMA_WITH_IMM, IBV_WC_RDMA_READ, IBV_WC_RDMA_WRITE}) {
        const ibv_wc wc = cq.next();
        EXPECT_EQ(wc.status, IBV_WC_SUCCESS);
        EXPECT_EQ(wc.opcode, opcode);
    }
}

TEST_F(OneQp, FlushesEverythingInOrderEvenIfUnsignalledOrPostedLater) {
    constexpr uint32_t kNoSuchQp = 5;
    const Endpoint end(a, {.timeout = 20});
    end.qp.connect(a, kNoSuchQp);
    for (uint64_t id = 0; id < 4; ++id) {
        ASSERT_TRUE(id != 2 || end.qp.move_to(IBV_QPS_ERR) == 0);
        Request request(IBV_WR_SEND, {}, id);
        request.wr.send_flags = 0;
        end.qp.post(request);
        end.qp.receive({}, id);
    }
    for (uint64_t id = 0; id < 4; ++id) {
        for (const Cq* cq : {&end.sends, &end.receives}) {
            const ibv_wc wc = cq->next();
            EXPECT_EQ(wc.wr_id, id);
            EXPECT_EQ(wc.status, IBV_WC_WR_FLUSH_ERR);
        }
    }
}

}  // namespace
}  // namespace sim
