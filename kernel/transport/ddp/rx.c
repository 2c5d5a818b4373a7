// SPDX-License-Identifier: GPL-2.0
/* Receives direct transfers: answers each RTS, and holds the pages until no descriptor has them. */
#include "transport/peer.h"

/*
 * After ABORT_NS without a frame, the peer is asked to use up the descriptors with
 * filler. After RESTART_NS, it is asked to pause the lane so that the ring can restart.
 */
#define ABORT_NS	(450 * NSEC_PER_MSEC)
#define RESTART_NS	(900 * NSEC_PER_MSEC)

#define for_each_ddp_lane(lane, ddp_rx) \
	for (unsigned long lanes_ = (ddp_rx)->lanes, lane; \
	     lanes_ && (lane = __ffs(lanes_), true); lanes_ &= lanes_ - 1)

/* Only stores the RTS, because the session is in mid-delivery. False if it makes no sense. */
bool strix_ddp_rx_rts(struct strix_peer *peer, const struct strix_ddp_packet *rts,
		      struct strix_reader *ulp_header)
{
	struct strix_ddp_rx *ddp_rx = &peer->ddp_rx;

	if (ddp_rx->has_rts ||
	    !strix_reader_copy(ulp_header, ddp_rx->rts_ulp_header, STRIX_DDP_ULP_HEADER_SIZE))
		return false;
	ddp_rx->rts = *rts;
	ddp_rx->has_rts = true;
	return true;
}

/* A peer that keeps to two transfers at a time cannot fill the queue. */
static void reply(struct strix_ddp_rx *ddp_rx, enum strix_ddp_op op)
{
	struct strix_ddp_packet packet = { .op = op };

	kfifo_put(&ddp_rx->replies, packet);
}

/* Into an empty run, so that the sender learns of a transfer before any ACK that covers it. */
void strix_ddp_rx_reply(struct strix_builder *builder)
{
	struct strix_ddp_packet packet;

	while (kfifo_get(&builder->peer->ddp_rx.replies, &packet))
		memcpy(strix_builder_packet(builder, STRIX_ULP_DDP, sizeof(packet)), &packet,
		       sizeof(packet));
}

/* The lanes of the RTS that can take a stripe for @region, by our numbers. */
static u32 usable_lanes(struct strix_peer *peer, struct strix_region *region)
{
	u32 lanes = 0;

	for (u32 lane = 0; lane < STRIX_LANES; lane++)
		if (strix_stripe_rx_possible(&peer->session, lane) &&
		    !peer->lane_io[lane].rx_overdue &&
		    (peer->ddp_rx.rts.lanes & BIT(peer->session.rx[lane].peer_lane)) &&
		    strix_region_addresses(region, strix_lane_link(lane)))
			lanes |= BIT(lane);
	return lanes;
}

static bool accept_rts(struct strix_peer *peer)
{
	struct strix_ulp *ulp = peer->ulps[STRIX_ULP_VERBS];
	struct strix_ddp_packet packet = { .op = STRIX_DDP_CTS };
	struct strix_ddp_rx *ddp_rx = &peer->ddp_rx;
	struct strix_session *s = &peer->session;
	struct strix_extent to = { .length = le32_to_cpu(ddp_rx->rts.length) };

	if (!s->direct || !ulp || !ulp->ddp_resolve(ulp, ddp_rx->rts_ulp_header, &to))
		return false;
	ddp_rx->layout = (struct strix_ddp_layout){ offset_in_page(to.offset), to.length };
	if (!strix_ddp_layout_valid(ddp_rx->layout) || !to.ref.region->writable)
		return false;
	ddp_rx->lanes = usable_lanes(peer, to.ref.region);
	if (!ddp_rx->lanes)
		return false;

	strix_zc_get(to.ref);
	ddp_rx->to = to;
	memcpy(ddp_rx->ulp_header, ddp_rx->rts_ulp_header, STRIX_DDP_ULP_HEADER_SIZE);
	ddp_rx->arrived = 0;
	ddp_rx->moved_at = peer->now;

	packet.page_offset = cpu_to_le16(ddp_rx->layout.page_offset);
	packet.length = cpu_to_le32(ddp_rx->layout.length);
	for_each_ddp_lane(lane, ddp_rx)
		packet.lanes |= BIT(s->rx[lane].peer_lane);
	for_each_ddp_lane(lane, ddp_rx) {
		u32 theirs = s->rx[lane].peer_lane;
		struct strix_stripe range = strix_ddp_stripe(ddp_rx->layout, packet.lanes, theirs);

		packet.starts[theirs] =
			cpu_to_le32(strix_stripe_rx_open(s, lane, ddp_rx->layout, range));
	}
	kfifo_put(&ddp_rx->replies, packet);
	return true;
}

/* The mapping lasts as long as the lane's ring runs. */
dma_addr_t strix_ddp_rx_page(struct strix_peer *peer, u32 lane, u32 frame)
{
	const struct strix_extent *to = &peer->ddp_rx.to;

	return strix_region_addresses(to->ref.region,
				      strix_lane_link(lane))[(to->offset >> PAGE_SHIFT) + frame];
}

/* Copies a partial first page into place, and lists the frames at the end. Returns their length. */
static u32 gather_copied(struct strix_peer *peer, struct kvec *tail)
{
	struct strix_ddp_rx *ddp_rx = &peer->ddp_rx;
	void *first = ddp_rx->to.ref.region->pages[ddp_rx->to.offset >> PAGE_SHIFT];
	u32 length = 0;

	for_each_ddp_lane(lane, ddp_rx) {
		const struct strix_stripe_rx *stripe = &peer->session.stripes[lane];

		for (u32 i = 0; i < stripe->copied_count; i++) {
			const struct strix_frame *frame = stripe->copied[i];

			if (!i && !stripe->range.first && ddp_rx->layout.page_offset) {
				memcpy(first + ddp_rx->layout.page_offset, frame->data,
				       frame->length);
				peer->stats.placed_bytes -= frame->length;
				continue;
			}
			*tail++ = (struct kvec){ frame->data, frame->length };
			length += frame->length;
		}
	}
	return length;
}

static void finish(struct strix_peer *peer)
{
	struct strix_ulp *ulp = peer->ulps[STRIX_ULP_VERBS];
	struct strix_ddp_rx *ddp_rx = &peer->ddp_rx;
	struct strix_zc_ref ref = ddp_rx->to.ref;
	struct kvec vec[STRIX_DDP_COPIED];
	struct strix_reader tail = { .vec = vec };
	bool placed = !ddp_rx->cancelled && ulp;

	for_each_ddp_lane(lane, ddp_rx)
		placed &= peer->session.stripes[lane].state == STRIX_STRIPE_FILLED;
	if (placed)
		tail.left = gather_copied(peer, vec);
	if (!ddp_rx->orphaned)
		reply(ddp_rx, placed ? STRIX_DDP_PLACED : STRIX_DDP_DECLINED);

	ddp_rx->to.ref = (struct strix_zc_ref){};
	strix_zc_put(peer, ref);
	if (placed) {
		peer->stats.placed_bytes += ddp_rx->layout.length - tail.left;
		ulp->ddp_placed(ulp, ddp_rx->ulp_header, ddp_rx->layout.length - tail.left, &tail);
	} else {
		peer->stats.spoiled_transfers++;
	}

	for_each_ddp_lane(lane, ddp_rx)
		strix_stripe_rx_close(&peer->session, lane);
	ddp_rx->lanes = 0;
	ddp_rx->cancelled = false;
	ddp_rx->orphaned = false;
}

/* Returns true while any descriptor points at the pages, or may yet. */
static bool pages_in_use(struct strix_peer *peer)
{
	struct strix_ddp_rx *ddp_rx = &peer->ddp_rx;
	bool busy = false;
	u32 arrived = 0;
	u64 silence;

	for_each_ddp_lane(lane, ddp_rx) {
		const struct strix_stripe_rx *stripe = &peer->session.stripes[lane];

		arrived += stripe->arrived - stripe->range.first;
	}
	if (arrived != ddp_rx->arrived)
		ddp_rx->moved_at = peer->now;
	ddp_rx->arrived = arrived;
	/* Nothing has timed out while its frames may still be in a ring. */
	silence = peer->caught_up ? peer->now - ddp_rx->moved_at : 0;

	for_each_ddp_lane(lane, ddp_rx) {
		struct strix_lane_io *io = &peer->lane_io[lane];

		if (silence >= ABORT_NS)
			strix_stripe_rx_abort(&peer->session, lane);
		if (!strix_stripe_rx_busy(&peer->session.stripes[lane]))
			continue;
		busy = true;
		if (silence >= RESTART_NS && io->lane && !io->rx_overdue) {
			io->rx_overdue = true;
			strix_peer_kick_links(peer, false);
		}
	}
	return busy;
}

/* Returns true if a transfer has begun or ended, so that the RX rings need refilling. */
bool strix_ddp_rx_poll(struct strix_peer *peer)
{
	struct strix_ddp_rx *ddp_rx = &peer->ddp_rx;

	if (ddp_rx->lanes ? pages_in_use(peer) : !ddp_rx->has_rts)
		return false;
	if (ddp_rx->lanes)
		finish(peer);
	if (ddp_rx->has_rts && !accept_rts(peer))
		reply(ddp_rx, STRIX_DDP_DECLINED);
	ddp_rx->has_rts = false;
	return true;
}

u64 strix_ddp_rx_deadline(struct strix_peer *peer)
{
	const struct strix_ddp_rx *ddp_rx = &peer->ddp_rx;

	if (!ddp_rx->lanes || peer->now >= ddp_rx->moved_at + RESTART_NS)
		return STRIX_NEVER;
	return ddp_rx->moved_at + (peer->now < ddp_rx->moved_at + ABORT_NS ? ABORT_NS : RESTART_NS);
}

static void cancel(struct strix_peer *peer)
{
	peer->ddp_rx.cancelled = true;
	for_each_ddp_lane(lane, &peer->ddp_rx)
		strix_stripe_rx_abort(&peer->session, lane);
}

/* Fails a transfer into the pages of @flow or @region. Its reference goes in bounded time. */
void strix_ddp_rx_cancel(struct strix_peer *peer, struct strix_flow *flow,
			 struct strix_region *region)
{
	struct strix_zc_ref ref = peer->ddp_rx.to.ref;

	if (ref.zc && (ref.zc->flow == flow || ref.region == region))
		cancel(peer);
}

/* The descriptors outlive the session, and the next one's reports go on marking their lanes. */
void strix_ddp_rx_end_session(struct strix_peer *peer)
{
	struct strix_ddp_rx *ddp_rx = &peer->ddp_rx;

	ddp_rx->has_rts = false;
	kfifo_reset(&ddp_rx->replies);
	if (!ddp_rx->lanes)
		return;
	ddp_rx->orphaned = true;
	cancel(peer);
}
