// SPDX-License-Identifier: GPL-2.0
#include <linux/dma-mapping.h>
#include <linux/export.h>
#include <linux/interrupt.h>
#include <linux/io.h>
#include <linux/sizes.h>
#include <linux/slab.h>

#include "link/lane.h"

/* SOF 0 makes the controller deliver a long frame in damaged pieces. */
#define TAG_START	1
#define TAG_HEADER	2
#define TAG_DATA	3

static DEFINE_MUTEX(create_mutex);

/* Hard interrupt, under the core's locks. The core has just masked the ring. */
static void ring_interrupted(void *data)
{
	struct strix_ring *ring = data;
	struct napi_struct *napi = READ_ONCE(ring->napi);

	WRITE_ONCE(ring->masked, true);
	if (napi)
		napi_schedule(napi);
}

/* Asking the core for a ring that it does not have puts a warning in the log. */
static bool has_free_ring(struct tb_nhi *nhi, struct tb_ring *const *rings)
{
	for (u32 hop = 1; hop < nhi->hop_count; hop++)
		if (!READ_ONCE(rings[hop]))
			return true;
	return false;
}

bool strix_lane_available(struct tb_nhi *nhi)
{
	return has_free_ring(nhi, nhi->tx_rings) && has_free_ring(nhi, nhi->rx_rings);
}
EXPORT_SYMBOL_GPL(strix_lane_available);

/* Returns NULL when the controller has no free ring pair. */
struct strix_lane *strix_lane_create(struct tb_nhi *nhi, const struct strix_lane_shape *shape,
				     struct strix_traffic *traffic)
{
	u32 flags = RING_FLAG_FRAME | (shape->flow_control ? RING_FLAG_E2E : 0);
	struct strix_lane *lane;

	/* Or a link and a stream could both see the last pair, and take half of it each. */
	guard(mutex)(&create_mutex);
	if (!strix_lane_available(nhi))
		return NULL;

	lane = kzalloc(sizeof(*lane), GFP_KERNEL);
	if (!lane)
		return NULL;
	lane->tx.frames = kvcalloc(shape->tx_size + shape->rx_size, sizeof(*lane->tx.frames),
				   GFP_KERNEL);
	if (!lane->tx.frames)
		goto free_lane;

	lane->traffic = traffic;
	lane->tx.mask = shape->tx_size - 1;
	lane->rx.frames = lane->tx.frames + shape->tx_size;
	lane->rx.mask = shape->rx_size - 1;
	lane->tx.ring = tb_ring_alloc_tx(nhi, -1, shape->tx_size, flags);
	if (!lane->tx.ring)
		goto free_lane;
	/* The TX allocator takes no poll hook, but the interrupt code honours one. */
	lane->tx.ring->start_poll = ring_interrupted;
	lane->tx.ring->poll_data = &lane->tx;

	lane->rx.ring = tb_ring_alloc_rx(nhi, -1, shape->rx_size, flags,
					 shape->flow_control ? lane->tx.ring->hop : 0,
					 BIT(TAG_START), BIT(TAG_HEADER) | BIT(TAG_DATA),
					 ring_interrupted, &lane->rx);
	if (!lane->rx.ring)
		goto free_tx;

	/*
	 * A descriptor names one frame, so no segment is too long. The core maps
	 * no lists and leaves PCI's 64 KiB, which a dma-buf's exporter may exceed.
	 * With a limit near 4 GiB, the sum of two merged segments could overflow.
	 */
	dma_set_max_seg_size(strix_lane_dma_device(lane), SZ_2G);
	return lane;

free_tx:
	tb_ring_free(lane->tx.ring);
free_lane:
	kvfree(lane->tx.frames);
	kfree(lane);
	return NULL;
}
EXPORT_SYMBOL_GPL(strix_lane_create);

void strix_lane_destroy(struct strix_lane *lane)
{
	strix_lane_stop(lane);
	tb_ring_free(lane->rx.ring);
	tb_ring_free(lane->tx.ring);
	kvfree(lane->tx.frames);
	kfree(lane);
}
EXPORT_SYMBOL_GPL(strix_lane_destroy);

static void ring_start(struct strix_ring *ring, struct napi_struct *napi)
{
	ring->done = ring->posted;
	ring->masked = false;
	ring->running = true;
	WRITE_ONCE(ring->napi, napi);
	tb_ring_start(ring->ring);
}

/* On return the controller has let go of every buffer that the ring held. */
static void ring_stop(struct strix_ring *ring)
{
	int irq = ring->ring->irq;

	if (!ring->running)
		return;
	ring->running = false;
	WRITE_ONCE(ring->napi, NULL);

	/* The core warns on stopping a masked ring, and any interrupt would mask it again. */
	if (irq > 0)
		disable_irq(irq);
	tb_ring_poll_complete(ring->ring);
	tb_ring_stop(ring->ring);
	if (irq > 0)
		enable_irq(irq);

	/* The core's disabling write is posted. A read cannot pass it. */
	ioread32(ring->ring->nhi->iobase);
}

void strix_lane_start(struct strix_lane *lane, struct napi_struct *napi)
{
	ring_start(&lane->tx, napi);
	ring_start(&lane->rx, napi);
}
EXPORT_SYMBOL_GPL(strix_lane_start);

void strix_lane_stop(struct strix_lane *lane)
{
	ring_stop(&lane->tx);
	ring_stop(&lane->rx);
}
EXPORT_SYMBOL_GPL(strix_lane_stop);

/* The only way to withdraw descriptors. It can hang the ring, so it is for stalled ones. */
void strix_ring_restart(struct strix_ring *ring)
{
	struct napi_struct *napi = ring->napi;

	ring_stop(ring);
	ring_start(ring, napi);
}
EXPORT_SYMBOL_GPL(strix_ring_restart);

/*
 * Polling never refills a ring from the core's software queue, so the user
 * keeps fewer than the ring's size pending, in both directions.
 */
void strix_lane_send(struct strix_lane *lane, dma_addr_t dma, u32 length,
		     enum strix_frame_kind kind)
{
	struct ring_frame *frame = &lane->tx.frames[lane->tx.posted & lane->tx.mask];

	frame->buffer_phy = dma;
	frame->size = length % STRIX_FRAME_SIZE;	/* 0 stands for a full frame */
	frame->sof = TAG_START;
	frame->eof = kind == STRIX_FRAME_DATA ? TAG_DATA : TAG_HEADER;
	lane->tx.posted++;
	WRITE_ONCE(lane->traffic->tx_bytes, lane->traffic->tx_bytes + length);
	tb_ring_tx(lane->tx.ring, frame);
}
EXPORT_SYMBOL_GPL(strix_lane_send);

/* Retires the oldest TX descriptor, if the controller has finished with it. */
bool strix_lane_sent(struct strix_lane *lane)
{
	if (!strix_ring_pending(&lane->tx) || !tb_ring_poll(lane->tx.ring))
		return false;
	lane->tx.done++;
	return true;
}
EXPORT_SYMBOL_GPL(strix_lane_sent);

void strix_lane_post_rx(struct strix_lane *lane, dma_addr_t dma)
{
	struct ring_frame *frame = &lane->rx.frames[lane->rx.posted++ & lane->rx.mask];

	frame->buffer_phy = dma;
	tb_ring_rx(lane->rx.ring, frame);
}
EXPORT_SYMBOL_GPL(strix_lane_post_rx);

/* If the oldest RX descriptor has been filled, retires it and sets @frame's length and kind. */
bool strix_lane_receive(struct strix_lane *lane, struct strix_frame *frame)
{
	struct ring_frame *done = tb_ring_poll(lane->rx.ring);

	if (!done)
		return false;
	/* The payload is read only after the descriptor that announces it. */
	dma_rmb();
	lane->rx.done++;

	frame->length = done->size ?: STRIX_FRAME_SIZE;
	WRITE_ONCE(lane->traffic->rx_bytes, lane->traffic->rx_bytes + frame->length);
	if (done->flags & (RING_DESC_CRC_ERROR | RING_DESC_BUFFER_OVERRUN))
		frame->kind = STRIX_FRAME_DAMAGED;
	else if (done->eof == TAG_HEADER)
		frame->kind = STRIX_FRAME_HEADER;
	else
		frame->kind = done->eof == TAG_DATA ? STRIX_FRAME_DATA : STRIX_FRAME_DAMAGED;
	return true;
}
EXPORT_SYMBOL_GPL(strix_lane_receive);

/*
 * Returns true if the ring was masked. The caller must then poll it once more:
 * what completed while it was masked may raise no interrupt.
 */
bool strix_ring_unmask(struct strix_ring *ring)
{
	if (!READ_ONCE(ring->masked))
		return false;
	WRITE_ONCE(ring->masked, false);
	tb_ring_poll_complete(ring->ring);
	return true;
}
EXPORT_SYMBOL_GPL(strix_ring_unmask);
