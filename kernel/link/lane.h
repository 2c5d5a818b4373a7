/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A lane: one TX and one RX ring, polled. It owns no buffers. Descriptors
 * complete in order, so its user finds what one held by the running counts.
 * The user serializes every call.
 */
#ifndef STRIX_LINK_LANE_H
#define STRIX_LINK_LANE_H

#include <linux/netdevice.h>
#include <linux/thunderbolt.h>

#include "link/frame.h"

struct strix_ring {
	struct tb_ring *ring;
	struct ring_frame *frames;
	u32 mask;
	struct napi_struct *napi;	/* scheduled by the interrupt; may be NULL */
	u32 posted;
	u32 done;
	bool masked;			/* set by the interrupt */
	bool running;
};

/* Kept by the link, so that sysfs can read it while lanes come and go. */
struct strix_traffic {
	u64 tx_bytes;
	u64 rx_bytes;
};

struct strix_lane {
	struct strix_traffic *traffic;
	struct strix_ring tx;
	struct strix_ring rx;
};

/* Descriptors per ring, as powers of two. A ring holds one frame fewer. */
struct strix_lane_shape {
	u32 tx_size;
	u32 rx_size;
	bool flow_control;		/* the controller's own, end to end */
};

bool strix_lane_available(struct tb_nhi *nhi);
struct strix_lane *strix_lane_create(struct tb_nhi *nhi, const struct strix_lane_shape *shape,
				     struct strix_traffic *traffic);
void strix_lane_destroy(struct strix_lane *lane);
void strix_lane_start(struct strix_lane *lane, struct napi_struct *napi);
void strix_lane_stop(struct strix_lane *lane);
void strix_ring_restart(struct strix_ring *ring);

void strix_lane_send(struct strix_lane *lane, dma_addr_t dma, u32 length,
		     enum strix_frame_kind kind);
bool strix_lane_sent(struct strix_lane *lane);
void strix_lane_post_rx(struct strix_lane *lane, dma_addr_t dma);
bool strix_lane_receive(struct strix_lane *lane, struct strix_frame *frame);
bool strix_ring_unmask(struct strix_ring *ring);

static inline u32 strix_ring_pending(const struct strix_ring *ring)
{
	return ring->posted - ring->done;
}

static inline struct device *strix_lane_dma_device(struct strix_lane *lane)
{
	return tb_ring_dma_device(lane->tx.ring);
}

#endif
