// SPDX-License-Identifier: GPL-2.0
/* Sends direct transfers: makes offers, feeds the bursts, and tells the source how they ended. */
#include "transport/peer.h"

static struct strix_source *source_of(const struct strix_offer *offer)
{
	return offer->from.claim.loan ? offer->from.claim.loan->source : NULL;
}

/* While another source has the lanes, it is quicker to send packets than to wait for them. */
bool strix_offer_possible(struct strix_peer *peer)
{
	return peer->session.direct && !peer->offers.count && strix_burst_lanes(&peer->session);
}

/* Then the source may send nothing of its own but a further offer. */
bool strix_offer_pending(struct strix_peer *peer, const struct strix_source *source)
{
	return peer->offers.count && source_of(&peer->offers.queue[0]) == source;
}

/* If the source may now offer what follows its transfer, returns the length of that transfer. */
u32 strix_offer_granted(struct strix_peer *peer, const struct strix_source *source)
{
	const struct strix_offer *offer = &peer->offers.queue[0];

	if (peer->offers.count != 1 || source_of(offer) != source || !offer->granted ||
	    !strix_burst_lanes(&peer->session))
		return 0;
	return offer->cut.length;
}

/* The peer's channel is shown @label. Returns false if the run has no room. */
bool strix_offer_make(struct strix_builder *builder, struct strix_extent from, const void *label)
{
	struct strix_peer *peer = builder->peer;
	struct strix_offer *offer = &peer->offers.queue[peer->offers.count];
	struct strix_direct_packet *packet;

	if (strix_builder_room(builder) < sizeof(*packet) + STRIX_LABEL_SIZE)
		return false;
	peer->offers.count++;
	from.length = min(from.length, STRIX_CUT_MAX);
	*offer = (struct strix_offer){ .from = from, .lanes = strix_burst_lanes(&peer->session) };
	memcpy(offer->label, label, STRIX_LABEL_SIZE);
	strix_claim_get(from.claim);

	packet = strix_builder_packet(builder, STRIX_CHANNEL_DIRECT,
				      sizeof(*packet) + STRIX_LABEL_SIZE);
	*packet = (struct strix_direct_packet){
		.op = STRIX_DIRECT_OFFER,
		.lanes = offer->lanes,
		.length = cpu_to_le32(from.length),
	};
	memcpy(packet + 1, label, STRIX_LABEL_SIZE);
	return true;
}

static void stop_bursts(struct strix_peer *peer)
{
	for (u32 lane = 0; lane < STRIX_LANES; lane++)
		strix_burst_stop(&peer->session, lane);
}

static bool take_grant(struct strix_peer *peer, const struct strix_direct_packet *grant)
{
	struct strix_offer *offer = &peer->offers.queue[0];
	struct strix_cut cut = { le16_to_cpu(grant->skew), le32_to_cpu(grant->length) };

	if (offer->granted || !grant->lanes || (grant->lanes & ~offer->lanes) ||
	    !strix_cut_valid(cut) || cut.length > offer->from.length)
		return false;
	offer->granted = true;
	offer->lanes = grant->lanes;
	offer->cut = cut;
	for (u32 lane = 0; lane < STRIX_LANES; lane++)
		if (offer->lanes & BIT(lane))
			strix_burst_begin(&peer->session, lane, le32_to_cpu(grant->starts[lane]),
					  strix_cut_share(cut, offer->lanes, lane), peer->now);

	if (source_of(offer))
		strix_source_wake(peer, source_of(offer));
	else
		stop_bursts(peer);
	return true;
}

static void settle(struct strix_peer *peer, bool placed)
{
	struct strix_offer offer = peer->offers.queue[0];
	struct strix_source *source = source_of(&offer);

	stop_bursts(peer);
	peer->offers.queue[0] = peer->offers.queue[1];
	peer->offers.count--;
	if (!source)
		return;
	if (placed)
		peer->stats.direct_bytes += offer.lent_bytes;
	source->ops->settled(source, offer.label, placed ? offer.cut.length : 0);
	strix_claim_put(peer, offer.from.claim);
}

/* Replies are about the oldest offer. Returns false if this one makes no sense. */
bool strix_offer_reply(struct strix_peer *peer, const struct strix_direct_packet *reply)
{
	if (!peer->offers.count)
		return false;
	switch (reply->op) {
	case STRIX_DIRECT_GRANT:
		return take_grant(peer, reply);
	case STRIX_DIRECT_PLACED:
		if (!peer->offers.queue[0].granted)
			return false;
		settle(peer, true);
		return true;
	case STRIX_DIRECT_DECLINED:
		settle(peer, false);
		return true;
	default:
		return false;
	}
}

/* A frame is one buffer, so one that spans two of our pages is copied. */
static void send_frame(struct strix_peer *peer, u32 lane, struct strix_offer *offer, u32 frame)
{
	struct strix_region *region = offer->from.claim.region;
	u64 at = offer->from.offset + strix_cut_offset(offer->cut, frame);
	u32 index = at >> PAGE_SHIFT, offset = offset_in_page(at);
	u32 length = strix_cut_length(offer->cut, frame);
	u32 here = min_t(u32, length, PAGE_SIZE - offset);
	dma_addr_t dma = here == length ? strix_cargo_lendable(peer, lane, region, index, offset) : 0;
	struct strix_page *page;

	if (dma) {
		strix_berth_post(peer, lane, dma, length, STRIX_FRAME_BARE, NULL);
		strix_berth_claim(&peer->berths[lane], offer->from.claim);
		offer->lent_bytes += length;
		return;
	}
	page = strix_pool_get(&peer->tx_pool);
	memcpy(page->frame.data, region->pages[index] + offset, here);
	if (here < length)
		memcpy(page->frame.data + here, region->pages[index + 1], length - here);
	strix_berth_post_page(peer, lane, page, 0, length, STRIX_FRAME_BARE);
	strix_pool_put(&peer->tx_pool, page);
}

/* Sends up to @budget frames on each lane. Returns true if it stopped with work and room left. */
bool strix_offer_send(struct strix_peer *peer, u32 budget)
{
	struct strix_session *s = &peer->session;
	bool more = false;

	for (u32 lane = 0; peer->offers.count && lane < STRIX_LANES; lane++) {
		int frame = 0;

		for (u32 i = 0; i < budget && frame >= 0; i++) {
			frame = strix_burst_next(s, lane, peer->now);
			if (frame >= 0)
				send_frame(peer, lane, &peer->offers.queue[0], frame);
		}
		more |= frame >= 0;
		peer->blocked |= s->tx[lane].bursting;
	}
	return more;
}

/* Sends no more of what @source or @region has offered. The peer's replies are still due. */
void strix_offer_recall(struct strix_peer *peer, struct strix_source *source,
			struct strix_region *region)
{
	for (u32 i = 0; i < peer->offers.count; i++) {
		struct strix_offer *offer = &peer->offers.queue[i];
		struct strix_source *lender = source_of(offer);
		struct strix_claim claim = offer->from.claim;

		if (!lender || (lender != source && claim.region != region))
			continue;
		offer->from.claim = (struct strix_claim){};
		if (offer->granted)
			stop_bursts(peer);
		if (lender != source)
			lender->ops->recalled(lender);
		strix_claim_put(peer, claim);
	}
}

void strix_offer_end_session(struct strix_peer *peer)
{
	while (peer->offers.count)
		settle(peer, false);
}
