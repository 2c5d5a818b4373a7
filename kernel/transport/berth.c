// SPDX-License-Identifier: GPL-2.0
/* Moves buffers in and out of a lane's rings, and keeps each until its descriptor is done. */
#include "trace.h"
#include "transport/peer.h"

/* Restocking costs a register write per buffer, so a lone small message is spared it. */
#define STOCK_BATCH	16

/* The lane is idle until a grant goes out, so that has few pages. The rest follow in batches. */
#define GRANT_FIRST	8
#define GRANT_BATCH	32

u32 strix_io_backlog(struct strix_session *s, u32 lane)
{
	struct strix_berth *berth = &strix_session_peer(s)->berths[lane];

	return berth->stalled ? STRIX_TX_RING : strix_ring_pending(&berth->lane->tx);
}

u32 strix_io_stocked(struct strix_session *s, u32 lane)
{
	struct strix_berth *berth = &strix_session_peer(s)->berths[lane];

	return berth->rx_stalled ? 0 : strix_ring_pending(&berth->lane->rx);
}

void strix_io_release(struct strix_session *s, struct strix_frame *frame)
{
	strix_pool_put(&strix_session_peer(s)->rx_pool, strix_frame_page(frame));
}

/* If the frame is in a @page of the pool, the descriptor takes a reference to that. */
void strix_berth_post(struct strix_peer *peer, u32 lane, dma_addr_t dma, u32 length,
		      enum strix_frame_kind kind, struct strix_page *page)
{
	struct strix_berth *berth = &peer->berths[lane];

	if (!strix_ring_pending(&berth->lane->tx))
		berth->tx_moved_at = peer->now;
	if (page)
		page->refs++;
	berth->tx[berth->lane->tx.posted % STRIX_TX_RING].page = page;
	trace_strix_frame_sent(lane, kind, length);
	strix_lane_send(berth->lane, dma, length, kind);
}

void strix_berth_post_page(struct strix_peer *peer, u32 lane, struct strix_page *page, u32 offset,
			   u32 length, enum strix_frame_kind kind)
{
	dma_addr_t dma = page->dma[strix_lane_link(lane)];

	dma_sync_single_for_device(peer->berths[lane].dev, dma, offset + length, DMA_TO_DEVICE);
	strix_berth_post(peer, lane, dma + offset, length, kind, page);
}

/* Holds @claim until all that has been posted is done: descriptors complete in order. */
void strix_berth_claim(struct strix_berth *berth, struct strix_claim claim)
{
	strix_claim_get(claim);
	berth->tx[(berth->lane->tx.posted - 1) % STRIX_TX_RING].claim = claim;
	berth->tx_claims++;
}

static void let_go(struct strix_peer *peer, struct strix_berth *berth, struct strix_tx_hold *hold)
{
	if (hold->page)
		strix_pool_put(&peer->tx_pool, hold->page);
	if (hold->claim.loan) {
		berth->tx_claims--;
		strix_claim_put(peer, hold->claim);
	}
	*hold = (struct strix_tx_hold){};
}

/* Returns true if any frame has left since the last call. */
bool strix_berth_reap(struct strix_peer *peer, struct strix_berth *berth)
{
	u32 first = berth->lane->tx.done, done = first;

	while (strix_lane_sent(berth->lane))
		let_go(peer, berth, &berth->tx[done++ % STRIX_TX_RING]);
	if (done == first)
		return false;
	berth->tx_moved_at = peer->now;
	return true;
}

/* Hands up to @budget frames to the session, and returns how many. */
u32 strix_berth_harvest(struct strix_peer *peer, u32 lane, u32 budget)
{
	struct strix_berth *berth = &peer->berths[lane];
	u32 count;

	for (count = 0; count < budget; count++) {
		struct strix_page **slot = &berth->rx[berth->lane->rx.done % STRIX_RX_RING];
		struct strix_page *page = *slot;
		struct strix_frame placed, *frame = page ? &page->frame : &placed;

		if (!strix_lane_receive(berth->lane, frame))
			break;
		trace_strix_frame_received(lane, frame->kind, frame->length);
		if (!page) {
			strix_grant_placed(&peer->session, lane, frame);
			continue;
		}
		*slot = NULL;
		dma_sync_single_for_cpu(berth->dev, page->dma[strix_lane_link(lane)],
					STRIX_FRAME_SIZE, DMA_FROM_DEVICE);
		strix_session_receive(&peer->session, lane, frame, peer->now);
	}
	return count;
}

static void stock_from_pool(struct strix_peer *peer, u32 lane)
{
	struct strix_berth *berth = &peer->berths[lane];
	struct strix_page *page = strix_pool_get(&peer->rx_pool);
	dma_addr_t dma = page->dma[strix_lane_link(lane)];

	berth->rx[berth->lane->rx.posted % STRIX_RX_RING] = page;
	dma_sync_single_for_device(berth->dev, dma, STRIX_FRAME_SIZE, DMA_FROM_DEVICE);
	strix_lane_stock(berth->lane, dma);
}

/*
 * Returns true if it has left some for the next round. The pool runs dry only
 * if the peer overruns its window, which then starves itself.
 */
bool strix_berth_stock(struct strix_peer *peer, u32 lane)
{
	struct strix_lane *rings = peer->berths[lane].lane;
	u32 depth = strix_grant_depth(&peer->session, lane), placed = 0;

	if (depth == STRIX_RX_RING - 1 && strix_ring_pending(&rings->rx) + STOCK_BATCH > depth)
		return false;
	while (strix_ring_pending(&rings->rx) < depth && peer->rx_pool.free) {
		int frame = strix_grant_stock(&peer->session, lane);

		if (frame < 0) {
			stock_from_pool(peer, lane);
			continue;
		}
		strix_lane_stock(rings, strix_landing_page(peer, lane, frame));
		if (++placed == GRANT_BATCH ||
		    frame == peer->session.grants[lane].share.first + GRANT_FIRST)
			return true;
	}
	return false;
}

/* These two take back all that a ring held when it was stopped. */
void strix_berth_clear_tx(struct strix_peer *peer, struct strix_berth *berth)
{
	for (u32 i = 0; i < STRIX_TX_RING; i++)
		let_go(peer, berth, &berth->tx[i]);
	berth->stalled = false;
}

void strix_berth_clear_rx(struct strix_peer *peer, u32 lane)
{
	struct strix_berth *berth = &peer->berths[lane];

	strix_grant_withdrawn(&peer->session, lane);
	berth->rx_stalled = false;
	berth->rx_overdue = false;
	for (u32 i = 0; i < STRIX_RX_RING; i++) {
		if (berth->rx[i])
			strix_pool_put(&peer->rx_pool, berth->rx[i]);
		berth->rx[i] = NULL;
	}
}
