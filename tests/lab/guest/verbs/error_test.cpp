// SPDX-License-Identifier: GPL-2.0
// A sample of the errors: those that need the real event queue, or really pinned pages. The rest
// are in tests/sim/tests/.
#include "guest/verbs/fixture.h"

namespace guest {
namespace {

// The first process makes the mistakes.
using Error = Pair;

TEST_F(Error, AWrongRemoteKeyWritesNothing) {
    const Qp qp = connected();
    if (is_first()) {
        fill(out.at(), kSize, mine());
        qp.post({.opcode = IBV_WR_RDMA_WRITE, .id = 1});
        qp.post({IBV_WR_RDMA_WRITE, {out.sge(0, kMiB)}, {other.address, other.rkey ^ 1}});
        qp.post({IBV_WR_RDMA_WRITE, {out.sge(0, 8)}, other});
        EXPECT_EQ(sent.good().wr_id, 1U);
        EXPECT_EQ(sent.next().status, IBV_WC_REM_ACCESS_ERR);
        EXPECT_EQ(sent.next().status, IBV_WC_WR_FLUSH_ERR);
    } else {
        EXPECT_EQ(device.event(), IBV_EVENT_QP_ACCESS_ERR);
    }
    EXPECT_EQ(qp.state(), IBV_QPS_ERR);
    channel.barrier();
    EXPECT_TRUE(in.is_zero(0, kSize));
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

}  // namespace
}  // namespace guest
