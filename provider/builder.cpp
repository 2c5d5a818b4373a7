// SPDX-License-Identifier: GPL-2.0
// The ibv_wr_* calls. They cannot return an error, so the first one is kept for ibv_wr_complete,
// which then posts nothing.
#include "entry.h"

namespace strix {
namespace {

static_assert(bit(IBV_WR_RDMA_WRITE) == IBV_QP_EX_WITH_RDMA_WRITE &&
              bit(IBV_WR_RDMA_READ) == IBV_QP_EX_WITH_RDMA_READ &&
              bit(IBV_WR_SEND_WITH_INV) == IBV_QP_EX_WITH_SEND_WITH_INV);

// Runs `step` on the current entry, unless there has been an error.
template <typename Step>
void amend(ibv_qp_ex* qp, Step step) {
    strix_qp_state& own = state(qp);
    if (own.error == 0) {
        own.error = own.entry == nullptr ? EINVAL : step(*own.entry, own.cap);
    }
}

// Starts an entry, and has `fill` set its operands.
template <typename Fill>
void add(ibv_qp_ex* qp, ibv_wr_opcode opcode, Fill fill) {
    strix_qp_state& own = state(qp);
    if (own.error == 0) {
        own.error = begin_entry(&qp->qp_base, own.next, qp->wr_id, opcode, qp->wr_flags);
    }
    if (own.error == 0) {
        own.entry = &slot<strix_abi_send>(own.send, own.next++);
        fill(*own.entry);
    }
}

void start(ibv_qp_ex* qp) {
    strix_qp_state& own = state(qp);
    pthread_spin_lock(&own.send.lock);
    own.error = 0;
    own.next = own.send.index;
    own.entry = nullptr;
}

void abort(ibv_qp_ex* qp) {
    pthread_spin_unlock(&state(qp).send.lock);
}

int complete(ibv_qp_ex* qp) {
    strix_qp_state& own = state(qp);
    const int error = own.error;
    const bool doorbell = error == 0 && publish(own.send, own.next);
    pthread_spin_unlock(&own.send.lock);
    return doorbell ? strix_ring_doorbell(&qp->qp_base) : error;
}

template <ibv_wr_opcode kOpcode>
void remote(ibv_qp_ex* qp, uint32_t rkey, uint64_t address) {
    add(qp, kOpcode, [&](strix_abi_send& entry) { set_remote(entry, rkey, address); });
}

// Immediate data and a key to invalidate share one field.
template <ibv_wr_opcode kOpcode>
void with_word(ibv_qp_ex* qp, uint32_t word) {
    add(qp, kOpcode, [&](strix_abi_send& entry) { entry.invalidate_rkey = word; });
}

void send(ibv_qp_ex* qp) {
    with_word<IBV_WR_SEND>(qp, 0);
}

void write_imm(ibv_qp_ex* qp, uint32_t rkey, uint64_t address, __be32 imm_data) {
    add(qp, IBV_WR_RDMA_WRITE_WITH_IMM, [&](strix_abi_send& entry) {
        set_remote(entry, rkey, address);
        entry.imm_data = imm_data;
    });
}

template <ibv_wr_opcode kOpcode>
void atomic(ibv_qp_ex* qp, uint32_t rkey, uint64_t address, uint64_t compare_add, uint64_t swap) {
    add(qp, kOpcode, [&](strix_abi_send& entry) {
        set_remote(entry, rkey, address);
        entry.atomic = {.compare_add = compare_add, .swap = swap};
    });
}

void fetch_add(ibv_qp_ex* qp, uint32_t rkey, uint64_t address, uint64_t addend) {
    atomic<IBV_WR_ATOMIC_FETCH_AND_ADD>(qp, rkey, address, addend, 0);
}

void bind_mw(ibv_qp_ex* qp, ibv_mw* mw, uint32_t rkey, const ibv_mw_bind_info* info) {
    add(qp, IBV_WR_BIND_MW, [&](strix_abi_send& entry) {
        set_binding(entry, *mw, rkey, *info);
        state(qp).error = mw->type == IBV_MW_TYPE_2 ? 0 : EINVAL;
    });
}

void set_ud_addr(ibv_qp_ex* qp, ibv_ah* ah, uint32_t qpn, uint32_t qkey) {
    amend(qp, [&](strix_abi_send& entry, const ibv_qp_cap& /*cap*/) {
        return qp->qp_base.qp_type == IBV_QPT_UD ? set_destination(entry, ah, qpn, qkey) : EINVAL;
    });
}

void set_sge_list(ibv_qp_ex* qp, size_t count, const ibv_sge* sges) {
    amend(qp, [&](strix_abi_send& entry, const ibv_qp_cap& cap) {
        return set_sges(entry, cap, sges, count);
    });
}

void set_sge(ibv_qp_ex* qp, uint32_t lkey, uint64_t address, uint32_t length) {
    const ibv_sge sge{.addr = address, .length = length, .lkey = lkey};
    set_sge_list(qp, 1, &sge);
}

void set_inline_data(ibv_qp_ex* qp, void* data, size_t length) {
    amend(qp, [&](strix_abi_send& entry, const ibv_qp_cap& cap) {
        return append_inline(entry, cap, data, length);
    });
}

void set_inline_data_list(ibv_qp_ex* qp, size_t count, const ibv_data_buf* buffers) {
    for (const ibv_data_buf& buffer : std::span(buffers, count)) {
        set_inline_data(qp, buffer.addr, buffer.length);
    }
}

}  // namespace
}  // namespace strix

bool strix_send_ops_supported(ibv_qp_type type, uint64_t send_ops) {
    return (send_ops & ~uint64_t{strix::opcodes_of(type)}) == 0;
}

void strix_qp_extend(ibv_qp_ex* qp) {
    qp->wr_start = strix::start;
    qp->wr_complete = strix::complete;
    qp->wr_abort = strix::abort;
    qp->wr_send = strix::send;
    qp->wr_send_imm = strix::with_word<IBV_WR_SEND_WITH_IMM>;
    qp->wr_send_inv = strix::with_word<IBV_WR_SEND_WITH_INV>;
    qp->wr_local_inv = strix::with_word<IBV_WR_LOCAL_INV>;
    qp->wr_rdma_write = strix::remote<IBV_WR_RDMA_WRITE>;
    qp->wr_rdma_write_imm = strix::write_imm;
    qp->wr_rdma_read = strix::remote<IBV_WR_RDMA_READ>;
    qp->wr_atomic_cmp_swp = strix::atomic<IBV_WR_ATOMIC_CMP_AND_SWP>;
    qp->wr_atomic_fetch_add = strix::fetch_add;
    qp->wr_bind_mw = strix::bind_mw;
    qp->wr_set_ud_addr = strix::set_ud_addr;
    qp->wr_set_sge = strix::set_sge;
    qp->wr_set_sge_list = strix::set_sge_list;
    qp->wr_set_inline_data = strix::set_inline_data;
    qp->wr_set_inline_data_list = strix::set_inline_data_list;
}
