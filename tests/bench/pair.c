// SPDX-License-Identifier: GPL-2.0
// In C, because the kernel's headers are. It plays link/ below the transport, and a channel above.
#include "pair.h"

#include <stdlib.h>

#include "transport/peer.h"

enum {
    PACKET_BYTES = 64,
    ROUND_FRAMES = 64,
    ROUND_NS = ROUND_FRAMES * 740,
    POOL_PAGES = 2048,
};

struct wire {
    struct strix_lane lane;
    struct wire* far;
    u32 filled;  // RX descriptors
};

struct host {
    struct strix_peer peer;
    struct wire wires[STRIX_LANES];
    struct strix_page pages[2][POOL_PAGES];
    _Alignas(STRIX_FRAME_SIZE) u8 frames[2][POOL_PAGES][STRIX_FRAME_SIZE];
};

struct pair {
    struct host sender;
    struct host receiver;
    struct strix_source source;
    struct strix_channel channel;
    struct strix_loan loan;
    struct strix_region region;
    dma_addr_t addresses[STRIX_RUN_BARE];
    bool bulk;
    u64 now;
    u64 runs;
    u64 received_bytes;
};

// Moving bytes is the controller's work, so only the header frames move: the receiver reads those.
void strix_lane_send(struct strix_lane* lane, dma_addr_t dma, u32 length,
                     enum strix_frame_kind kind) {
    struct wire* far = container_of(lane, struct wire, lane)->far;
    struct ring_frame* frame = &far->lane.rx_frames[far->filled % STRIX_RX_RING];

    if (far->filled++ == far->lane.rx.posted) {
        abort();
    }
    lane->tx.posted++;
    frame->length = length;
    frame->kind = kind;
    if (kind == STRIX_FRAME_HEADER) {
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

void strix_lane_stock(struct strix_lane* lane, dma_addr_t dma) {
    lane->rx_frames[lane->rx.posted++ % STRIX_RX_RING].buffer = (void*)dma;
}

bool strix_lane_receive(struct strix_lane* lane, struct strix_frame* frame) {
    const struct ring_frame* done = &lane->rx_frames[lane->rx.done % STRIX_RX_RING];

    if (lane->rx.done == container_of(lane, struct wire, lane)->filled) {
        return false;
    }
    lane->rx.done++;
    frame->length = done->length;
    frame->kind = done->kind;
    return true;
}

// Only a ring that has stalled needs its link.
void strix_peer_kick_links(struct strix_peer* peer, bool ping) {
    abort();
}

// One packet to a run, though more would fit, so that each small frame bears a run's whole cost.
static bool fill(struct strix_source* source, struct strix_builder* builder) {
    struct pair* pair = container_of(source, struct pair, source);

    if (pair->bulk && !builder->bulk) {
        return true;
    }
    strix_builder_packet(builder, STRIX_CHANNEL_VERBS, PACKET_BYTES);
    for (u32 page = 0; pair->bulk && page < STRIX_RUN_BARE; page++) {
        strix_builder_lend(builder, &pair->loan, &pair->region, page, 0, STRIX_FRAME_SIZE);
    }
    pair->runs++;
    return true;
}

static void returned(struct strix_source* source) {
    (void)source;
}

static void receive(struct strix_channel* channel, struct strix_reader* packet) {
    container_of(channel, struct pair, channel)->received_bytes += packet->left;
}

static void join(struct host* host, struct host* other) {
    struct strix_peer* peer = &host->peer;

    INIT_LIST_HEAD(&peer->fresh);
    INIT_LIST_HEAD(&peer->backlogged);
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
    for (u32 lane = 0; lane < STRIX_LANES; lane++) {
        host->wires[lane].far = &other->wires[lane];
        peer->berths[lane].lane = &host->wires[lane].lane;
        strix_berth_stock(peer, lane);
        strix_session_enable(&peer->session, lane, 0);
    }
}

// As in engine.c, without its clock, timer and interrupts.
static void run_round(struct strix_peer* peer, u64 now, u32 budget) {
    peer->now = now;
    for (u32 lane = 0; lane < STRIX_LANES; lane++) {
        strix_berth_reap(peer, &peer->berths[lane]);
    }
    for (u32 lane = 0; lane < STRIX_LANES; lane++) {
        strix_berth_harvest(peer, lane, ROUND_FRAMES / STRIX_LINK_LANES);
    }
    strix_landing_poll(peer);
    for (u32 lane = 0; lane < STRIX_LANES; lane++) {
        strix_berth_stock(peer, lane);
    }
    strix_session_tick(&peer->session, now);
    strix_scheduler_run(peer, budget);
    strix_offer_send(peer, budget / STRIX_LINK_LANES);
    strix_session_flush(&peer->session, now);
    peer->timer_at = strix_session_deadline(&peer->session);
}

static void step(struct pair* pair, u32 budget) {
    pair->now += ROUND_NS;
    run_round(&pair->sender.peer, pair->now, budget);
    run_round(&pair->receiver.peer, pair->now, budget);
}

// Long enough for a probe to draw out the last acknowledgement.
static void settle(struct pair* pair) {
    for (u32 i = 0; i < 2 * STRIX_PROBE_NS / ROUND_NS; i++) {
        step(pair, 0);
    }
}

struct pair* pair_create(bool bulk) {
    static const struct strix_source_ops ops = {.fill = fill, .returned = returned};
    struct pair* pair = aligned_alloc(_Alignof(struct pair), sizeof(*pair));

    if (!pair) {
        abort();
    }
    memset(pair, 0, sizeof(*pair));
    pair->bulk = bulk;
    pair->loan.source = &pair->source;
    pair->region.maps[0].dma = pair->region.maps[1].dma = pair->addresses;
    for (u32 page = 0; page < STRIX_RUN_BARE; page++) {
        pair->addresses[page] = (dma_addr_t)(page + 1) * STRIX_FRAME_SIZE;
    }
    pair->channel.receive = receive;
    pair->receiver.peer.channels[STRIX_CHANNEL_VERBS] = &pair->channel;
    join(&pair->sender, &pair->receiver);
    join(&pair->receiver, &pair->sender);
    settle(pair);
    strix_source_init(&pair->source, &ops);
    strix_source_wake(&pair->sender.peer, &pair->source);
    return pair;
}

void pair_destroy(struct pair* pair) {
    free(pair);
}

void pair_step(struct pair* pair) {
    step(pair, ROUND_FRAMES);
}

uint64_t pair_finish(struct pair* pair) {
    const struct strix_session* session = &pair->sender.peer.session;
    const u64 run_bytes = PACKET_BYTES + (pair->bulk ? STRIX_RUN_BYTES : 0);

    settle(pair);
    if (pair->received_bytes != pair->runs * run_bytes || session->acked != session->next ||
        session->stats.retransmits || pair->loan.claims) {
        return 0;
    }
    return pair->runs * (pair->bulk ? STRIX_RUN_BARE : 1);
}
