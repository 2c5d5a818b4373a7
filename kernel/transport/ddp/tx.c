// SPDX-License-Identifier: GPL-2.0
/* Sends direct transfers: the RTS and then the stripes. Tells the flow how each has ended. */
#include "transport/peer.h"

static struct strix_flow *flow_of(const struct strix_ddp_transfer *transfer)
{
	return transfer->from.ref.zc ? transfer->from.ref.zc->flow : NULL;
}

/* While another flow has the lanes, it is quicker to send packets than to wait for them. */
bool strix_ddp_tx_possible(struct strix_peer *peer)
{
	return peer->session.direct && !peer->ddp_tx.count && strix_stripe_tx_lanes(&peer->session);
}

/* While a flow has a transfer pending, it may send nothing but a further RTS. */
bool strix_ddp_tx_pending(struct strix_peer *peer, const struct strix_flow *flow)
{
	return peer->ddp_tx.count && flow_of(&peer->ddp_tx.queue[0]) == flow;
}

/* If the flow may now send the RTS for what follows its transfer, returns that one's length. */
u32 strix_ddp_tx_cleared(struct strix_peer *peer, const struct strix_flow *flow)
{
	const struct strix_ddp_transfer *transfer = &peer->ddp_tx.queue[0];

	if (peer->ddp_tx.count != 1 || flow_of(transfer) != flow || !transfer->cleared ||
	    !strix_stripe_tx_lanes(&peer->session))
		return 0;
	return transfer->layout.length;
}

/* Adds an RTS, whose @ulp_header the peer's ULP is shown. Returns false if the run has no room. */
bool strix_ddp_tx_start(struct strix_builder *builder, struct strix_extent from,
			const void *ulp_header)
{
	struct strix_peer *peer = builder->peer;
	struct strix_ddp_transfer *transfer = &peer->ddp_tx.queue[peer->ddp_tx.count];
	struct strix_ddp_packet *packet;

	if (strix_builder_room(builder) < sizeof(*packet) + STRIX_DDP_ULP_HEADER_SIZE)
		return false;
	peer->ddp_tx.count++;
	from.length = min(from.length, STRIX_DDP_MAX);
	*transfer = (struct strix_ddp_transfer){
		.from = from,
		.lanes = strix_stripe_tx_lanes(&peer->session),
	};
	memcpy(transfer->ulp_header, ulp_header, STRIX_DDP_ULP_HEADER_SIZE);
	strix_zc_get(from.ref);

	packet = strix_builder_packet(builder, STRIX_ULP_DDP,
				      sizeof(*packet) + STRIX_DDP_ULP_HEADER_SIZE);
	*packet = (struct strix_ddp_packet){
		.op = STRIX_DDP_RTS,
		.lanes = transfer->lanes,
		.length = cpu_to_le32(from.length),
	};
	memcpy(packet + 1, ulp_header, STRIX_DDP_ULP_HEADER_SIZE);
	return true;
}

static void stop_stripes(struct strix_peer *peer)
{
	for (u32 lane = 0; lane < STRIX_LANES; lane++)
		strix_stripe_tx_stop(&peer->session, lane);
}

static bool take_cts(struct strix_peer *peer, const struct strix_ddp_packet *cts)
{
	struct strix_ddp_transfer *transfer = &peer->ddp_tx.queue[0];
	struct strix_ddp_layout layout = {
		.page_offset = le16_to_cpu(cts->page_offset),
		.length = le32_to_cpu(cts->length),
	};

	if (transfer->cleared || !cts->lanes || (cts->lanes & ~transfer->lanes) ||
	    !strix_ddp_layout_valid(layout) || layout.length > transfer->from.length)
		return false;
	transfer->cleared = true;
	transfer->lanes = cts->lanes;
	transfer->layout = layout;
	for (u32 lane = 0; lane < STRIX_LANES; lane++)
		if (transfer->lanes & BIT(lane))
			strix_stripe_tx_begin(&peer->session, lane, le32_to_cpu(cts->starts[lane]),
					      strix_ddp_stripe(layout, transfer->lanes, lane),
					      peer->now);

	if (flow_of(transfer))
		strix_flow_wake(peer, flow_of(transfer));
	else
		stop_stripes(peer);
	return true;
}

static void complete_transfer(struct strix_peer *peer, bool placed)
{
	struct strix_ddp_transfer transfer = peer->ddp_tx.queue[0];
	struct strix_flow *flow = flow_of(&transfer);

	stop_stripes(peer);
	peer->ddp_tx.queue[0] = peer->ddp_tx.queue[1];
	peer->ddp_tx.count--;
	if (!flow)
		return;
	if (placed)
		peer->stats.direct_bytes += transfer.zero_copy_bytes;
	flow->ops->ddp_sent(flow, transfer.ulp_header, placed ? transfer.layout.length : 0);
	strix_zc_put(peer, transfer.from.ref);
}

/* Replies are about the oldest transfer. Returns false if this one makes no sense. */
bool strix_ddp_tx_reply(struct strix_peer *peer, const struct strix_ddp_packet *reply)
{
	if (!peer->ddp_tx.count)
		return false;
	switch (reply->op) {
	case STRIX_DDP_CTS:
		return take_cts(peer, reply);
	case STRIX_DDP_PLACED:
		if (!peer->ddp_tx.queue[0].cleared)
			return false;
		complete_transfer(peer, true);
		return true;
	case STRIX_DDP_DECLINED:
		complete_transfer(peer, false);
		return true;
	default:
		return false;
	}
}

/* A frame is one buffer, so one that spans two of our pages is copied. */
static void send_frame(struct strix_peer *peer, u32 lane, struct strix_ddp_transfer *transfer,
		       u32 frame)
{
	struct strix_region *region = transfer->from.ref.region;
	u64 at = transfer->from.offset + strix_ddp_frame_offset(transfer->layout, frame);
	u32 index = at >> PAGE_SHIFT, offset = offset_in_page(at);
	u32 length = strix_ddp_frame_length(transfer->layout, frame);
	u32 here = min_t(u32, length, PAGE_SIZE - offset);
	dma_addr_t dma = here == length ? strix_zc_dma_address(peer, lane, region, index, offset) :
					  0;
	struct strix_page *page;

	if (dma) {
		strix_lane_io_post(peer, lane, dma, length, STRIX_FRAME_DATA, NULL);
		strix_lane_io_hold(&peer->lane_io[lane], transfer->from.ref);
		transfer->zero_copy_bytes += length;
		return;
	}
	page = strix_pool_get(&peer->tx_pool);
	memcpy(page->frame.data, region->pages[index] + offset, here);
	if (here < length)
		memcpy(page->frame.data + here, region->pages[index + 1], length - here);
	strix_lane_io_post_page(peer, lane, page, 0, length, STRIX_FRAME_DATA);
	strix_pool_put(&peer->tx_pool, page);
}

/* Sends up to @budget frames on each lane. Returns true if it stopped with work and room left. */
bool strix_ddp_tx_send(struct strix_peer *peer, u32 budget)
{
	struct strix_session *s = &peer->session;
	bool more = false;

	for (u32 lane = 0; peer->ddp_tx.count && lane < STRIX_LANES; lane++) {
		int frame = 0;

		for (u32 i = 0; i < budget && frame >= 0; i++) {
			frame = strix_stripe_tx_next(s, lane, peer->now);
			if (frame >= 0)
				send_frame(peer, lane, &peer->ddp_tx.queue[0], frame);
		}
		more |= frame >= 0;
		peer->blocked |= s->tx[lane].in_stripe;
	}
	return more;
}

/* Sends no more from the pages of @flow or @region. The peer's replies are still due. */
void strix_ddp_tx_cancel(struct strix_peer *peer, struct strix_flow *flow,
			 struct strix_region *region)
{
	for (u32 i = 0; i < peer->ddp_tx.count; i++) {
		struct strix_ddp_transfer *transfer = &peer->ddp_tx.queue[i];
		struct strix_flow *owner = flow_of(transfer);
		struct strix_zc_ref ref = transfer->from.ref;

		if (!owner || (owner != flow && ref.region != region))
			continue;
		transfer->from.ref = (struct strix_zc_ref){};
		if (transfer->cleared)
			stop_stripes(peer);
		if (owner != flow)
			owner->ops->cancelled(owner);
		strix_zc_put(peer, ref);
	}
}

void strix_ddp_tx_end_session(struct strix_peer *peer)
{
	while (peer->ddp_tx.count)
		complete_transfer(peer, false);
}
