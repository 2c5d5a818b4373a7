// SPDX-License-Identifier: GPL-2.0
// What is not allowed gets the standard error completion, and touches no memory.
#include <thread>

#include "guest/verbs/fixture.h"

namespace guest {
namespace {

// The first process makes the mistakes.
class Error : public Pair {
  protected:
    void expect_refusal(const Qp& qp, const Request& request, ibv_wc_status status,
                        std::optional<ibv_event_type> event = std::nullopt) {
        if (is_first()) {
            fill(out.at(), kSize, mine());
            qp.post({.opcode = IBV_WR_RDMA_WRITE, .id = 1});
            qp.post(request);
            qp.post({.opcode = IBV_WR_RDMA_WRITE, .sges = {out.sge(0, 8)}, .remote = other});
            EXPECT_EQ(sent.good().wr_id, 1U);
            EXPECT_EQ(sent.next().status, status);
            EXPECT_EQ(sent.next().status, IBV_WC_WR_FLUSH_ERR);
            EXPECT_EQ(qp.state(), IBV_QPS_ERR);
        } else if (event) {
            EXPECT_EQ(device.event(), event);
            EXPECT_EQ(qp.state(), IBV_QPS_ERR);
        }
        channel.barrier();
        EXPECT_TRUE(in.is_zero(0, kSize));
    }
    Request write_to(Remote remote, size_t length = 64) const {
        return {.opcode = IBV_WR_RDMA_WRITE, .sges = {out.sge(0, length)}, .remote = remote};
    }
    void expect_no_access(const Qp& qp, const Request& request) {
        expect_refusal(qp, request, IBV_WC_REM_ACCESS_ERR, IBV_EVENT_QP_ACCESS_ERR);
    }
};

TEST_F(Error, AWrongLocalKeyOrRangeSendsNothing) {
    for (int mistake = 0; mistake < 3; ++mistake) {
        const Qp qp = connected();
        Request request = write_to(other, kMiB);
        request.sges.push_back(out.sge(kSize - 8, 8));
        request.sges[1].lkey ^= mistake == 0 ? 1 : 0;
        request.sges[1].length += mistake == 1 ? 1 : 0;
        request.sges[1].addr = mistake == 2 ? ~uint64_t{3} : request.sges[1].addr;
        expect_refusal(qp, request, IBV_WC_LOC_PROT_ERR);
    }
}

TEST_F(Error, AWrongRemoteKeyOrRangeWritesNothing) {
    for (int mistake = 0; mistake < 4; ++mistake) {
        const Qp qp = connected();
        const Remote remotes[] = {{other.address, other.rkey ^ 1},
                                  other + (kMiB + 1),
                                  {other.address - 1, other.rkey},
                                  {~uint64_t{3}, other.rkey}};
        expect_no_access(qp, write_to(remotes[mistake], kMiB));
    }
}

TEST_F(Error, AKeyGrantsOnlyItsAccess) {
    for (const auto& [opcode, access] : {std::pair{IBV_WR_RDMA_WRITE, IBV_ACCESS_REMOTE_WRITE},
                                         {IBV_WR_RDMA_READ, IBV_ACCESS_REMOTE_READ},
                                         {IBV_WR_ATOMIC_FETCH_AND_ADD, IBV_ACCESS_REMOTE_ATOMIC}}) {
        const Buffer limited(device, 4096, kAllAccess & ~access);
        const Qp qp = connected();
        Request request = write_to(channel.exchange(limited.remote()), 8);
        request.opcode = opcode;
        request.compare_add = 1;
        expect_no_access(qp, request);
        EXPECT_TRUE(limited.is_zero(0, 4096));
    }
}

TEST_F(Error, AKeyOfAnotherDomainOrADeadRegionGrantsNothing) {
    const Device elsewhere;
    Buffer foreign(elsewhere, 4096);
    const Remote remote = channel.exchange(foreign.remote());
    expect_no_access(connected(), write_to(remote));
    EXPECT_TRUE(foreign.is_zero(0, 4096));

    Buffer dead(device, 4096);
    const Remote stale = channel.exchange(dead.remote());
    dead.mr.reset();
    expect_no_access(connected(), write_to(stale));
    EXPECT_TRUE(dead.is_zero(0, 4096));
}

TEST_F(Error, AReadIntoReadOnlyMemoryIsALocalError) {
    const Buffer read_only(device, 4096, 0);
    const Qp qp = connected();
    expect_refusal(qp, {.opcode = IBV_WR_RDMA_READ, .sges = {read_only.sge(0, 8)}, .remote = other},
                   IBV_WC_LOC_PROT_ERR);
}

TEST_F(Error, AnOperationThatTheQueuePairForbidsOrAnUnalignedAtomicIsInvalid) {
    for (const int forbidden : {int{IBV_ACCESS_REMOTE_ATOMIC}, 0}) {
        const Qp qp = connected({.access = kAllAccess & ~forbidden});
        expect_refusal(qp,
                       {.opcode = IBV_WR_ATOMIC_FETCH_AND_ADD,
                        .sges = {out.sge(0, 8)},
                        .remote = other + (forbidden != 0 ? 0 : 4),
                        .compare_add = 1},
                       IBV_WC_REM_INV_REQ_ERR, IBV_EVENT_QP_REQ_ERR);
    }
}

TEST_F(Error, ASendThatIsTooLongOrMeetsABadReceiveFailsAtBothEnds) {
    for (const bool too_long : {true, false}) {
        const Qp qp = connected();
        ibv_sge sge = in.sge(0, too_long ? kMiB - 1 : kMiB);
        sge.lkey ^= too_long ? 0 : 1;
        qp.receive({sge});
        expect_refusal(qp, {.sges = {out.sge(0, kMiB)}},
                       too_long ? IBV_WC_REM_INV_REQ_ERR : IBV_WC_REM_OP_ERR);
        const ibv_wc_status own = too_long ? IBV_WC_LOC_LEN_ERR : IBV_WC_LOC_PROT_ERR;
        EXPECT_EQ(received.next().status, is_first() ? IBV_WC_WR_FLUSH_ERR : own);
    }
}

TEST_F(Error, ASendThatWouldRunPastItsReceivesRegionStoresNothing) {
    const Qp qp = connected();
    qp.receive({in.sge(kMiB + 1, kSize)});
    expect_refusal(qp, {.sges = {out.sge(0, kMiB)}}, IBV_WC_REM_OP_ERR);
    EXPECT_EQ(received.next().status, is_first() ? IBV_WC_WR_FLUSH_ERR : IBV_WC_LOC_PROT_ERR);
}

TEST_F(Error, AReadBeforeARefusedRequestStillSucceeds) {
    const Qp qp = connected();
    fill(in.at(), kSize, mine());
    channel.barrier();
    if (is_first()) {
        qp.post({.opcode = IBV_WR_RDMA_READ, .sges = {out.sge(0, kSize)}, .remote = other});
        qp.post(write_to({other.address, 0}));
        sent.good();
        EXPECT_TRUE(matches(out.at(), kSize, theirs()));
        EXPECT_EQ(sent.next().status, IBV_WC_REM_ACCESS_ERR);
    }
    channel.barrier();
}

TEST_F(Error, SendsWaitForLateReceivesAndStayInOrder) {
    const Qp qp = connected();
    const Qp bystander = connected();
    for (uint64_t i = 0; i < 4; ++i) {
        fill(out.at(i * 100000), 100000, mine(i));
        qp.post({.sges = {out.sge(i * 100000, 100000)}, .id = i});
    }
    bystander.post({.opcode = IBV_WR_RDMA_WRITE, .id = 99});
    EXPECT_EQ(sent.good().wr_id, 99U);
    channel.barrier();
    for (uint64_t i = 0; i < 4; ++i) {
        std::this_thread::sleep_for(30ms);
        qp.receive({in.sge(0, 100000)});
        received.good();
        EXPECT_TRUE(matches(in.at(), 100000, theirs(i)));
    }
    for (uint64_t i = 0; i < 4; ++i) {
        EXPECT_EQ(sent.good().wr_id, i);
    }
    EXPECT_GT(device.counter("rnr_received"), 0U);
}

TEST_F(Error, RnrRetriesRunOut) {
    for (const size_t length : {size_t{0}, kMiB}) {
        expect_refusal(connected({.rnr_retries = 2}), {.sges = {out.sge(0, length)}},
                       IBV_WC_RNR_RETRY_EXC_ERR);
    }
}

TEST_F(Error, RnrRetriesRunOutBehindAReadThatStillSucceeds) {
    const Qp qp = connected({.rnr_retries = 0});
    if (is_first()) {
        qp.post({.opcode = IBV_WR_RDMA_READ, .sges = {out.sge(0, kSize)}, .remote = other});
        qp.post({});
        sent.good();
        EXPECT_EQ(sent.next().status, IBV_WC_RNR_RETRY_EXC_ERR);
    }
    channel.barrier();
}

TEST_F(Error, RequestsWaitForAQueuePairThatConnectsLate) {
    const Qp qp(device, sent, received, {.timeout = 16});
    const Endpoint endpoint = channel.exchange(qp.endpoint());
    qp.receive({in.sge(0, 64)});
    if (!is_first()) {
        channel.barrier();
    }
    qp.ready_to_receive(endpoint);
    qp.ready_to_send();
    fill(out.at(), 64, mine());
    qp.post({.sges = {out.sge(0, 64)}});
    if (is_first()) {
        channel.barrier();
    }
    sent.good();
    received.good();
    EXPECT_TRUE(matches(in.at(), 64, theirs()));
}

TEST_F(Error, RetriesRunOutWhenTheOtherQueuePairIsGone) {
    Qp qp = connected({.timeout = 10, .retries = 3});
    if (!is_first()) {
        qp.qp.reset();
    }
    channel.barrier();
    if (is_first()) {
        qp.post(write_to(other));
        EXPECT_EQ(sent.next().status, IBV_WC_RETRY_EXC_ERR);
    }
    channel.barrier();
}

TEST_F(Error, EverythingIsFlushedInOrderEvenIfPostedLater) {
    const Qp qp(device, sent, received, {.timeout = 20});
    qp.ready_to_receive({.qpn = 5, .lid = qp.lid});
    qp.ready_to_send();
    for (uint64_t id = 0; id < 4; ++id) {
        ASSERT_TRUE(id != 2 || qp.move_to(IBV_QPS_ERR) == 0);
        qp.post({.id = id, .flags = 0});
        qp.receive({}, id);
    }
    for (uint64_t id = 0; id < 4; ++id) {
        for (const Cq* cq : {&sent, &received}) {
            const ibv_wc wc = cq->next();
            EXPECT_EQ(wc.wr_id, id);
            EXPECT_EQ(wc.status, IBV_WC_WR_FLUSH_ERR);
        }
    }
}

TEST_F(Error, DeregisteringInMidTransferEndsInAnError) {
    for (const bool at_source : {true, false}) {
        Buffer large(device, 32 * kMiB, kAllAccess | IBV_ACCESS_RELAXED_ORDERING);
        const Qp qp = connected();
        const Remote remote = channel.exchange(large.remote());
        for (int i = 0; i < 64 && is_first(); ++i) {
            qp.post(
                {.opcode = IBV_WR_RDMA_WRITE, .sges = {large.sge(0, 32 * kMiB)}, .remote = remote});
        }
        channel.barrier();
        if (is_first() == at_source) {
            EXPECT_EQ(ibv_dereg_mr(large.mr.release()), 0);
        }
        if (is_first()) {
            ibv_wc wc{};
            while ((wc = sent.next()).status == IBV_WC_SUCCESS) {
            }
            EXPECT_EQ(wc.status, at_source ? IBV_WC_LOC_PROT_ERR : IBV_WC_REM_ACCESS_ERR);
        }
        channel.barrier();
    }
}

TEST_F(Error, DestroyingAQueuePairInMidReadFailsTheReader) {
    const Buffer large(device, 32 * kMiB);
    Qp qp = connected({.timeout = 12});
    const Remote remote = channel.exchange(large.remote());
    for (int i = 0; i < 64 && is_first(); ++i) {
        qp.post({.opcode = IBV_WR_RDMA_READ, .sges = {large.sge(0, 32 * kMiB)}, .remote = remote});
    }
    channel.barrier();
    if (is_first()) {
        ibv_wc wc{};
        while ((wc = sent.next()).status == IBV_WC_SUCCESS) {
        }
        EXPECT_EQ(wc.status, IBV_WC_RETRY_EXC_ERR);
    } else {
        qp.qp.reset();
    }
    channel.barrier();
}

}  // namespace
}  // namespace guest
