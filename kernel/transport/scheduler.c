// SPDX-License-Identifier: GPL-2.0
#include "transport/forward.h"
#include "transport/rtx.h"
#include "transport/scheduler.h"

static struct strix_flow_group *group_of(struct strix_peer *peer, struct strix_flow *flow)
{
	return flow->group ?: &peer->transport->own_flows;
}

/* A flow that was waiting for another peer stops doing so. */
void strix_flow_wake(struct strix_peer *peer, struct strix_flow *flow)
{
	lockdep_assert_held(&peer->transport->lock);
	if (!list_empty(&flow->node) && flow->peer == peer->number)
		return;
	flow->peer = peer->number;
	strix_fair_add(&peer->fresh, &group_of(peer, flow)->fresh[peer->number], &flow->node);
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
		more = flow->ops->fill(flow, builder) && flow->peer == peer->number;
		/* One that only found the frame too full has not had its turn. */
		if (more && before && builder->length == before) {
			list_move(&flow->node, &group->members);
			return false;
		}
		strix_fair_end_turn(queue, group);
		if (more)
			strix_fair_add(&peer->backlogged,
				       &group_of(peer, flow)->backlogged[peer->number], &flow->node);
		if (more || !strix_builder_room(builder))
			return false;
	}
	return true;
}

/* Returns the frames sent, which is 0 if the flows turned out to have nothing that fits. */
static u32 fill_and_send(struct strix_peer *peer, u32 lane, bool bulk)
{
	struct strix_session *s = &peer->session;
	struct strix_rtx *rtx = &peer->rtx[strix_run_slot(s->next)];
	struct strix_builder builder = { .peer = peer, .rtx = rtx, .bulk = bulk };

	rtx->head = strix_pool_get(&peer->transport->tx_pool);
	if (peer->control)
		peer->control->ops->fill(peer->control, &builder);
	peer->control = NULL;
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
		strix_page_put(rtx->head);
		rtx->head = NULL;
		return 0;
	}
	strix_session_send(s, lane, (struct strix_run){
		.length = builder.length,
		.data_frames = rtx->count,
		.data_bytes = builder.data_bytes,
		.prompt = builder.prompt,
		.ack_now = builder.ack_now,
	}, peer->transport->now);
	return 1 + rtx->count;
}

static bool has_urgent(struct strix_peer *peer)
{
	return strix_fair_next(&peer->fresh) || peer->control;
}

static bool link_is_idle(struct strix_peer *peer, u32 link)
{
	const struct strix_lane_io *io = peer->transport->links[link].lanes;

	for (u32 i = 0; i < STRIX_LINK_LANES; i++)
		if (io[i].tx_head != io[i].tx_tail)
			return false;
	return peer->session.window_frames < STRIX_IDLE_FRAMES;
}

/* Sends one run. Returns what that counts for, or 0 if there is no work or no room. */
static u32 take_turn(struct strix_peer *peer)
{
	struct strix_lane_io *io;
	bool bulk, idle;
	u32 frames;
	int lane;

	if (!has_urgent(peer) && !strix_fair_next(&peer->backlogged))
		return 0;
	lane = strix_session_pick(&peer->session, STRIX_BULK);
	bulk = lane >= 0;
	if (!bulk && has_urgent(peer))
		lane = strix_session_pick(&peer->session, STRIX_URGENT);
	if (lane < 0) {
		peer->blocked = true;
		return 0;
	}
	io = strix_peer_tx_io(peer, lane);
	idle = link_is_idle(peer, io->link);
	frames = fill_and_send(peer, lane, bulk);
	/* Doorbells wait for the end of the pass, unless a cable would stand idle until then. */
	if (idle && strix_fair_next(&peer->backlogged))
		strix_ring_notify(io->lane->tx);
	return frames ?: 1;
}

/* Sends about @budget frames. Returns true if it stopped for that. */
bool strix_scheduler_run(struct strix_transport *t, u32 budget)
{
	struct list_head *node = t->senders.next;
	u32 spent = 0;

	strix_for_each_peer(peer, t) {
		strix_session_resend(&peer->session, t->now);
		peer->blocked = peer->session.lost_count;
	}

	/* No ring drains during a pass, so whoever cannot send now is not asked again. */
	while (node != &t->senders) {
		struct strix_sender *sender = list_entry(node, struct strix_sender, node);
		struct list_head *before = node->prev;
		u32 frames;

		if (spent >= budget)
			return true;
		frames = sender->peer ? take_turn(sender->peer) : strix_transit_send(t, sender);
		spent += frames;
		if (frames && !list_empty(node))
			list_move_tail(node, &t->senders);
		node = frames || list_empty(node) ? before->next : node->next;
	}
	return false;
}
