// SPDX-License-Identifier: GPL-2.0
// This process's end of the queues that it shares with the kernel. The uAPI header has the rules.
#pragma once

#include <atomic>
#include <cstddef>
#include <span>

#include "objects.h"

namespace strix {

template <typename State, typename Object>
State& state_before(Object* object) {
    return *(reinterpret_cast<State*>(object) - 1);
}

inline strix_cq_state& state(ibv_cq* cq) {
    return state_before<strix_cq_state>(cq);
}
inline strix_cq_state& state(ibv_cq_ex* cq) {
    return state_before<strix_cq_state>(cq);
}
inline strix_qp_state& state(ibv_qp* qp) {
    return state_before<strix_qp_state>(qp);
}
inline strix_qp_state& state(ibv_qp_ex* qp) {
    return state_before<strix_qp_state>(qp);
}
inline strix_srq_state& state(ibv_srq* srq) {
    return state_before<strix_srq_state>(srq);
}
inline strix_ah_state& state(ibv_ah* ah) {
    return state_before<strix_ah_state>(ah);
}

class Locked {
  public:
    explicit Locked(pthread_spinlock_t& lock) : lock_(lock) { pthread_spin_lock(&lock_); }
    Locked(const Locked&) = delete;
    Locked& operator=(const Locked&) = delete;
    ~Locked() { pthread_spin_unlock(&lock_); }

  private:
    pthread_spinlock_t& lock_;
};

template <typename Entry>
Entry& slot(const strix_queue& queue, uint32_t index) {
    auto* slots = reinterpret_cast<std::byte*>(queue.ring + 1);
    const size_t position = index & (queue.layout.slots - 1);
    return *reinterpret_cast<Entry*>(slots + position * queue.layout.stride);
}

inline uint32_t producer(const strix_queue& queue) {
    return std::atomic_ref(queue.ring->producer).load(std::memory_order_acquire);
}

inline void free_slots(strix_queue& queue) {
    std::atomic_ref(queue.ring->consumer).store(queue.index, std::memory_order_release);
}

inline bool has_room_at(const strix_queue& queue, uint32_t index) {
    const uint32_t consumer = std::atomic_ref(queue.ring->consumer).load(std::memory_order_acquire);
    return index - consumer < queue.layout.capacity;
}

// Hands over the entries before `index`. True if the kernel has to be told.
inline bool publish(strix_queue& queue, uint32_t index) {
    if (index == queue.index) {
        return false;
    }
    queue.index = index;
    // Sequentially consistent: we see the kernel's signal, or the kernel sees our entries.
    std::atomic_ref(queue.ring->producer).store(index);
    return std::atomic_ref(queue.ring->signal).load() != 0;
}

// The SGEs follow the entry.
template <typename Entry>
void put_sges(Entry& entry, std::span<const ibv_sge> sges) {
    auto* out = reinterpret_cast<strix_abi_sge*>(&entry + 1);
    for (const ibv_sge& sge : sges) {
        *out++ = {.addr = sge.addr, .length = sge.length, .lkey = sge.lkey};
    }
    entry.num_sge = static_cast<decltype(entry.num_sge)>(sges.size());
}

}  // namespace strix
