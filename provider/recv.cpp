// SPDX-License-Identifier: GPL-2.0
// Posting receives. Only a QP in error, which has to flush them, needs the kernel told.
#include <cerrno>

#include "queue.h"

namespace strix {
namespace {

struct Posted {
    int error = 0;
    bool doorbell = false;
};

Posted post(strix_queue& queue, uint32_t max_sge, ibv_recv_wr* wr, ibv_recv_wr** bad) {
    const Locked locked(queue.lock);
    uint32_t next = queue.index;
    int error = 0;
    for (; wr != nullptr; wr = wr->next) {
        const auto count = static_cast<uint32_t>(wr->num_sge);
        if (count > max_sge || !has_room_at(queue, next)) {
            error = count > max_sge ? EINVAL : ENOMEM;
            *bad = wr;
            break;
        }
        auto& entry = slot<strix_abi_recv>(queue, next++);
        entry.wr_id = wr->wr_id;
        put_sges(entry, {wr->sg_list, count});
    }
    return {.error = error, .doorbell = publish(queue, next)};
}

}  // namespace
}  // namespace strix

using namespace strix;

int strix_post_recv(ibv_qp* qp, ibv_recv_wr* wr, ibv_recv_wr** bad) {
    if (qp->srq != nullptr || qp->state == IBV_QPS_RESET) {
        *bad = wr;
        return EINVAL;
    }
    strix_qp_state& own = state(qp);
    const Posted posted = post(own.recv, own.cap.max_recv_sge, wr, bad);
    if (posted.doorbell) {
        // It fails only once the device is gone, and then nothing completes any more.
        strix_ring_doorbell(qp);
    }
    return posted.error;
}

int strix_post_srq_recv(ibv_srq* srq, ibv_recv_wr* wr, ibv_recv_wr** bad) {
    return post(state(srq).queue, state(srq).max_sge, wr, bad).error;
}
