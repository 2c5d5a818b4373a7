// SPDX-License-Identifier: GPL-2.0
/*
 * Shares the session among flows. One that was idle goes first, and may use the
 * reserves for a single frame. That is what keeps acknowledgments, pings and
 * small messages moving beside a bulk transfer. One that wants more than a turn
 * joins a round robin, a run at a time. In both queues, groups of flows take
 * turns before the flows within them do.
 */
#include "transport/peer.h"

void strix_scheduler_init(struct strix_peer *peer)
{
	INIT_LIST_HEAD(&peer->fresh);
	INIT_LIST_HEAD(&peer->backlogged);
	strix_flow_group_init(&peer->own_flows);
}

static struct strix_flow_group *group_of(struct strix_peer *peer, struct strix_flow *flow)
{
	return flow->group ?: &peer->own_flows;
}

void strix_flow_wake(struct strix_peer *peer, struct strix_flow *flow)
{
	lockdep_assert_held(&peer->lock);
	if (!strix_flow_queued(flow))
		strix_fair_add(&peer->fresh, &group_of(peer, flow)->fresh, &flow->node);
}

/* Takes the flow out of its queue, and cancels its zero-copy packets. */
void strix_flow_withdraw(struct strix_peer *peer, struct strix_flow *flow)
{
	lockdep_assert_held(&peer->lock);
	list_del_init(&flow->node);
	if (flow->refs)
		strix_zc_cancel(peer, flow, NULL);
}

/* The wait ends because a ring that stalls while it holds a reference is restarted. */
void strix_flow_drain(struct strix_peer *peer, struct strix_flow *flow)
{
	wait_event(peer->zc_released, strix_peer_refs_dropped(peer, &flow->refs));
}

/* May the run have data frames? */
bool strix_builder_is_bulk(const struct strix_builder *builder)
{
	return builder->bulk;
}

/* How long a packet still fits in the header frame. */
u32 strix_builder_room(const struct strix_builder *builder)
{
	if (builder->rtx->count || builder->length >= STRIX_PACKET_INLINE)
		return 0;
	return STRIX_PACKET_INLINE - builder->length;
}

/* Adds a packet for which there is room. The caller writes all @length bytes. */
void *strix_builder_packet(struct strix_builder *builder, enum strix_ulp_id ulp, u32 length)
{
	void *start = builder->rtx->head->frame.data + sizeof(struct strix_header) +
		      builder->length;
	struct strix_packet_header *hdr = start;
	u32 span = strix_packet_span(length);

	/* The padding must not show what the page carried before. */
	memset(start + span - STRIX_PACKET_ALIGN, 0, STRIX_PACKET_ALIGN);
	*hdr = (struct strix_packet_header){ .length = cpu_to_le16(length), .ulp = ulp };
	builder->rtx->last_packet = builder->length;
	builder->length += span;
	return hdr + 1;
}

static struct strix_segment *add_segment(struct strix_builder *builder, u32 length)
{
	struct strix_segment *segment = &builder->rtx->segments[builder->rtx->count++];

	*segment = (struct strix_segment){ .length = length };
	builder->data_bytes += length;
	return segment;
}

/* Continues the last packet of a bulk run with a data frame, which the caller writes. */
void *strix_builder_data_frame(struct strix_builder *builder, u32 length)
{
	struct strix_segment *segment = add_segment(builder, length);

	segment->page = strix_pool_get(&builder->peer->tx_pool);
	return segment->page->frame.data;
}

/*
 * Continues the last packet with a piece of one of @region's pages, which is
 * not copied. A run refers to one region only. Returns false if the run is
 * full.
 */
bool strix_builder_add_page(struct strix_builder *builder, struct strix_zc *zc,
			    struct strix_region *region, u32 index, u32 offset, u32 length)
{
	struct strix_rtx *rtx = builder->rtx;
	struct strix_segment *segment;

	if (!rtx->ref.zc) {
		rtx->ref = (struct strix_zc_ref){ .zc = zc, .region = region };
		strix_zc_get(rtx->ref);
	}
	if (rtx->ref.region != region || rtx->count == STRIX_RUN_DATA_FRAMES)
		return false;
	segment = add_segment(builder, length);
	segment->index = index;
	segment->offset = offset;
	return true;
}

/* Gives turns to the flows of @queue. Returns false once the run should take no more. */
static bool fill_from(struct strix_peer *peer, struct list_head *queue,
		      struct strix_builder *builder)
{
	struct strix_fair_group *group;

	while ((group = strix_fair_next(queue))) {
		struct strix_flow *flow =
			list_first_entry(&group->members, struct strix_flow, node);
		u32 before = builder->length;
		bool more;

		list_del_init(&flow->node);
		more = flow->ops->fill(flow, builder);
		/* One that only found the frame too full has not had its turn. */
		if (more && before && builder->length == before) {
			list_move(&flow->node, &group->members);
			return false;
		}
		strix_fair_end_turn(queue, group);
		if (more)
			strix_fair_add(&peer->backlogged, &group_of(peer, flow)->backlogged,
				       &flow->node);
		if (more || !strix_builder_room(builder))
			return false;
	}
	return true;
}

/* Returns the frames sent, which is 0 if the flows turned out to have nothing that fits. */
static u32 send_run(struct strix_peer *peer, u32 lane, bool bulk)
{
	struct strix_session *s = &peer->session;
	struct strix_rtx *rtx = &peer->rtx[strix_run_slot(s->next)];
	struct strix_builder builder = { .peer = peer, .rtx = rtx, .bulk = bulk };

	rtx->head = strix_pool_get(&peer->tx_pool);
	strix_ddp_rx_reply(&builder);
	if (!bulk) {
		fill_from(peer, &peer->fresh, &builder);
	} else {
		/* Taking turns at going first keeps a crowd of small senders from starving bulk. */
		struct list_head *first = peer->bulk_turn ? &peer->backlogged : &peer->fresh;
		struct list_head *second = peer->bulk_turn ? &peer->fresh : &peer->backlogged;

		if (fill_from(peer, first, &builder))
			fill_from(peer, second, &builder);
		peer->bulk_turn = !rtx->count && !peer->bulk_turn;
	}

	if (!builder.length) {
		strix_pool_put(&peer->tx_pool, rtx->head);
		rtx->head = NULL;
		return 0;
	}
	strix_session_send(s, lane, builder.length, rtx->count, builder.data_bytes, peer->now);
	return 1 + rtx->count;
}

static bool has_urgent(struct strix_peer *peer)
{
	return strix_fair_next(&peer->fresh) || !kfifo_is_empty(&peer->ddp_rx.replies);
}

/* Sends about @budget frames. Returns true if it stopped with both work and room left. */
bool strix_scheduler_run(struct strix_peer *peer, u32 budget)
{
	struct strix_session *s = &peer->session;
	u32 spent = 0;

	strix_session_resend(s, peer->now);
	peer->blocked = s->lost_count;

	while (has_urgent(peer) || strix_fair_next(&peer->backlogged)) {
		int lane = strix_session_pick(s, STRIX_BULK);
		bool bulk = lane >= 0;

		if (!bulk && has_urgent(peer))
			lane = strix_session_pick(s, STRIX_URGENT);
		if (lane < 0) {
			peer->blocked = true;
			break;
		}
		if (spent >= budget)
			return true;
		spent += send_run(peer, lane, bulk) ?: 1;
	}
	return false;
}
