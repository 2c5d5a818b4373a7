// SPDX-License-Identifier: GPL-2.0
// Polling and arming completion queues. Only a poll that finds nothing enters the kernel.
#include <cerrno>

#include "queue.h"

namespace strix {
namespace {

static_assert(STRIX_ABI_WC_GRH == IBV_WC_GRH && STRIX_ABI_WC_IMM == IBV_WC_WITH_IMM &&
              STRIX_ABI_WC_INV == IBV_WC_WITH_INV);

bool take(strix_queue& queue, strix_abi_completion& entry) {
    if (queue.ring == nullptr || queue.index == producer(queue)) {
        return false;
    }
    entry = slot<strix_abi_completion>(queue, queue.index++);
    free_slots(queue);
    return true;
}

// Whoever waits, polls: the kernel takes in what has arrived, on this CPU and with no interrupt.
// A program that has armed the queue is about to sleep, and needs the interrupt. The caller holds
// the queue's lock, which other threads must not spin on during the system call.
void poll_device_if_empty(ibv_cq* cq) {
    strix_cq_state& own = state(cq);
    strix_queue& queue = own.queue;
    if (queue.ring == nullptr || queue.index != producer(queue) ||
        std::atomic_ref(queue.ring->signal).load(std::memory_order_relaxed) != 0) {
        return;
    }
    std::atomic_ref(own.polled).store(true, std::memory_order_relaxed);
    pthread_spin_unlock(&queue.lock);
    strix_poll_device(cq);
    pthread_spin_lock(&queue.lock);
}

void convert(const strix_abi_completion& entry, ibv_wc& wc) {
    wc = {};
    wc.wr_id = entry.wr_id;
    wc.status = static_cast<ibv_wc_status>(entry.status);
    wc.opcode = static_cast<ibv_wc_opcode>(entry.opcode);
    wc.byte_len = entry.byte_len;
    wc.imm_data = entry.imm_data;
    wc.qp_num = entry.qp_num;
    wc.src_qp = entry.src_qp;
    wc.wc_flags = entry.flags;
    wc.sl = entry.sl;
}

int next_poll(ibv_cq_ex* cq) {
    strix_cq_state& own = state(cq);
    if (!take(own.queue, own.current)) {
        return own.queue.ring == nullptr ? EIO : ENOENT;
    }
    cq->wr_id = own.current.wr_id;
    cq->status = static_cast<ibv_wc_status>(own.current.status);
    return 0;
}

void end_poll(ibv_cq_ex* cq) {
    pthread_spin_unlock(&state(cq).queue.lock);
}

int start_poll(ibv_cq_ex* cq, ibv_poll_cq_attr* attr) {
    if (attr != nullptr && attr->comp_mask != 0) {
        return EINVAL;
    }
    pthread_spin_lock(&state(cq).queue.lock);
    poll_device_if_empty(ibv_cq_ex_to_cq(cq));
    const int error = next_poll(cq);
    if (error != 0) {
        end_poll(cq);
    }
    return error;
}

template <typename Result, auto kField>
Result read(ibv_cq_ex* cq) {
    return static_cast<Result>(state(cq).current.*kField);
}

template <typename Result>
Result zero(ibv_cq_ex* /*cq*/) {
    return 0;
}

}  // namespace
}  // namespace strix

using namespace strix;

int strix_poll_cq(ibv_cq* cq, int max, ibv_wc* wc) {
    strix_queue& queue = state(cq).queue;
    const Locked locked(queue.lock);
    strix_abi_completion entry;
    int count = 0;
    poll_device_if_empty(cq);
    while (count < max && take(queue, entry)) {
        convert(entry, wc[count++]);
    }
    return queue.ring == nullptr ? -EIO : count;
}

int strix_arm_cq(ibv_cq* cq, int solicited_only) {
    strix_cq_state& own = state(cq);
    const Locked locked(own.arm_lock);
    if (own.queue.ring == nullptr) {
        return EIO;
    }
    std::atomic_ref(own.queue.ring->signal)
        .fetch_or(solicited_only != 0 ? STRIX_ABI_ARM_SOLICITED : STRIX_ABI_ARM_NEXT);
    // The caller's next poll finds a new entry, or the kernel finds the CQ armed.
    std::atomic_thread_fence(std::memory_order_seq_cst);
    if (std::atomic_ref(own.polled).exchange(false, std::memory_order_relaxed)) {
        strix_stop_polling_device(cq);
    }
    return 0;
}

// Programs free what a wr_id points at once its QP is destroyed or reset, and expect no more.
// The other entries close up toward the producer, which gives the room back and leaves alone the
// slots that the kernel is filling.
void strix_cq_forget(ibv_cq* cq, uint32_t qp_num) {
    strix_queue& queue = state(cq).queue;
    const Locked locked(queue.lock);
    if (queue.ring == nullptr) {
        return;
    }
    uint32_t kept = producer(queue);
    // A program that has overwritten the index must not be kept here for billions of entries.
    if (kept - queue.index > queue.layout.capacity) {
        return;
    }
    for (uint32_t i = kept; i != queue.index;) {
        const auto& entry = slot<strix_abi_completion>(queue, --i);
        if (entry.qp_num != qp_num) {
            slot<strix_abi_completion>(queue, --kept) = entry;
        }
    }
    queue.index = kept;
    free_slots(queue);
}

void strix_cq_extend(ibv_cq_ex* cq) {
    using Entry = strix_abi_completion;
    cq->start_poll = start_poll;
    cq->next_poll = next_poll;
    cq->end_poll = end_poll;
    cq->read_opcode = read<ibv_wc_opcode, &Entry::opcode>;
    cq->read_byte_len = read<uint32_t, &Entry::byte_len>;
    cq->read_imm_data = read<__be32, &Entry::imm_data>;
    cq->read_qp_num = read<uint32_t, &Entry::qp_num>;
    cq->read_src_qp = read<uint32_t, &Entry::src_qp>;
    cq->read_wc_flags = read<unsigned, &Entry::flags>;
    cq->read_sl = read<uint8_t, &Entry::sl>;
    cq->read_vendor_err = zero<uint32_t>;
    cq->read_slid = zero<uint32_t>;
    cq->read_dlid_path_bits = zero<uint8_t>;
}
