// SPDX-License-Identifier: GPL-2.0
#include "trace.h"
#include "transport/lane_io.h"
#include "transport/region.h"

void strix_zc_get(struct strix_zc_ref ref)
{
	ref.zc->refs++;
	ref.zc->flow->refs++;
	ref.region->refs++;
}

void strix_zc_put(struct strix_peer *peer, struct strix_zc_ref ref)
{
	struct strix_flow *flow = ref.zc->flow;

	flow->refs--;
	ref.region->refs--;
	if (!--ref.zc->refs)
		flow->ops->zc_released(flow);
	if (flow->refs && ref.region->refs && peer->zero_copy)
		return;
	/* Sleepers test their count under the lock, so they cannot slip past this. */
	if (waitqueue_active(&peer->zc_released))
		wake_up_all(&peer->zc_released);
}

static void post_tx(struct strix_peer *peer, u32 lane, dma_addr_t dma, u32 length,
		    enum strix_frame_kind kind, struct strix_tx_hold hold)
{
	struct strix_lane_io *io = &peer->lane_io[lane];

	if (io->tx_head == io->tx_tail)
		io->tx_moved_at = peer->now;
	io->tx[io->tx_head++ % STRIX_TX_RING] = hold;
	trace_strix_frame_sent(lane, kind, length);
	strix_lane_send(io->lane, dma, length, kind);
}

/* Sends a data frame from a region's page. Returns false if the caller has to copy it instead. */
bool strix_lane_io_post_region(struct strix_peer *peer, u32 lane, struct strix_zc_ref ref,
			       u32 index, u32 offset, u32 length)
{
	const dma_addr_t *dma =
		peer->zero_copy ? strix_region_addresses(ref.region, strix_lane_link(lane)) : NULL;

	if (!dma || (offset && !peer->session.tx[lane].unaligned))
		return false;
	strix_zc_get(ref);
	peer->lane_io[lane].tx_refs++;
	post_tx(peer, lane, dma[index] + offset, length, STRIX_FRAME_DATA,
		(struct strix_tx_hold){ .ref = ref });
	return true;
}

void strix_lane_io_post_page(struct strix_peer *peer, u32 lane, struct strix_page *page, u32 offset,
			     u32 length, enum strix_frame_kind kind)
{
	dma_addr_t dma = strix_dma_for_device(&peer->tx_pool.maps[strix_lane_link(lane)],
					      page->index);

	page->refs++;
	post_tx(peer, lane, dma + offset, length, kind, (struct strix_tx_hold){ .page = page });
}

/* Retires the descriptors that are done, which is all of them if the ring has been @stopped. */
void strix_lane_io_clean_tx(struct strix_peer *peer, struct strix_lane_io *io, bool stopped)
{
	while (io->tx_tail != io->tx_head && (stopped || strix_lane_sent(io->lane))) {
		struct strix_tx_hold hold = io->tx[io->tx_tail++ % STRIX_TX_RING];

		io->tx_moved_at = peer->now;
		if (hold.page) {
			strix_pool_put(&peer->tx_pool, hold.page);
		} else {
			io->tx_refs--;
			strix_zc_put(peer, hold.ref);
		}
	}
	io->tx_stalled &= !stopped;
}
