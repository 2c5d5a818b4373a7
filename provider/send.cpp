// SPDX-License-Identifier: GPL-2.0
// ibv_post_send and ibv_bind_mw.
#include "entry.h"

namespace strix {
namespace {

int set_operands(ibv_qp* qp, strix_abi_send& entry, const ibv_send_wr& wr) {
    entry.imm_data = wr.imm_data;
    if (qp->qp_type == IBV_QPT_UD) {
        return set_destination(entry, wr.wr.ud.ah, wr.wr.ud.remote_qpn, wr.wr.ud.remote_qkey);
    }
    switch (wr.opcode) {
        case IBV_WR_RDMA_WRITE:
        case IBV_WR_RDMA_WRITE_WITH_IMM:
        case IBV_WR_RDMA_READ:
            set_remote(entry, wr.wr.rdma.rkey, wr.wr.rdma.remote_addr);
            return 0;
        case IBV_WR_ATOMIC_CMP_AND_SWP:
        case IBV_WR_ATOMIC_FETCH_AND_ADD:
            set_remote(entry, wr.wr.atomic.rkey, wr.wr.atomic.remote_addr);
            entry.atomic = {.compare_add = wr.wr.atomic.compare_add, .swap = wr.wr.atomic.swap};
            return 0;
        case IBV_WR_BIND_MW:
            if (wr.bind_mw.mw == nullptr) {
                return EINVAL;
            }
            set_binding(entry, *wr.bind_mw.mw, wr.bind_mw.rkey, wr.bind_mw.bind_info);
            return 0;
        default:
            return 0;
    }
}

int set_data(strix_abi_send& entry, const ibv_qp_cap& cap, const ibv_send_wr& wr) {
    if (is_one_of(wr.opcode, kLocal)) {
        return 0;
    }
    // Adapters ignore the flag on a request whose data comes back, and programs rely on that.
    if ((wr.send_flags & IBV_SEND_INLINE) == 0 || is_one_of(wr.opcode, kPulls)) {
        return set_sges(entry, cap, wr.sg_list, static_cast<size_t>(wr.num_sge));
    }
    int error = wr.num_sge < 0 ? EINVAL : 0;
    for (int i = 0; i < wr.num_sge && error == 0; ++i) {
        const ibv_sge& sge = wr.sg_list[i];
        error = append_inline(entry, cap, reinterpret_cast<const void*>(sge.addr), sge.length);
    }
    return error;
}

int write_entry(ibv_qp* qp, uint32_t index, const ibv_send_wr& wr, ibv_mw_type bindable) {
    strix_qp_state& own = state(qp);
    auto& entry = slot<strix_abi_send>(own.send, index);
    int error = begin_entry(qp, index, wr.wr_id, wr.opcode, wr.send_flags);
    if (error == 0) {
        error = set_operands(qp, entry, wr);
    }
    if (error == 0 && wr.opcode == IBV_WR_BIND_MW && wr.bind_mw.mw->type != bindable) {
        error = EINVAL;
    }
    return error != 0 ? error : set_data(entry, own.cap, wr);
}

int post(ibv_qp* qp, ibv_send_wr* first, ibv_send_wr** bad, ibv_mw_type bindable) {
    strix_queue& queue = state(qp).send;
    bool doorbell = false;
    int error = 0;
    {
        const Locked locked(queue.lock);
        uint32_t next = queue.index;
        for (ibv_send_wr* wr = first; wr != nullptr; wr = wr->next, ++next) {
            error = write_entry(qp, next, *wr, bindable);
            if (error != 0) {
                *bad = wr;
                break;
            }
        }
        doorbell = publish(queue, next);
    }
    // Outside the lock, which other threads would spin on for the whole transmission.
    if (const int refused = doorbell ? strix_ring_doorbell(qp) : 0; refused != 0) {
        *bad = first;
        return refused;
    }
    return error;
}

}  // namespace
}  // namespace strix

int strix_post_send(ibv_qp* qp, ibv_send_wr* wr, ibv_send_wr** bad) {
    return strix::post(qp, wr, bad, IBV_MW_TYPE_2);
}

int strix_bind_mw(ibv_qp* qp, ibv_mw* mw, ibv_mw_bind* bind) {
    ibv_send_wr wr{};
    ibv_send_wr* bad = nullptr;
    wr.wr_id = bind->wr_id;
    wr.opcode = IBV_WR_BIND_MW;
    wr.send_flags = bind->send_flags;
    wr.bind_mw = {.mw = mw, .rkey = ibv_inc_rkey(mw->rkey), .bind_info = bind->bind_info};
    if ((bind->bind_info.mw_access_flags & IBV_ACCESS_ZERO_BASED) != 0) {
        return EINVAL;
    }
    const int error = strix::post(qp, &wr, &bad, IBV_MW_TYPE_1);
    if (error == 0) {
        mw->rkey = wr.bind_mw.rkey;
    }
    return error;
}
