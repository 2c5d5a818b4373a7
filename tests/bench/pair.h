// SPDX-License-Identifier: GPL-2.0
// Two peers of the kernel's transport/, joined by four lanes in memory. One sends to the other.
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct pair;

// A bulk run has 16 zero-copy pages behind its header frame. Any other is one frame with a 64-byte
// packet.
struct pair* pair_create(bool bulk);
void pair_destroy(struct pair* pair);
// One pass of the poll loop on each peer.
void pair_step(struct pair* pair);
// Returns the frames of payload that were sent, or 0 unless each arrived once and was retired.
uint64_t pair_finish(struct pair* pair);
