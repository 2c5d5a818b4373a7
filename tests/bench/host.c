// SPDX-License-Identifier: GPL-2.0
#include "host.h"

#include <stdlib.h>

static struct wire* wire_of(struct strix_lane* lane) {
    return container_of(lane, struct wire, lane);
}

void strix_lane_send(struct strix_lane* lane, dma_addr_t dma, u32 length,
                     enum strix_frame_kind kind) {
    bool (*loses)(void) = wire_of(lane)->host->loses;
    struct wire* far = wire_of(lane)->far;
    struct ring_frame* frame = &far->rx[far->filled % STRIX_RX_RING];
    const bool full = far->filled == far->lane.rx.posted;

    lane->tx.posted++;
    if (loses && (full || loses())) {
        return;
    }
    if (full) {
        abort();
    }
    far->filled++;
    frame->length = length;
    frame->kind = kind;
    if (loses || kind == STRIX_FRAME_HEADER) {
        memcpy(frame->buffer, (const void*)dma, length);
    }
}

bool strix_lane_sent(struct strix_lane* lane) {
    if (!strix_ring_pending(&lane->tx)) {
        return false;
    }
    lane->tx.done++;
    return true;
}

void strix_lane_post_rx(struct strix_lane* lane, dma_addr_t dma) {
    wire_of(lane)->rx[lane->rx.posted++ % STRIX_RX_RING].buffer = (void*)dma;
}

bool strix_lane_receive(struct strix_lane* lane, struct strix_frame* frame) {
    const struct ring_frame* done = &wire_of(lane)->rx[lane->rx.done % STRIX_RX_RING];

    if (lane->rx.done == wire_of(lane)->filled) {
        return false;
    }
    lane->rx.done++;
    frame->length = done->length;
    frame->kind = done->kind;
    return true;
}

// Only a ring that has stalled needs its link, and host_round() sees to that.
void strix_peer_kick_links(struct strix_peer* peer, bool ping) {}

void host_join(struct host* host, struct host* other, u32 lanes) {
    struct strix_peer* peer = &host->peer;

    strix_scheduler_init(peer);
    for (u32 pool = 0; pool < 2; pool++) {
        for (u32 i = 0; i < POOL_PAGES; i++) {
            struct strix_page* page = &host->pages[pool][i];

            page->frame.data = host->frames[pool][i];
            page->dma[0] = page->dma[1] = (dma_addr_t)page->frame.data;
            page->refs = 1;
            strix_pool_put(pool ? &peer->rx_pool : &peer->tx_pool, page);
        }
    }
    strix_session_start(&peer->session, 1);
    for (u32 lane = 0; lane < lanes; lane++) {
        host->wires[lane].host = host;
        host->wires[lane].far = &other->wires[lane];
        peer->lane_io[lane].lane = &host->wires[lane].lane;
        strix_lane_io_refill_rx(peer, lane);
        strix_session_enable(&peer->session, lane, 0);
    }
}

static void restart_if_stalled(struct host* host, u32 lane) {
    struct wire* wire = &host->wires[lane];

    if (host->peer.lane_io[lane].rx_overdue) {
        wire->filled = wire->lane.rx.done = wire->lane.rx.posted;
        strix_lane_io_clear_rx(&host->peer, lane);
    }
}

// As in poll.c, without its clock, timer and interrupts.
void host_pass(struct host* host, u64 now, u32 budget) {
    struct strix_peer* peer = &host->peer;
    u32 lanes = 0;

    peer->now = now;
    peer->caught_up = true;
    for (; lanes < STRIX_LANES && peer->lane_io[lanes].lane; lanes++) {
        strix_lane_io_clean_tx(peer, &peer->lane_io[lanes]);
    }
    for (u32 lane = 0; lane < lanes; lane++) {
        strix_lane_io_clean_rx(peer, lane, PASS_FRAMES / STRIX_LINK_LANES);
    }
    strix_ddp_rx_poll(peer);
    for (u32 lane = 0; lane < lanes; lane++) {
        restart_if_stalled(host, lane);
        strix_lane_io_refill_rx(peer, lane);
    }
    strix_session_tick(&peer->session, now);
    strix_scheduler_run(peer, budget);
    strix_ddp_tx_send(peer, budget / STRIX_LINK_LANES);
    strix_session_flush(&peer->session, now);
    peer->timer_at = strix_session_deadline(&peer->session);
}
