// SPDX-License-Identifier: GPL-2.0
#include "trace.h"
#include "transport/datapath.h"
#include "transport/ddp/stripe.h"
#include "transport/lane_io.h"
#include "transport/rtx.h"
#include "transport/scheduler.h"

/* Frames sent in one pass, which bounds how long the lock is held. */
#define PASS_FRAMES	64U
/* After this many full passes, all that was in the rings before them has been taken in. */
#define RING_PASSES	(STRIX_LANES * STRIX_RX_RING / PASS_FRAMES)

/* Refilling costs a register write, so it waits for this many buffers. */
#define REFILL_BATCH	32

/* The lane is idle until the CTS goes out, so a stripe's pages are posted in batches. */
#define STRIPE_BATCH	32

/* Frames of a lane to wait for with interrupts masked. */
#define BATCH_FRAMES	16U

#define STALL_NS	NSEC_PER_SEC

static u32 tx_backlog(struct strix_session *s, u32 lane)
{
	const struct strix_lane_io *io = &strix_session_peer(s)->lane_io[lane];

	return io->tx_stalled ? STRIX_TX_RING : io->tx_head - io->tx_tail;
}

static u32 rx_posted(struct strix_session *s, u32 lane)
{
	const struct strix_lane_io *io = &strix_session_peer(s)->lane_io[lane];

	return io->rx_stalled ? 0 : io->rx_head - io->rx_tail;
}

static void release_frame(struct strix_session *s, struct strix_frame *frame)
{
	strix_pool_put(&strix_session_peer(s)->rx_pool, strix_frame_page(frame));
}

static void deliver_run(struct strix_session *s, const struct strix_frame *run)
{
	struct strix_peer *peer = strix_session_peer(s);
	struct strix_piece pieces[1 + STRIX_RUN_DATA_FRAMES];
	u32 offset = sizeof(struct strix_header);

	while (offset < run->length) {
		struct strix_reader reader = { .piece = pieces };
		struct strix_packet packet;

		if (!strix_packet_next(run, &offset, &packet)) {
			s->stats.bad_packets++;
			return;
		}
		pieces[0] = (struct strix_piece){ packet.data, packet.length };
		reader.left = packet.length;
		if (offset == run->length) {
			struct strix_piece *piece = pieces;

			for (struct strix_frame *frame = run->next; frame; frame = frame->next) {
				*++piece = (struct strix_piece){ frame->data, frame->length, frame };
				reader.left += frame->length;
			}
		}
		if (peer->ulps[packet.ulp])
			peer->ulps[packet.ulp]->receive(peer->ulps[packet.ulp], &reader);
	}
}

void strix_datapath_init(struct strix_peer *peer)
{
	static const struct strix_session_ops session_ops = {
		.backlog = tx_backlog,
		.rx_posted = rx_posted,
		.send = strix_rtx_send,
		.retire = strix_rtx_retire,
		.deliver = deliver_run,
		.release = release_frame,
	};

	peer->session.ops = &session_ops;
	INIT_LIST_HEAD(&peer->fresh);
	INIT_LIST_HEAD(&peer->backlogged);
	strix_flow_group_init(&peer->own_flows);
	strix_copy_init(peer);
	strix_ddp_init(peer);
}

static void clean_tx(struct strix_peer *peer, struct strix_lane_io *io)
{
	strix_lane_io_clean_tx(peer, io, false);
	if (io->tx_pausing && io->tx_head == io->tx_tail) {
		io->tx_pausing = false;
		strix_peer_kick_links(peer, false);
	}
	/* Somebody waits for those pages. A stall that holds none may pass by itself. */
	if (io->tx_refs && peer->now - io->tx_moved_at > STALL_NS) {
		io->tx_stalled = true;
		strix_peer_kick_links(peer, false);
	}
}

static bool is_receiving(const struct strix_lane_io *io)
{
	return io->lane && !io->rx_stalled;
}

/* Hands the lane's next frame to the session, if it has one. */
static bool receive_frame(struct strix_peer *peer, u32 lane)
{
	struct strix_lane_io *io = &peer->lane_io[lane];
	struct strix_page *page = io->rx[io->rx_tail % STRIX_RX_RING];
	struct strix_frame placed, *frame = &placed;

	if (!is_receiving(io) || !strix_lane_receive(io->lane, &placed))
		return false;
	io->rx_tail++;
	trace_strix_frame_received(lane, frame->kind, frame->length);
	if (!page) {
		strix_stripe_rx_placed(&peer->session, lane, frame);
		return true;
	}
	page->frame.length = frame->length;
	page->frame.kind = frame->kind;
	strix_dma_for_cpu(&peer->rx_pool.maps[strix_lane_link(lane)], page->index);
	strix_session_receive(&peer->session, lane, &page->frame, peer->now);
	return true;
}

/* Takes a frame from each lane in turn, which is about the order in which they were sent. */
static u32 clean_rx(struct strix_peer *peer, u32 budget)
{
	u32 count = 0, lanes = BIT(STRIX_LANES) - 1;

	for (u32 lane = 0; lanes && count < budget; lane = (lane + 1) % STRIX_LANES) {
		if ((lanes & BIT(lane)) && receive_frame(peer, lane))
			count++;
		else
			lanes &= ~BIT(lane);
	}
	return count;
}

/*
 * Returns true if it has left some for the next pass. The pool runs dry only if
 * the peer overruns its window, which then starves itself.
 */
bool strix_datapath_refill_rx(struct strix_peer *peer, u32 lane)
{
	u32 depth = strix_stripe_rx_depth(&peer->session, lane), placed = 0;
	const struct strix_dma_map *map = &peer->rx_pool.maps[strix_lane_link(lane)];
	struct strix_lane_io *io = &peer->lane_io[lane];
	bool more = false;

	if (depth == STRIX_RX_RING - 1 && io->rx_head - io->rx_tail + REFILL_BATCH > depth)
		return false;
	while (!more && io->rx_head - io->rx_tail < depth && peer->rx_pool.free) {
		int frame = strix_stripe_rx_refill(&peer->session, lane);
		struct strix_page *page = frame < 0 ? strix_pool_get(&peer->rx_pool) : NULL;

		io->rx[io->rx_head++ % STRIX_RX_RING] = page;
		strix_lane_post_rx(io->lane, page ? strix_dma_for_device(map, page->index) :
						    strix_ddp_rx_page(peer, lane, frame));
		more = !page && ++placed == STRIPE_BATCH;
	}
	/* Before any report can promise these buffers. */
	strix_ring_notify(io->lane->rx);
	return more;
}

/* Takes back all that an RX ring held when it was stopped. */
void strix_datapath_clear_rx(struct strix_peer *peer, u32 lane)
{
	struct strix_lane_io *io = &peer->lane_io[lane];

	strix_stripe_rx_withdrawn(&peer->session, lane);
	io->rx_stalled = false;
	io->rx_overdue = false;
	for (; io->rx_tail != io->rx_head; io->rx_tail++)
		if (io->rx[io->rx_tail % STRIX_RX_RING])
			strix_pool_put(&peer->rx_pool, io->rx[io->rx_tail % STRIX_RX_RING]);
}

/* Frames that are sure to come or go on some lane, up to a batch. */
static u32 frames_ahead(struct strix_peer *peer)
{
	u32 ahead = 0;

	for (u32 lane = 0; lane < STRIX_LANES; lane++) {
		const struct strix_stripe_rx *stripe = &peer->session.stripes[lane];

		/* The sender can do nothing until it hears that the stripe has ended. */
		if (stripe->state == STRIX_STRIPE_OPEN &&
		    stripe->range.end - stripe->arrived < BATCH_FRAMES)
			return stripe->range.end - stripe->arrived;
		if ((stripe->state == STRIX_STRIPE_OPEN &&
		     stripe->arrived != stripe->range.first) ||
		    peer->session.rx[lane].run ||
		    (peer->blocked && tx_backlog(&peer->session, lane) > 2 * BATCH_FRAMES))
			ahead = BATCH_FRAMES;
	}
	return ahead;
}

static void datapath_pass(void *owner, struct strix_pass *pass)
{
	struct strix_peer *peer = owner;
	struct strix_session *s = &peer->session;
	struct strix_ulp **ulps = peer->ulps;

	peer->now = pass->now;
	for (u32 lane = 0; lane < STRIX_LANES; lane++)
		if (peer->lane_io[lane].lane && !peer->lane_io[lane].tx_stalled)
			clean_tx(peer, &peer->lane_io[lane]);
	pass->received = clean_rx(peer, pass->budget);
	pass->more = pass->budget && pass->received == pass->budget;
	strix_copy_end_pass(peer, pass->more);
	peer->caught_up = pass->budget && (!pass->more || ++peer->busy_passes % RING_PASSES == 0);
	/* Only after all lanes are cleaned: a frame on one can release the buffers of another. */
	if (strix_ddp_rx_poll(peer) || pass->budget)
		for (u32 lane = 0; lane < STRIX_LANES; lane++)
			if (is_receiving(&peer->lane_io[lane]))
				pass->more |= strix_datapath_refill_rx(peer, lane);
	if (peer->caught_up)
		strix_session_tick(s, peer->now);

	for (u32 i = 0; i < STRIX_ULPS; i++)
		if (ulps[i] && ulps[i]->poll)
			ulps[i]->poll(ulps[i]);
	pass->more |= strix_scheduler_run(peer, PASS_FRAMES);
	pass->more |= strix_ddp_tx_send(peer, PASS_FRAMES / STRIX_LINKS);
	strix_session_flush(s, peer->now);
	for (u32 i = 0; i < STRIX_ULPS; i++)
		if (ulps[i] && ulps[i]->poll_local)
			ulps[i]->poll_local(ulps[i]);
	pass->more |= !peer->blocked && strix_fair_next(&peer->fresh);

	pass->awaits_tx = peer->blocked;
	pass->round_trip = s->least_round_trip;
	pass->demand = peer->demand;
	peer->demand = 0;
	pass->frames_ahead = frames_ahead(peer);
	pass->deadline = strix_session_deadline(s);
	for (u32 i = 0; i < STRIX_ULPS; i++)
		if (ulps[i] && ulps[i]->deadline)
			pass->deadline = min(pass->deadline, ulps[i]->deadline(ulps[i]));

	/* What the session cannot do itself needs process context, which the links have. */
	peer->hung |= !!(s->events & STRIX_EVENT_HUNG);
	if (s->events)
		strix_peer_kick_links(peer, s->events & STRIX_EVENT_ASK);
	s->events = 0;
}

const struct strix_poll_ops strix_datapath_ops = {
	.pass = datapath_pass,
	.unlocked = strix_copy_run,
};

/* Makes sure that no page of @flow or @region is given to a descriptor again. */
void strix_datapath_cancel(struct strix_peer *peer, struct strix_flow *flow,
			   struct strix_region *region)
{
	strix_ddp_cancel(peer, flow, region);
	strix_rtx_cancel(peer, flow, region);
}

/* Takes the flow out of its queue, and cancels its zero-copy packets. */
void strix_flow_withdraw(struct strix_peer *peer, struct strix_flow *flow)
{
	lockdep_assert_held(&peer->lock);
	list_del_init(&flow->node);
	if (flow->refs)
		strix_datapath_cancel(peer, flow, NULL);
}
