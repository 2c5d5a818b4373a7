// SPDX-License-Identifier: GPL-2.0
/* Receives direct transfers: answers offers, and holds the pages until no descriptor has them. */
#include "transport/peer.h"

/* After the first, the peer is asked to fill the pages. After the second, to let us take them back. */
#define SPOIL_NS	(450 * NSEC_PER_MSEC)
#define RESTART_NS	(900 * NSEC_PER_MSEC)

#define for_each_landing_lane(lane, landing) \
	for (unsigned long lanes_ = (landing)->lanes, lane; \
	     lanes_ && (lane = __ffs(lanes_), true); lanes_ &= lanes_ - 1)

/* The session is delivering, so the offer is only noted. False if it makes no sense. */
bool strix_landing_offered(struct strix_peer *peer, const struct strix_direct_packet *offer,
			   struct strix_reader *label)
{
	struct strix_landing *landing = &peer->landing;

	if (landing->offered || !strix_reader_copy(label, landing->offer_label, STRIX_LABEL_SIZE))
		return false;
	landing->offer = *offer;
	landing->offered = true;
	return true;
}

/* A peer that keeps to two offers cannot fill the queue. */
static void reply(struct strix_landing *landing, enum strix_direct_op op)
{
	struct strix_direct_packet packet = { .op = op };

	kfifo_put(&landing->replies, packet);
}

/* Into an empty run, so that the sender learns of a transfer before any ACK that covers it. */
void strix_landing_reply(struct strix_builder *builder)
{
	struct strix_direct_packet packet;

	while (kfifo_get(&builder->peer->landing.replies, &packet))
		memcpy(strix_builder_packet(builder, STRIX_CHANNEL_DIRECT, sizeof(packet)), &packet,
		       sizeof(packet));
}

/* Of the offered lanes, those that can take a grant for @region: by our numbers. */
static u32 usable_lanes(struct strix_peer *peer, struct strix_region *region)
{
	u32 lanes = 0;

	for (u32 lane = 0; lane < STRIX_LANES; lane++)
		if (strix_grant_possible(&peer->session, lane) && !peer->berths[lane].rx_overdue &&
		    (peer->landing.offer.lanes & BIT(peer->session.rx[lane].peer_lane)) &&
		    strix_region_addresses(region, strix_lane_link(lane)))
			lanes |= BIT(lane);
	return lanes;
}

static bool grant(struct strix_peer *peer)
{
	struct strix_channel *channel = peer->channels[STRIX_CHANNEL_VERBS];
	struct strix_direct_packet packet = { .op = STRIX_DIRECT_GRANT };
	struct strix_landing *landing = &peer->landing;
	struct strix_session *s = &peer->session;
	struct strix_extent to = { .length = le32_to_cpu(landing->offer.length) };

	if (!s->direct || !channel || !channel->aim(channel, landing->offer_label, &to))
		return false;
	landing->cut = (struct strix_cut){ offset_in_page(to.offset), to.length };
	if (!strix_cut_valid(landing->cut) || !to.claim.region->writable)
		return false;
	landing->lanes = usable_lanes(peer, to.claim.region);
	if (!landing->lanes)
		return false;

	strix_claim_get(to.claim);
	landing->to = to;
	memcpy(landing->label, landing->offer_label, STRIX_LABEL_SIZE);
	landing->arrived = 0;
	landing->moved_at = peer->now;

	packet.skew = cpu_to_le16(landing->cut.skew);
	packet.length = cpu_to_le32(landing->cut.length);
	for_each_landing_lane(lane, landing)
		packet.lanes |= BIT(s->rx[lane].peer_lane);
	for_each_landing_lane(lane, landing) {
		u32 theirs = s->rx[lane].peer_lane;
		struct strix_share share = strix_cut_share(landing->cut, packet.lanes, theirs);

		packet.starts[theirs] = cpu_to_le32(strix_grant_open(s, lane, landing->cut, share));
	}
	kfifo_put(&landing->replies, packet);
	return true;
}

/* The mapping lasts as long as the lane's ring runs. */
dma_addr_t strix_landing_page(struct strix_peer *peer, u32 lane, u32 frame)
{
	const struct strix_extent *to = &peer->landing.to;

	return strix_region_addresses(to->claim.region,
				      strix_lane_link(lane))[(to->offset >> PAGE_SHIFT) + frame];
}

/* Copies a partial first page into place, and lists the frames at the end. Returns their length. */
static u32 gather_copied(struct strix_peer *peer, struct kvec *tail)
{
	struct strix_landing *landing = &peer->landing;
	void *first = landing->to.claim.region->pages[landing->to.offset >> PAGE_SHIFT];
	u32 length = 0;

	for_each_landing_lane(lane, landing) {
		const struct strix_grant *grant = &peer->session.grants[lane];

		for (u32 i = 0; i < grant->copied_count; i++) {
			const struct strix_frame *frame = grant->copied[i];

			if (!i && !grant->share.first && landing->cut.skew) {
				memcpy(first + landing->cut.skew, frame->data, frame->length);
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
	struct strix_channel *channel = peer->channels[STRIX_CHANNEL_VERBS];
	struct strix_landing *landing = &peer->landing;
	struct strix_claim claim = landing->to.claim;
	struct kvec vec[STRIX_CUT_COPIED];
	struct strix_reader tail = { .vec = vec };
	bool placed = !landing->recalled && channel;

	for_each_landing_lane(lane, landing)
		placed &= peer->session.grants[lane].state == STRIX_GRANT_FILLED;
	if (placed)
		tail.left = gather_copied(peer, vec);
	if (!landing->orphaned)
		reply(landing, placed ? STRIX_DIRECT_PLACED : STRIX_DIRECT_DECLINED);

	landing->to.claim = (struct strix_claim){};
	strix_claim_put(peer, claim);
	if (placed) {
		peer->stats.placed_bytes += landing->cut.length - tail.left;
		channel->landed(channel, landing->label, landing->cut.length - tail.left, &tail);
	} else {
		peer->stats.spoiled_transfers++;
	}

	for_each_landing_lane(lane, landing)
		strix_grant_close(&peer->session, lane);
	landing->lanes = 0;
	landing->recalled = false;
	landing->orphaned = false;
}

/* Returns true while any descriptor points at the pages, or may yet. */
static bool watch(struct strix_peer *peer)
{
	struct strix_landing *landing = &peer->landing;
	bool busy = false;
	u32 arrived = 0;
	u64 silence;

	for_each_landing_lane(lane, landing) {
		const struct strix_grant *grant = &peer->session.grants[lane];

		arrived += grant->arrived - grant->share.first;
	}
	if (arrived != landing->arrived)
		landing->moved_at = peer->now;
	landing->arrived = arrived;
	/* Nothing has timed out while its frames may still be in a ring. */
	silence = peer->caught_up ? peer->now - landing->moved_at : 0;

	for_each_landing_lane(lane, landing) {
		struct strix_berth *berth = &peer->berths[lane];

		if (silence >= SPOIL_NS)
			strix_grant_spoil(&peer->session, lane);
		if (!strix_grant_busy(&peer->session.grants[lane]))
			continue;
		busy = true;
		if (silence >= RESTART_NS && berth->lane && !berth->rx_overdue) {
			berth->rx_overdue = true;
			strix_peer_kick_links(peer, false);
		}
	}
	return busy;
}

/* Returns true if a transfer has begun or ended, so that the rings need stocking. */
bool strix_landing_poll(struct strix_peer *peer)
{
	struct strix_landing *landing = &peer->landing;

	if (landing->lanes ? watch(peer) : !landing->offered)
		return false;
	if (landing->lanes)
		finish(peer);
	if (landing->offered && !grant(peer))
		reply(landing, STRIX_DIRECT_DECLINED);
	landing->offered = false;
	return true;
}

u64 strix_landing_deadline(struct strix_peer *peer)
{
	const struct strix_landing *landing = &peer->landing;

	if (!landing->lanes || peer->now >= landing->moved_at + RESTART_NS)
		return STRIX_NEVER;
	return landing->moved_at + (peer->now < landing->moved_at + SPOIL_NS ? SPOIL_NS : RESTART_NS);
}

static void recall(struct strix_peer *peer)
{
	peer->landing.recalled = true;
	for_each_landing_lane(lane, &peer->landing)
		strix_grant_spoil(&peer->session, lane);
}

/* Fails a transfer into what @source or @region has lent. Its claim goes in bounded time. */
void strix_landing_recall(struct strix_peer *peer, struct strix_source *source,
			  struct strix_region *region)
{
	struct strix_claim claim = peer->landing.to.claim;

	if (claim.loan && (claim.loan->source == source || claim.region == region))
		recall(peer);
}

/* The descriptors outlive the session, and the next one's reports go on marking their lanes. */
void strix_landing_end_session(struct strix_peer *peer)
{
	struct strix_landing *landing = &peer->landing;

	landing->offered = false;
	kfifo_reset(&landing->replies);
	if (!landing->lanes)
		return;
	landing->orphaned = true;
	recall(peer);
}
