// SPDX-License-Identifier: GPL-2.0
// A peer that runs in userspace: this plays link/ below the transport, and the poll loop beside it.
// In C, because the kernel's headers are.
#pragma once

#include "transport/peer.h"

enum {
    PASS_FRAMES = 64,
    PASS_NS = PASS_FRAMES * 740,
    POOL_PAGES = 2048,
};

struct wire {
    struct strix_lane lane;
    struct host* host;
    struct wire* far;
    struct ring_frame rx[STRIX_RX_RING];
    u32 filled;  // RX descriptors
};

struct host {
    struct strix_peer peer;
    struct wire wires[STRIX_LANES];
    // Without this only header frames move, and one that finds no buffer is a fault. With it, every
    // frame moves unless it returns true.
    bool (*loses)(void);
    struct strix_page pages[2][POOL_PAGES];
    _Alignas(STRIX_FRAME_SIZE) u8 frames[2][POOL_PAGES][STRIX_FRAME_SIZE];
};

// Starts a session over `lanes` lanes. All before `pages` must be zero.
void host_join(struct host* host, struct host* other, u32 lanes);
void host_pass(struct host* host, u64 now, u32 budget);
