// SPDX-License-Identifier: GPL-2.0
/* Moves buffers in and out of a lane's rings, and keeps each until its descriptor is done. */
#include "trace.h"
#include "transport/peer.h"

/* Restocking costs a register write per buffer, so a lone small message is spared it. */
#define STOCK_BATCH	16

u32 strix_io_backlog(struct strix_session *s, u32 lane)
{
	struct strix_berth *berth = &strix_session_peer(s)->berths[lane];

	return berth->stalled ? STRIX_TX_RING : strix_ring_pending(&berth->lane->tx);
}

u32 strix_io_stocked(struct strix_session *s, u32 lane)
{
	return strix_ring_pending(&strix_session_peer(s)->berths[lane].lane->rx);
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

		if (!page || !strix_lane_receive(berth->lane, &page->frame))
			break;
		*slot = NULL;
		dma_sync_single_for_cpu(berth->dev, page->dma[strix_lane_link(lane)],
					STRIX_FRAME_SIZE, DMA_FROM_DEVICE);
		trace_strix_frame_received(lane, page->frame.kind, page->frame.length);
		strix_session_receive(&peer->session, lane, &page->frame, peer->now);
	}
	return count;
}

/* The pool runs dry only if the peer overruns its window, which then starves itself. */
void strix_berth_stock(struct strix_peer *peer, u32 lane)
{
	struct strix_berth *berth = &peer->berths[lane];
	struct strix_ring *ring = &berth->lane->rx;

	if (strix_ring_pending(ring) + STOCK_BATCH >= STRIX_RX_RING)
		return;
	while (strix_ring_pending(ring) < STRIX_RX_RING - 1 && peer->rx_pool.free) {
		struct strix_page *page = strix_pool_get(&peer->rx_pool);
		dma_addr_t dma = page->dma[strix_lane_link(lane)];

		berth->rx[ring->posted % STRIX_RX_RING] = page;
		dma_sync_single_for_device(berth->dev, dma, STRIX_FRAME_SIZE, DMA_FROM_DEVICE);
		strix_lane_stock(berth->lane, dma);
	}
}

/* These two take back all that a ring held when it was stopped. */
void strix_berth_clear_tx(struct strix_peer *peer, struct strix_berth *berth)
{
	for (u32 i = 0; i < STRIX_TX_RING; i++)
		let_go(peer, berth, &berth->tx[i]);
	berth->stalled = false;
}

void strix_berth_clear_rx(struct strix_peer *peer, struct strix_berth *berth)
{
	for (u32 i = 0; i < STRIX_RX_RING; i++) {
		if (berth->rx[i])
			strix_pool_put(&peer->rx_pool, berth->rx[i]);
		berth->rx[i] = NULL;
	}
}
