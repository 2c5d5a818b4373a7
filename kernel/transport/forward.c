// SPDX-License-Identifier: GPL-2.0
#include "transport/forward.h"
#include "transport/lane_io.h"

/* One pair's frames may take this many times the room that is left, so some always is. */
#define TRANSIT_SHARE	4U

static struct strix_routed_header *routed_header(const struct strix_frame *frame)
{
	return frame->data + sizeof(struct strix_header);
}

/* A route's lane keeps to one lane of each cable while that works, and so stays in order. */
struct strix_lane_io *strix_forward_lane(struct strix_transport *t, u32 link, u32 lane)
{
	for (u32 i = 0; i < STRIX_LINK_LANES; i++) {
		struct strix_lane_io *io = &t->links[link].lanes[(lane + i) % STRIX_LINK_LANES];

		if (io->lane && strix_lane_works(&io->peer->session.tx[io->number]) &&
		    !io->peer->session.tx[io->number].reserved)
			return io;
	}
	return NULL;
}

/* Sends a ROUTED frame whose body is in place. The caller sends its data frames next. */
static void send_routed(struct strix_lane_io *io, struct strix_page *page, u32 length,
			u8 data_frames, __le32 data_bytes)
{
	struct strix_header hdr = {
		.data_frames = data_frames,
		.data_bytes = data_bytes,
		.length = cpu_to_le16(length - sizeof(hdr)),
	};

	strix_session_route(&io->peer->session, io->number, &hdr, io->peer->transport->now);
	memcpy(page->frame.data, &hdr, sizeof(hdr));
	strix_lane_io_post_page(io, page, 0, length, STRIX_FRAME_HEADER);
}

static struct strix_page *begin_frame(struct strix_peer *peer, u8 type, u8 flags, u8 lane)
{
	struct strix_page *page = strix_pool_get(&peer->transport->tx_pool);
	struct strix_routed_header *routed = routed_header(&page->frame);

	*routed = (struct strix_routed_header){
		.type = type,
		.flags = flags,
		.lane = lane,
		.hops_left = STRIX_HOSTS,
	};
	memcpy(routed->source, peer->transport->self.id, STRIX_HOST_ID_SIZE);
	memcpy(routed->destination, peer->record.id, STRIX_HOST_ID_SIZE);
	return page;
}

/* Sends a header frame of the peer's session along a route that begins with @io. */
void strix_forward_header(struct strix_peer *peer, struct strix_lane_io *io,
			  const struct strix_header *hdr, const void *body)
{
	u8 flags = peer->transport->demand & STRIX_DEMAND_AWAKE ? STRIX_ROUTED_PROMPT : 0;
	struct strix_page *page = begin_frame(peer, STRIX_ROUTED_SESSION, flags, hdr->lane);
	void *inner = page->frame.data + STRIX_ROUTED_PREFIX;
	u32 length = le16_to_cpu(hdr->length);

	memcpy(inner, hdr, sizeof(*hdr));
	if (body)
		memcpy(inner + sizeof(*hdr), body, length);
	send_routed(io, page, STRIX_ROUTED_PREFIX + sizeof(*hdr) + length, hdr->data_frames,
		    hdr->data_bytes);
	strix_page_put(page);
}

/* Sends the peer our epoch, if that is due and a route has room. */
void strix_forward_hello(struct strix_peer *peer)
{
	for (u32 lane = 0; peer->hello_due && lane < STRIX_LANES; lane++) {
		struct strix_lane_io *io = strix_peer_tx_io(peer, lane);
		struct strix_peer_data data = {};
		struct strix_page *page;

		if (!io || !strix_lane_is_routed(&peer->session, lane) ||
		    !strix_session_may_route(&io->peer->session, io->number, STRIX_URGENT))
			continue;
		page = begin_frame(peer, STRIX_ROUTED_HELLO,
				   peer->session.running ? 0 : STRIX_ROUTED_ASK, lane);
		strix_epoch_state(&peer->epoch, &data);
		memcpy(page->frame.data + STRIX_ROUTED_PREFIX, &data, sizeof(data));
		send_routed(io, page, STRIX_ROUTED_PREFIX + sizeof(data), 0, 0);
		strix_page_put(page);
		peer->hello_due = false;
	}
}

static u32 count_frames(const struct strix_frame *frame)
{
	u32 count = 0;

	for (; frame; frame = frame->next)
		count++;
	return count;
}

static void release_frames(struct strix_frame *frame)
{
	while (frame) {
		struct strix_frame *next = frame->next;

		strix_page_put(strix_frame_page(frame));
		frame = next;
	}
}

/* Our number for the routed lane that the peer numbers @theirs, or -1 if there can be none. */
static int routed_lane(struct strix_session *s, u32 theirs)
{
	/* The frame is a late one, if the peer has since given that number to a lane on a cable. */
	for (u32 lane = 0; lane < STRIX_LANES; lane++)
		if (!strix_lane_is_routed(s, lane) && s->tx[lane].state != STRIX_LANE_OFF &&
		    s->rx[lane].synced && s->rx[lane].peer_lane == theirs)
			return -1;
	for (u32 i = 0; i < STRIX_PATHS; i++)
		if (strix_lane_is_routed(s, (theirs + i * STRIX_LINK_LANES) % STRIX_LANES))
			return (theirs + i * STRIX_LINK_LANES) % STRIX_LANES;
	return -1;
}

/*
 * Shortest paths are the same in both directions. So a host whose frames come
 * another way has found ours broken, perhaps after a long wait that we need not repeat.
 */
static void check_way_back(struct strix_peer *source, const struct strix_peer *neighbour)
{
	struct strix_transport *t = source->transport;
	u32 links = source->route.links;

	for (u32 i = 0; i < STRIX_LINKS; i++)
		if ((links & BIT(i)) && t->links[i].peer == neighbour)
			return;
	for (u32 i = 0; i < STRIX_LINKS; i++)
		if (links & BIT(i))
			strix_session_doubt(&t->links[i].peer->session, t->now);
}

/* Returns false if the caller still has the frames. */
static bool take_session_frame(struct strix_peer *peer, struct strix_frame *frame, u32 theirs)
{
	struct strix_session *s = &peer->session;
	int lane = routed_lane(s, theirs);

	if (lane < 0)
		return false;
	frame->data += STRIX_ROUTED_PREFIX;
	frame->length -= STRIX_ROUTED_PREFIX;
	strix_session_receive_routed(s, lane, frame, peer->transport->now);
	return true;
}

static void take_hello(struct strix_peer *peer, const struct strix_frame *frame, bool asks)
{
	if (frame->length != STRIX_ROUTED_PREFIX + sizeof(peer->hello)) {
		peer->session.stats.bad_frames++;
		return;
	}
	memcpy(&peer->hello, frame->data + STRIX_ROUTED_PREFIX, sizeof(peer->hello));
	peer->hello_fresh = true;
	peer->hello_asks |= asks;
	strix_transport_changed(peer->transport);
}

/* Returns false if there is no room. */
static bool enqueue(struct strix_transport *t, struct strix_transit *transit,
		    struct strix_frame *frame, u32 lane)
{
	u32 frames = count_frames(frame), limit = (t->peer_count - 1) * STRIX_TRANSIT_FRAMES;
	struct strix_page *page = strix_frame_page(frame);

	if (t->transit_frames + frames > limit ||
	    transit->frames > TRANSIT_SHARE * (limit - t->transit_frames - frames))
		return false;
	page->next_in_transit = NULL;
	if (transit->first[lane])
		transit->last[lane]->next_in_transit = page;
	else
		transit->first[lane] = page;
	transit->last[lane] = page;
	transit->frames += frames;
	t->transit_frames += frames;
	if (list_empty(&transit->sender.node))
		list_add_tail(&transit->sender.node, &t->senders);
	return true;
}

static void pass_on(struct strix_transport *t, struct strix_peer *source,
		    const struct strix_routed_header *routed, struct strix_frame *frame)
{
	struct strix_peer *destination = strix_peer_find(t, routed->destination);

	if (source && destination && source != destination && routed->hops_left &&
	    enqueue(t, &source->transits[destination->number], frame, routed->lane)) {
		routed_header(frame)->hops_left = routed->hops_left - 1;
		if (routed->flags & STRIX_ROUTED_PROMPT)
			t->demand |= STRIX_DEMAND_AWAKE | STRIX_DEMAND_POLLER |
				     STRIX_DEMAND_UNATTENDED;
		return;
	}
	t->stats.forward_drops += count_frames(frame);
	release_frames(frame);
}

/* Takes a ROUTED frame, and its data frames, from the session of the neighbour that sent it. */
void strix_forward_receive(struct strix_session *s, struct strix_frame *frame)
{
	struct strix_transport *t = strix_session_peer(s)->transport;
	struct strix_routed_header routed = {};
	struct strix_peer *source;

	if (frame->length >= STRIX_ROUTED_PREFIX)
		memcpy(&routed, routed_header(frame), sizeof(routed));
	source = strix_peer_find(t, routed.source);

	if ((routed.type != STRIX_ROUTED_SESSION && routed.type != STRIX_ROUTED_HELLO) ||
	    routed.lane >= STRIX_LANES) {
		s->stats.bad_frames++;
	} else if (memcmp(routed.destination, t->self.id, STRIX_HOST_ID_SIZE)) {
		pass_on(t, source, &routed, frame);
		return;
	} else if (!source || source == strix_session_peer(s)) {
		/* The neighbour's session is in the middle of this frame, and can take no other. */
		s->stats.stale_frames++;
	} else {
		check_way_back(source, strix_session_peer(s));
		if (routed.type == STRIX_ROUTED_HELLO)
			take_hello(source, frame, routed.flags & STRIX_ROUTED_ASK);
		else if (take_session_frame(source, frame, routed.lane))
			return;
	}
	release_frames(frame);
}

/* Returns the frames that it took out. With no @io they are dropped. */
static u32 dequeue(struct strix_transport *t, struct strix_transit *transit, u32 lane,
		   struct strix_lane_io *io)
{
	struct strix_page *page = transit->first[lane];
	u32 frames = count_frames(&page->frame), bytes = 0;
	struct strix_frame *data;

	transit->first[lane] = page->next_in_transit;
	transit->frames -= frames;
	t->transit_frames -= frames;
	if (!transit->frames)
		list_del_init(&transit->sender.node);

	if (io) {
		for (data = page->frame.next; data; data = data->next)
			bytes += data->length;
		send_routed(io, page, page->frame.length, frames - 1, cpu_to_le32(bytes));
		for (data = page->frame.next; data; data = data->next)
			strix_lane_io_post_page(io, strix_frame_page(data), 0, data->length,
						STRIX_FRAME_DATA);
		t->stats.forwarded_frames += frames;
	} else {
		t->stats.forward_drops += frames;
	}
	release_frames(&page->frame);
	return frames;
}

/* Where a host has two equally short ways on, each of the source's paths takes one. */
static struct strix_lane_io *next_hop(struct strix_transport *t, struct strix_peer *destination,
				      u32 lane)
{
	u32 links = destination->route.links;

	if (lane >= STRIX_LINK_LANES && (links & (links - 1)))
		links &= links - 1;
	return links ? strix_forward_lane(t, __ffs(links), lane) : NULL;
}

/* Sends up to about one run's worth of a transit's frames. Returns their number. */
u32 strix_transit_send(struct strix_transport *t, struct strix_sender *sender)
{
	struct strix_transit *transit = container_of(sender, struct strix_transit, sender);
	u32 frames = 0;

	for (u32 i = 0; i < STRIX_LANES && !frames; i++) {
		u32 lane = transit->next_lane++ % STRIX_LANES;
		struct strix_lane_io *io;

		if (!transit->first[lane])
			continue;
		io = next_hop(t, transit->destination, lane);
		while (transit->first[lane] && frames < STRIX_RUN_DATA_FRAMES) {
			const struct strix_page *page = transit->first[lane];
			bool lone = !page->frame.next && !page->next_in_transit;

			if (io && !strix_session_may_route(&io->peer->session, io->number,
							   lone ? STRIX_URGENT : STRIX_BULK))
				break;
			frames += dequeue(t, transit, lane, io);
		}
	}
	return frames;
}

void strix_transit_drop_all(struct strix_transport *t)
{
	strix_for_each_peer(peer, t)
		for (u32 i = 0; i < STRIX_PEERS; i++)
			for (u32 lane = 0; lane < STRIX_LANES; lane++)
				while (peer->transits[i].first[lane])
					dequeue(t, &peer->transits[i], lane, NULL);
}

void strix_forward_init(struct strix_transport *t)
{
	for (u32 from = 0; from < STRIX_PEERS; from++) {
		for (u32 to = 0; to < STRIX_PEERS; to++) {
			INIT_LIST_HEAD(&t->peers[from].transits[to].sender.node);
			t->peers[from].transits[to].destination = &t->peers[to];
		}
	}
}
