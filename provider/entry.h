// SPDX-License-Identifier: GPL-2.0
// Writing one send queue entry, for ibv_post_send and ibv_wr_* alike. Errors are errno values.
#pragma once

#include <cerrno>
#include <cstring>

#include "queue.h"

namespace strix {

constexpr uint32_t bit(ibv_wr_opcode opcode) {
    return 1U << opcode;
}

inline constexpr uint32_t kSends = bit(IBV_WR_SEND) | bit(IBV_WR_SEND_WITH_IMM);
inline constexpr uint32_t kPushes =
    kSends | bit(IBV_WR_SEND_WITH_INV) | bit(IBV_WR_RDMA_WRITE) | bit(IBV_WR_RDMA_WRITE_WITH_IMM);
inline constexpr uint32_t kPulls =
    bit(IBV_WR_RDMA_READ) | bit(IBV_WR_ATOMIC_CMP_AND_SWP) | bit(IBV_WR_ATOMIC_FETCH_AND_ADD);
inline constexpr uint32_t kLocal = bit(IBV_WR_LOCAL_INV) | bit(IBV_WR_BIND_MW);

// A mask of opcodes, which is also one of ibv_qp_create_send_ops_flags.
constexpr uint32_t opcodes_of(ibv_qp_type type) {
    switch (type) {
        case IBV_QPT_RC:
            return kPushes | kLocal | kPulls;
        case IBV_QPT_UC:
            return kPushes | kLocal;
        case IBV_QPT_UD:
            return kSends;
        default:
            return 0;
    }
}

inline bool is_one_of(uint32_t opcode, uint32_t mask) {
    return opcode < 32 && (mask >> opcode & 1) != 0;
}

// Starts the entry at `index`. The data setters add the inline flag.
inline int begin_entry(ibv_qp* qp, uint32_t index, uint64_t wr_id, uint32_t opcode,
                       uint32_t flags) {
    constexpr uint32_t kPassedOn = IBV_SEND_FENCE | IBV_SEND_SIGNALED | IBV_SEND_SOLICITED;
    const strix_queue& queue = state(qp).send;
    if (qp->state < IBV_QPS_RTS || !is_one_of(opcode, opcodes_of(qp->qp_type)) ||
        (flags & ~(kPassedOn | IBV_SEND_INLINE)) != 0) {
        return EINVAL;
    }
    if (!has_room_at(queue, index)) {
        return ENOMEM;
    }
    auto& entry = slot<strix_abi_send>(queue, index);
    std::memset(&entry, 0, sizeof(entry));
    entry.wr_id = wr_id;
    entry.opcode = static_cast<uint8_t>(opcode);
    entry.flags = static_cast<uint8_t>(flags & kPassedOn);
    return 0;
}

inline int set_sges(strix_abi_send& entry, const ibv_qp_cap& cap, const ibv_sge* sges,
                    size_t count) {
    if (count > cap.max_send_sge || is_one_of(entry.opcode, kLocal)) {
        return EINVAL;
    }
    put_sges(entry, {sges, count});
    return 0;
}

inline int append_inline(strix_abi_send& entry, const ibv_qp_cap& cap, const void* data,
                         size_t length) {
    if (length > cap.max_inline_data - entry.inline_length || !is_one_of(entry.opcode, kPushes)) {
        return EINVAL;
    }
    if (length != 0) {
        std::memcpy(reinterpret_cast<std::byte*>(&entry + 1) + entry.inline_length, data, length);
    }
    entry.flags |= IBV_SEND_INLINE;
    entry.inline_length += static_cast<uint32_t>(length);
    return 0;
}

inline int set_destination(strix_abi_send& entry, ibv_ah* ah, uint32_t qpn, uint32_t qkey) {
    if (ah == nullptr) {
        return EINVAL;
    }
    entry.ud = {.ah = state(ah).number, .qpn = qpn, .qkey = qkey};
    return 0;
}

inline void set_remote(strix_abi_send& entry, uint32_t rkey, uint64_t address) {
    entry.rkey = rkey;
    entry.remote_addr = address;
}

inline void set_binding(strix_abi_send& entry, const ibv_mw& window, uint32_t new_rkey,
                        const ibv_mw_bind_info& info) {
    set_remote(entry, window.rkey, info.addr);
    entry.bind.length = info.length;
    entry.bind.lkey = info.mr != nullptr ? info.mr->lkey : 0;
    entry.bind.new_rkey = new_rkey;
    entry.bind.access = info.mw_access_flags;
}

}  // namespace strix
