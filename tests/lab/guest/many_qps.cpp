// SPDX-License-Identifier: GPL-2.0
// One user has thousands of busy QPs, and nobody's requests fail for it. It takes two processes.
#include <deque>

#include "guest/verbs/fixture.h"

namespace guest {
namespace {

constexpr uid_t kOtherUser = 2001;
constexpr uint8_t kUsualTimeout = 14;
constexpr ibv_qp_cap kSmall{4, 1, 1, 1, 0};

using Clock = std::chrono::steady_clock;

// The QPs of one user, which share a CQ.
struct QpSet {
    QpSet(const Device& device, size_t count, QpOptions options = {.timeout = kUsualTimeout})
        : cq(device, 4 * count) {
        options.cap = kSmall;
        while (qps.size() < count) {
            qps.emplace_back(device, cq, cq, options);
        }
    }
    void connect(SideChannel& channel) const {
        for (const Qp& qp : qps) {
            qp.ready_to_receive(channel.exchange(qp.endpoint()));
            qp.ready_to_send();
        }
        channel.barrier();
    }
    void post_on_each(Request request) const {
        for (request.id = 0; request.id < qps.size(); ++request.id) {
            qps[request.id].post(request);
        }
    }
    // Posts the request again on a QP whose last one has completed, if there is one.
    void repost(Request request) const {
        if (const std::optional<ibv_wc> wc = cq.poll(0ms)) {
            ASSERT_EQ(wc->status, IBV_WC_SUCCESS);
            request.id = wc->wr_id;
            qps[request.id].post(request);
        }
    }
    size_t failures_among(size_t completions) const {
        size_t failures = 0;
        for (size_t i = 0; i < completions; ++i) {
            failures += cq.next(120s).status != IBV_WC_SUCCESS ? 1 : 0;
        }
        return failures;
    }

    Cq cq;
    std::deque<Qp> qps;
};

class ManyQps : public Pair {
  protected:
    void send_to_an_empty_srq(size_t count, uint8_t timeout);

    Device busy_user = Device::of_user(kOtherUser);
    Buffer memory{busy_user, 8 * kMiB};
};

// The first process sends and reads, so all refusals compete with responses for the way back.
void ManyQps::send_to_an_empty_srq(size_t count, uint8_t timeout) {
    const auto srq = make_srq(busy_user, count);
    const QpSet senders(busy_user, count, {.srq = srq.get(), .timeout = timeout});
    const QpSet readers(device, 100);
    senders.connect(channel);
    readers.connect(channel);
    const Request read{IBV_WR_RDMA_READ, {out.sge(0, 256 * kKiB)}, channel.exchange(in.remote())};
    if (is_first()) {
        readers.post_on_each(read);
        senders.post_on_each({.sges = {memory.sge(0, 16)}});
        for (const auto end = Clock::now() + 20s; Clock::now() < end && !HasFailure();) {
            readers.repost(read);
        }
    }
    channel.barrier();
    for (size_t i = 0; !is_first() && i < count; ++i) {
        senders.qps[0].receive({memory.sge(16 * i, 16)});
    }
    EXPECT_EQ(senders.failures_among(count), 0U);
    EXPECT_EQ(readers.failures_among(is_first() ? readers.qps.size() : 0), 0U);
    channel.barrier();
}

// A QP with a long timeout asks seldom, so it cannot afford to have many answers dropped.
TEST_F(ManyQps, ThreeThousandWaitForAnEmptySrq) {
    send_to_an_empty_srq(3000, 18);
}

TEST_F(ManyQps, AsManyAsAUserMayHaveWaitForAnEmptySrq) {
    send_to_an_empty_srq(busy_user.limits().max_qp, kUsualTimeout);
}

}  // namespace
}  // namespace guest
