// SPDX-License-Identifier: GPL-2.0
// Plays the ULP above the transport. Moving bytes is the controller's work, so is not timed.
#include "pair.h"

#include <stdlib.h>

#include "host.h"

enum { PACKET_BYTES = 64 };

struct pair {
    struct host sender;
    struct host receiver;
    struct strix_flow flow;
    struct strix_ulp ulp;
    struct strix_zc zc;
    struct strix_region region;
    dma_addr_t addresses[STRIX_RUN_DATA_FRAMES];
    bool bulk;
    u64 now;
    u64 runs;
    u64 received_bytes;
};

// One packet to a run, though more would fit, so that each small frame bears a run's whole cost.
static bool fill(struct strix_flow* flow, struct strix_builder* builder) {
    struct pair* pair = container_of(flow, struct pair, flow);

    if (pair->bulk && !builder->bulk) {
        return true;
    }
    strix_builder_packet(builder, STRIX_ULP_VERBS, PACKET_BYTES);
    for (u32 page = 0; pair->bulk && page < STRIX_RUN_DATA_FRAMES; page++) {
        strix_builder_add_page(builder, &pair->zc, &pair->region, page, 0, STRIX_FRAME_SIZE);
    }
    pair->runs++;
    return true;
}

static void zc_released(struct strix_flow* flow) {
    (void)flow;
}

static void receive(struct strix_ulp* ulp, struct strix_reader* packet) {
    container_of(ulp, struct pair, ulp)->received_bytes += packet->left;
}

static void step(struct pair* pair, u32 budget) {
    pair->now += PASS_NS;
    host_pass(&pair->sender, pair->now, budget);
    host_pass(&pair->receiver, pair->now, budget);
}

// Long enough for a probe to draw out the last acknowledgement.
static void settle(struct pair* pair) {
    for (u32 i = 0; i < 2 * STRIX_PROBE_NS / PASS_NS; i++) {
        step(pair, 0);
    }
}

struct pair* pair_create(bool bulk) {
    static const struct strix_flow_ops ops = {.fill = fill, .zc_released = zc_released};
    struct pair* pair = aligned_alloc(_Alignof(struct pair), sizeof(*pair));

    if (!pair) {
        abort();
    }
    memset(pair, 0, sizeof(*pair));
    pair->bulk = bulk;
    pair->sender.peer.zero_copy = true;
    pair->zc.flow = &pair->flow;
    pair->region.maps[0].dma = pair->region.maps[1].dma = pair->addresses;
    for (u32 page = 0; page < STRIX_RUN_DATA_FRAMES; page++) {
        pair->addresses[page] = (dma_addr_t)(page + 1) * STRIX_FRAME_SIZE;
    }
    pair->ulp.receive = receive;
    pair->receiver.peer.ulps[STRIX_ULP_VERBS] = &pair->ulp;
    host_join(&pair->sender, &pair->receiver, STRIX_LANES);
    host_join(&pair->receiver, &pair->sender, STRIX_LANES);
    settle(pair);
    strix_flow_init(&pair->flow, &ops);
    strix_flow_wake(&pair->sender.peer, &pair->flow);
    return pair;
}

void pair_destroy(struct pair* pair) {
    free(pair);
}

void pair_step(struct pair* pair) {
    step(pair, PASS_FRAMES);
}

uint64_t pair_finish(struct pair* pair) {
    const struct strix_session* session = &pair->sender.peer.session;
    const u64 run_bytes = PACKET_BYTES + (pair->bulk ? STRIX_RUN_BYTES : 0);

    settle(pair);
    if (pair->received_bytes != pair->runs * run_bytes || session->acked != session->next ||
        session->stats.retransmits || pair->zc.refs) {
        return 0;
    }
    return pair->runs * (pair->bulk ? STRIX_RUN_DATA_FRAMES : 1);
}
