// SPDX-License-Identifier: GPL-2.0
// Queues, events, windows and datagrams, through the real libibverbs and RDMA core.
#include <arpa/inet.h>
#include <poll.h>

#include <cstring>

#include "guest/verbs/fixture.h"

namespace guest {
namespace {

using Object = Pair;

TEST_F(Object, OnlyASolicitedMessageWakesACqArmedForThose) {
    const auto events = own(ibv_create_comp_channel(device.context.get()), ibv_destroy_comp_channel,
                            "ibv_create_comp_channel");
    const Cq cq(device, 4, events.get());
    const Qp qp(device, sent, cq);
    qp.connect(channel);
    ASSERT_EQ(ibv_req_notify_cq(cq.cq.get(), 1), 0);
    pollfd readable{.fd = events->fd, .events = POLLIN, .revents = 0};
    for (const bool solicited : {false, true}) {
        qp.receive({});
        channel.barrier();
        qp.post({.flags = IBV_SEND_SIGNALED | (solicited ? unsigned{IBV_SEND_SOLICITED} : 0U)});
        sent.good();
        cq.good();
        EXPECT_EQ(poll(&readable, 1, solicited ? 30000 : 100), solicited ? 1 : 0);
    }
}

TEST_F(Object, ACqKeepsItsEntriesWhenResizedAndReportsOverrun) {
    const Cq cq(device, 2);
    const Qp qp(device, cq, cq);
    ASSERT_EQ(qp.move_to(IBV_QPS_ERR), 0);
    qp.receive({}, 0);
    qp.receive({}, 1);
    EXPECT_NE(ibv_resize_cq(cq.cq.get(), 1), 0);
    ASSERT_EQ(ibv_resize_cq(cq.cq.get(), 8), 0);
    for (uint64_t id = 2; id < 8; ++id) {
        qp.receive({}, id);
    }
    EXPECT_FALSE(device.event(kQuietPeriod));
    qp.receive({}, 8);
    EXPECT_EQ(device.event(), IBV_EVENT_CQ_ERR);
    for (uint64_t id = 0; id < 8; ++id) {
        EXPECT_EQ(cq.next().wr_id, id);
    }
    EXPECT_FALSE(cq.poll(0ms));
}

TEST_F(Object, ACqLosesNothingThatArrivesWhileItIsResized) {
    constexpr uint32_t kCount = 2000;
    const Cq cq(device, kCount);
    const Qp qp(device, sent, cq, {.cap = {kCount, kCount, 1, 1, 0}});
    for (uint32_t id = 0; id < kCount; ++id) {
        qp.receive({}, id);
    }
    qp.connect(channel);
    for (uint32_t id = 1; id <= kCount; ++id) {
        qp.post({.flags = id == kCount ? unsigned{IBV_SEND_SIGNALED} : 0});
        if (id % 50 == 0) {
            ASSERT_EQ(ibv_resize_cq(cq.cq.get(), id % 100 == 0 ? kCount : 2 * kCount), 0);
        }
    }
    sent.good();
    for (uint32_t id = 0; id < kCount; ++id) {
        ASSERT_EQ(cq.good().wr_id, id);
    }
    EXPECT_FALSE(cq.poll(0ms));
}

TEST_F(Object, AnSrqServesSeveralQueuePairsAndRaisesItsEvents) {
    ibv_srq_init_attr init{.srq_context = nullptr, .attr = {8, 1, 0}};
    const auto srq = own(ibv_create_srq(device.pd.get(), &init), ibv_destroy_srq, "ibv_create_srq");
    const Qp qps[] = {connected({.srq = srq.get()}), connected({.srq = srq.get()})};
    for (uint64_t id = 0; id < 4; ++id) {
        qps[0].receive({}, id);
    }
    init.attr.srq_limit = 3;
    ASSERT_EQ(ibv_modify_srq(srq.get(), &init.attr, IBV_SRQ_LIMIT), 0);
    for (uint64_t id = 0; id < 2; ++id) {
        EXPECT_FALSE(device.event(kQuietPeriod));
        channel.barrier();
        qps[id].post({});
        sent.good();
        const ibv_wc wc = received.good();
        EXPECT_EQ(wc.wr_id, id);
        EXPECT_EQ(wc.qp_num, qps[id].qp->qp_num);
    }
    EXPECT_EQ(device.event(), IBV_EVENT_SRQ_LIMIT_REACHED);
    ASSERT_EQ(qps[1].move_to(IBV_QPS_ERR), 0);
    EXPECT_EQ(device.event(), IBV_EVENT_QP_LAST_WQE_REACHED);
    EXPECT_FALSE(received.poll(0ms));
}

TEST_F(Object, ARegionAnswersToItsIovaAndToItsNewRange) {
    const Qp qp = connected();
    const auto mr = own(ibv_reg_mr_iova2(device.pd.get(), in.at(4096 + 8), 4096, 0x5008,
                                         kAllAccess | IBV_ACCESS_RELAXED_ORDERING),
                        ibv_dereg_mr, "ibv_reg_mr_iova2");
    out.word() = mine(50);
    const auto write = [&](uint64_t address) {
        qp.post({.opcode = IBV_WR_RDMA_WRITE,
                 .sges = {out.sge(0, 8)},
                 .remote = channel.exchange(Remote{address, mr->rkey})});
        sent.good();
        channel.barrier();
    };
    write(0x5010);
    EXPECT_EQ(in.word(4096 + 16), theirs(50));
    ASSERT_EQ(ibv_rereg_mr(mr.get(), IBV_REREG_MR_CHANGE_TRANSLATION, nullptr, in.at(kMiB), 8, 0),
              0);
    write(in.remote().address + kMiB);
    EXPECT_EQ(in.word(kMiB), theirs(50));
}

class Window : public Pair, public testing::WithParamInterface<ibv_mw_type> {
  protected:
    uint32_t bind(const Qp& qp, ibv_mw* window, const ibv_mw_bind_info& info) {
        ibv_send_wr wr = Request{.opcode = IBV_WR_BIND_MW}.wr();
        ibv_send_wr* bad = nullptr;
        wr.bind_mw = {window, ibv_inc_rkey(window->rkey), info};
        ibv_mw_bind first_type{0, IBV_SEND_SIGNALED, info};
        must(window->type == IBV_MW_TYPE_1 ? ibv_bind_mw(qp.qp.get(), window, &first_type)
                                           : ibv_post_send(qp.qp.get(), &wr, &bad),
             "bind");
        EXPECT_EQ(sent.good().opcode, IBV_WC_BIND_MW);
        return wr.bind_mw.rkey;
    }
};

TEST_P(Window, GrantsItsRangeUntilItIsInvalidated) {
    const Buffer hidden(device, 8192, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND);
    const auto window =
        own(ibv_alloc_mw(device.pd.get(), GetParam()), ibv_dealloc_mw, "ibv_alloc_mw");
    const Qp qp = connected();
    const uint64_t start = hidden.remote().address + 4000;
    const uint32_t rkey =
        bind(qp, window.get(), {hidden.mr.get(), start, 200, IBV_ACCESS_REMOTE_WRITE});
    EXPECT_EQ(ibv_dereg_mr(hidden.mr.get()), EBUSY);
    const Request write{.opcode = IBV_WR_RDMA_WRITE,
                        .sges = {out.sge(0, 200)},
                        .remote = channel.exchange(Remote{start, rkey})};
    fill(out.at(), 200, mine());
    qp.post(write);
    sent.good();
    channel.barrier();
    EXPECT_TRUE(matches(hidden.at(4000), 200, theirs()));

    if (GetParam() == IBV_MW_TYPE_1) {
        bind(qp, window.get(), {nullptr, 0, 0, 0});
    } else {
        qp.receive({});
        qp.post({.opcode = IBV_WR_SEND_WITH_INV, .word = static_cast<uint32_t>(write.remote.rkey)});
        sent.good();
        const ibv_wc wc = received.good();
        EXPECT_EQ(wc.wc_flags, unsigned{IBV_WC_WITH_INV});
        EXPECT_EQ(wc.invalidated_rkey, rkey);
    }
    channel.barrier();
    if (is_first()) {
        qp.post(write);
        EXPECT_EQ(sent.next().status, IBV_WC_REM_ACCESS_ERR);
    }
    channel.barrier();
}

INSTANTIATE_TEST_SUITE_P(Object, Window, testing::Values(IBV_MW_TYPE_1, IBV_MW_TYPE_2));

TEST_F(Object, ABatchWithAMistakePostsNothing) {
    const Qp qp = connected({.send_ops = IBV_QP_EX_WITH_RDMA_WRITE});
    ibv_qp_ex* ex = ibv_qp_to_qp_ex(qp.qp.get());
    fill(out.at(), 300, mine());
    for (const size_t length : {size_t{300}, size_t{100}}) {
        ibv_wr_start(ex);
        ex->wr_flags = IBV_SEND_SIGNALED;
        ex->wr_id = length;
        ibv_wr_rdma_write(ex, other.rkey, other.address);
        ibv_wr_set_sge(ex, out.mr->lkey, out.remote().address, length);
        ibv_wr_rdma_write(ex, other.rkey, other.address + 1000);
        ibv_wr_set_inline_data(ex, out.at(), length);
        EXPECT_EQ(ibv_wr_complete(ex), length > 256 ? EINVAL : 0);
    }
    EXPECT_EQ(sent.good().wr_id, 100U);
    EXPECT_EQ(sent.good().wr_id, 100U);
    channel.barrier();
    EXPECT_TRUE(matches(in.at(), 100, theirs()) && in.is_zero(100, 900) &&
                matches(in.at(1000), 100, theirs()));
}

class Datagram : public Pair {
  protected:
    static constexpr size_t kPrefix = 40;
    static constexpr uint8_t kIpv4Gid = 3;

    Owned<ibv_ah> address(const ibv_gid& gid, uint8_t source) const {
        ibv_ah_attr attr{};
        attr.grh = {gid, 0, source, 64, 0};
        attr.is_global = 1;
        attr.port_num = 1;
        return own(ibv_create_ah(device.pd.get(), &attr), ibv_destroy_ah, "ibv_create_ah");
    }
    ibv_gid gid(int index) const {
        ibv_gid gid{};
        must(ibv_query_gid(device.context.get(), 1, index, &gid), "ibv_query_gid");
        return gid;
    }
    ibv_wc_status send(ibv_ah* ah, uint32_t qpn, size_t length, uint32_t qkey = kQkey) const {
        Request request{.sges = {out.sge(0, length)}};
        ibv_send_wr wr = request.wr();
        ibv_send_wr* bad = nullptr;
        wr.wr.ud = {ah, qpn, qkey};
        must(ibv_post_send(qp.qp.get(), &wr, &bad), "ibv_post_send");
        return sent.next().status;
    }

    Qp qp{device, sent, received, {.type = IBV_QPT_UD}};
    Endpoint peer = qp.connect(channel);
};

TEST_F(Datagram, ArrivesBehindAnIpv4HeaderIfItsQkeyIsRight) {
    const ibv_gid source = channel.exchange(gid(kIpv4Gid));
    const auto ah = address(source, kIpv4Gid);
    qp.receive({in.sge(0, kPrefix + 4096)});
    fill(out.at(), 4096, mine());
    channel.barrier();
    EXPECT_EQ(send(ah.get(), peer.qpn, 10, kQkey + 1), IBV_WC_SUCCESS);
    EXPECT_EQ(send(ah.get(), peer.qpn, 4096), IBV_WC_SUCCESS);
    const ibv_wc wc = received.good();
    EXPECT_EQ(wc.byte_len, kPrefix + 4096);
    EXPECT_EQ(wc.src_qp, peer.qpn);
    EXPECT_EQ(wc.wc_flags, unsigned{IBV_WC_GRH});
    EXPECT_EQ(*in.at(20), 0x45);
    EXPECT_EQ(std::memcmp(in.at(32), source.raw + 12, 4), 0);
    EXPECT_TRUE(matches(in.at(kPrefix), 4096, theirs()));
}

TEST_F(Datagram, MulticastReachesEveryMemberUntilItLeaves) {
    ibv_gid group{};
    ASSERT_EQ(inet_pton(AF_INET6, "ff0e::1234", group.raw), 1);
    const auto ah = address(group, 0);
    ASSERT_EQ(ibv_attach_mcast(qp.qp.get(), &group, 0), 0);
    for (int i = 0; i < 3; ++i) {
        qp.receive({in.sge(0, 100)});
    }
    channel.barrier();
    EXPECT_EQ(send(ah.get(), 0xffffff, is_first() ? 1 : 2), IBV_WC_SUCCESS);
    EXPECT_EQ(received.good().byte_len + received.good().byte_len, 2 * kPrefix + 3);
    ASSERT_EQ(ibv_detach_mcast(qp.qp.get(), &group, 0), 0);
    channel.barrier();
    EXPECT_EQ(send(ah.get(), 0xffffff, 1), IBV_WC_SUCCESS);
    EXPECT_FALSE(received.poll(kQuietPeriod));
}

}  // namespace
}  // namespace guest
