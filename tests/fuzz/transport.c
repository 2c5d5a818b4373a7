// SPDX-License-Identifier: GPL-2.0
#include "transport.h"

#include <stdlib.h>

// With one thread and coherent memory, these have nothing to do.
void sim_assert_held(const struct sim_lock* lock) {}
void sim_barrier(void) {}
void preempt_disable(void) {}
void preempt_enable(void) {}
void spin_lock(spinlock_t* lock) {}
void spin_unlock(spinlock_t* lock) {}
void strix_ring_notify(struct strix_ring* ring) {}
void wake_up_all(wait_queue_head_t* queue) {}
void sim_dma_sync(struct device* dev, dma_addr_t address, size_t size,
                  enum dma_data_direction direction) {}
// Only a ring that has stalled needs its link, and host_pass() sees to that.
void strix_link_kick(struct strix_link* link, bool ping) {}

// A host of one CPU starts no thread to help with copies.
unsigned num_possible_cpus(void) {
    return 1;
}
void cpu_relax(void) {}
void cond_resched(void) {}
void local_bh_disable(void) {}
void local_bh_enable(void) {}
void spin_lock_bh(spinlock_t* lock) {}
void spin_unlock_bh(spinlock_t* lock) {}
bool queue_work(struct workqueue_struct* queue, struct work_struct* work) {
    abort();
}
bool single_task_running(void) {
    abort();
}
u64 ktime_get_ns(void) {
    abort();
}

void* sim_memcpy(void* to, const void* from, size_t size) {
    return __builtin_memcpy(to, from, size);
}

void sim_warning(const char* file, int line, const char* condition) {
    abort();
}

static struct wire* wire_of(struct strix_lane* lane) {
    return container_of(lane, struct wire, lane);
}

void strix_lane_send(struct strix_lane* lane, dma_addr_t dma, u32 length,
                     enum strix_frame_kind kind) {
    struct wire* far = wire_of(lane)->far;
    struct strix_frame* frame = &far->rx[far->filled % STRIX_RX_RING];

    if (far->filled != far->posted && !wire_of(lane)->host->loses()) {
        far->filled++;
        frame->length = length;
        frame->kind = kind;
        sim_memcpy(frame->data, (const void*)dma, length);
    }
}

bool strix_lane_sent(struct strix_lane* lane) {
    return true;
}

void strix_lane_post_rx(struct strix_lane* lane, dma_addr_t dma) {
    wire_of(lane)->rx[wire_of(lane)->posted++ % STRIX_RX_RING].data = (void*)dma;
}

bool strix_lane_receive(struct strix_lane* lane, struct strix_frame* frame) {
    struct wire* wire = wire_of(lane);

    if (wire->taken == wire->filled) {
        return false;
    }
    frame->length = wire->rx[wire->taken % STRIX_RX_RING].length;
    frame->kind = wire->rx[wire->taken++ % STRIX_RX_RING].kind;
    return true;
}

void host_join(struct host* host, struct host* other) {
    struct strix_peer* peer = &host->peer;

    strix_datapath_init(peer);
    for (u32 which = 0; which < 2; which++) {
        struct strix_pool* pool = which ? &peer->rx_pool : &peer->tx_pool;

        pool->maps[0].addresses = host->addresses[which];
        for (u32 i = 0; i < POOL_PAGES; i++) {
            host->pages[which][i] = (struct strix_page){{.data = host->frames[which][i]}, i, 1};
            host->addresses[which][i] = (dma_addr_t)host->frames[which][i];
            strix_pool_put(pool, &host->pages[which][i]);
        }
    }
    strix_session_start(&peer->session, 1);
    for (u32 lane = 0; lane < STRIX_LINK_LANES; lane++) {
        host->wires[lane].host = host;
        host->wires[lane].far = &other->wires[lane];
        peer->lane_io[lane].lane = &host->wires[lane].lane;
        strix_datapath_refill_rx(peer, lane);
        strix_session_enable(&peer->session, lane, 0);
    }
}

void host_pass(struct host* host, u64 now) {
    struct strix_pass pass = {.now = now, .budget = NAPI_POLL_WEIGHT};

    for (u32 lane = 0; lane < STRIX_LINK_LANES; lane++) {
        struct wire* wire = &host->wires[lane];

        if (host->peer.lane_io[lane].rx_overdue) {
            wire->filled = wire->taken = wire->posted;
            strix_datapath_clear_rx(&host->peer, lane);
        }
    }
    strix_datapath_ops.pass(&host->peer, &pass);
    strix_datapath_ops.unlocked(&host->peer);
}
