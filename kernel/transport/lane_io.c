// SPDX-License-Identifier: GPL-2.0
/* Moves buffers in and out of a lane's rings, and keeps each until its descriptor is done. */
#include "trace.h"
#include "transport/peer.h"

/* Refilling costs a register write per buffer, so a lone small message is spared it. */
#define REFILL_BATCH	16

/*
 * The lane is idle until the CTS goes out, so that waits for few pages. The
 * rest follow in batches.
 */
#define STRIPE_FIRST	8
#define STRIPE_BATCH	32

u32 strix_io_backlog(struct strix_session *s, u32 lane)
{
	struct strix_lane_io *io = &strix_session_peer(s)->lane_io[lane];

	return io->stalled ? STRIX_TX_RING : strix_ring_pending(&io->lane->tx);
}

u32 strix_io_rx_posted(struct strix_session *s, u32 lane)
{
	struct strix_lane_io *io = &strix_session_peer(s)->lane_io[lane];

	return io->rx_stalled ? 0 : strix_ring_pending(&io->lane->rx);
}

void strix_io_release(struct strix_session *s, struct strix_frame *frame)
{
	strix_pool_put(&strix_session_peer(s)->rx_pool, strix_frame_page(frame));
}

/* If the frame is in a @page of the pool, the descriptor takes a reference to that. */
void strix_lane_io_post(struct strix_peer *peer, u32 lane, dma_addr_t dma, u32 length,
			enum strix_frame_kind kind, struct strix_page *page)
{
	struct strix_lane_io *io = &peer->lane_io[lane];

	if (!strix_ring_pending(&io->lane->tx))
		io->tx_moved_at = peer->now;
	if (page)
		page->refs++;
	io->tx[io->lane->tx.posted % STRIX_TX_RING].page = page;
	trace_strix_frame_sent(lane, kind, length);
	strix_lane_send(io->lane, dma, length, kind);
}

void strix_lane_io_post_page(struct strix_peer *peer, u32 lane, struct strix_page *page, u32 offset,
			     u32 length, enum strix_frame_kind kind)
{
	dma_addr_t dma = page->dma[strix_lane_link(lane)];

	dma_sync_single_for_device(peer->lane_io[lane].dev, dma, offset + length, DMA_TO_DEVICE);
	strix_lane_io_post(peer, lane, dma + offset, length, kind, page);
}

/* Holds @ref until all that has been posted is done: descriptors complete in order. */
void strix_lane_io_hold(struct strix_lane_io *io, struct strix_zc_ref ref)
{
	strix_zc_get(ref);
	io->tx[(io->lane->tx.posted - 1) % STRIX_TX_RING].ref = ref;
	io->tx_refs++;
}

static void let_go(struct strix_peer *peer, struct strix_lane_io *io, struct strix_tx_hold *hold)
{
	if (hold->page)
		strix_pool_put(&peer->tx_pool, hold->page);
	if (hold->ref.zc) {
		io->tx_refs--;
		strix_zc_put(peer, hold->ref);
	}
	*hold = (struct strix_tx_hold){};
}

/* Returns true if any frame has left since the last call. */
bool strix_lane_io_clean_tx(struct strix_peer *peer, struct strix_lane_io *io)
{
	u32 first = io->lane->tx.done, done = first;

	while (strix_lane_sent(io->lane))
		let_go(peer, io, &io->tx[done++ % STRIX_TX_RING]);
	if (done == first)
		return false;
	io->tx_moved_at = peer->now;
	return true;
}

/* Hands up to @budget frames to the session, and returns how many. */
u32 strix_lane_io_clean_rx(struct strix_peer *peer, u32 lane, u32 budget)
{
	struct strix_lane_io *io = &peer->lane_io[lane];
	u32 count;

	for (count = 0; count < budget; count++) {
		struct strix_page **slot = &io->rx[io->lane->rx.done % STRIX_RX_RING];
		struct strix_page *page = *slot;
		struct strix_frame placed, *frame = page ? &page->frame : &placed;

		if (!strix_lane_receive(io->lane, frame))
			break;
		trace_strix_frame_received(lane, frame->kind, frame->length);
		if (!page) {
			strix_stripe_rx_placed(&peer->session, lane, frame);
			continue;
		}
		*slot = NULL;
		dma_sync_single_for_cpu(io->dev, page->dma[strix_lane_link(lane)],
					STRIX_FRAME_SIZE, DMA_FROM_DEVICE);
		strix_session_receive(&peer->session, lane, frame, peer->now);
	}
	return count;
}

static void refill_from_pool(struct strix_peer *peer, u32 lane)
{
	struct strix_lane_io *io = &peer->lane_io[lane];
	struct strix_page *page = strix_pool_get(&peer->rx_pool);
	dma_addr_t dma = page->dma[strix_lane_link(lane)];

	io->rx[io->lane->rx.posted % STRIX_RX_RING] = page;
	dma_sync_single_for_device(io->dev, dma, STRIX_FRAME_SIZE, DMA_FROM_DEVICE);
	strix_lane_post_rx(io->lane, dma);
}

/*
 * Returns true if it has left some for the next pass. The pool runs dry only if
 * the peer overruns its window, which then starves itself.
 */
bool strix_lane_io_refill_rx(struct strix_peer *peer, u32 lane)
{
	struct strix_lane *rings = peer->lane_io[lane].lane;
	u32 depth = strix_stripe_rx_depth(&peer->session, lane), placed = 0;

	if (depth == STRIX_RX_RING - 1 && strix_ring_pending(&rings->rx) + REFILL_BATCH > depth)
		return false;
	while (strix_ring_pending(&rings->rx) < depth && peer->rx_pool.free) {
		int frame = strix_stripe_rx_refill(&peer->session, lane);

		if (frame < 0) {
			refill_from_pool(peer, lane);
			continue;
		}
		strix_lane_post_rx(rings, strix_ddp_rx_page(peer, lane, frame));
		if (++placed == STRIPE_BATCH ||
		    frame == peer->session.stripes[lane].range.first + STRIPE_FIRST)
			return true;
	}
	return false;
}

/* These two take back all that a ring held when it was stopped. */
void strix_lane_io_clear_tx(struct strix_peer *peer, struct strix_lane_io *io)
{
	for (u32 i = 0; i < STRIX_TX_RING; i++)
		let_go(peer, io, &io->tx[i]);
	io->stalled = false;
}

void strix_lane_io_clear_rx(struct strix_peer *peer, u32 lane)
{
	struct strix_lane_io *io = &peer->lane_io[lane];

	strix_stripe_rx_withdrawn(&peer->session, lane);
	io->rx_stalled = false;
	io->rx_overdue = false;
	for (u32 i = 0; i < STRIX_RX_RING; i++) {
		if (io->rx[i])
			strix_pool_put(&peer->rx_pool, io->rx[i]);
		io->rx[i] = NULL;
	}
}
