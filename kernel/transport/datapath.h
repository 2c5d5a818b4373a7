/* SPDX-License-Identifier: GPL-2.0 */
/*
 * One pass of the poll loop: it retires sent frames, takes in received ones,
 * lets the ULPs work, and sends.
 */
#ifndef STRIX_TRANSPORT_DATAPATH_H
#define STRIX_TRANSPORT_DATAPATH_H

#include "transport/peer.h"

extern const struct strix_poll_ops strix_datapath_ops;

void strix_datapath_init(struct strix_peer *peer);
bool strix_datapath_refill_rx(struct strix_peer *peer, u32 lane);
void strix_datapath_cancel(struct strix_peer *peer, struct strix_flow *flow,
			   struct strix_region *region);
void strix_datapath_clear_rx(struct strix_peer *peer, u32 lane);

#endif
