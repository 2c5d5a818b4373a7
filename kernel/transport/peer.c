// SPDX-License-Identifier: GPL-2.0
#include <linux/random.h>

#include "trace.h"
#include "transport/forward.h"
#include "transport/mac.h"
#include "transport/peer.h"

/* In a group, a session waits at least this long: for a silent cable to show, and for a route. */
#define REROUTE_NS	(STRIX_DEAD_NS + NSEC_PER_SEC)

/* Makes the pools large enough for that many peers and links. */
int strix_peers_grow(struct strix_transport *t, u32 peers, u32 links)
{
	u32 lanes = max(links, STRIX_PATHS) * STRIX_LINK_LANES;
	/* A page per frame of each window, and per descriptor that outlives its run. */
	u32 tx = peers * STRIX_WINDOW_FRAMES + lanes * STRIX_TX_RING + 1;
	/*
	 * What waits for a lost run, what is yet to be copied, full rings, and a
	 * duplicate being assembled on each lane.
	 */
	u32 rx = peers * (STRIX_WINDOW_FRAMES + STRIX_DDP_COPIED) + STRIX_COPY_JOBS +
		 lanes * (STRIX_RX_RING + 1 + STRIX_RUN_DATA_FRAMES);

	if (peers > 1)
		rx += (peers - 1) * STRIX_TRANSIT_FRAMES + lanes * STRIX_TX_RING;
	return strix_pool_grow_to(&t->tx_pool, tx) ?: strix_pool_grow_to(&t->rx_pool, rx);
}

void strix_peers_set_outage(struct strix_transport *t)
{
	u64 limit = t->peer_count > 1 ? max_t(u64, t->outage_ns, REROUTE_NS) : t->outage_ns;

	guard(spinlock_bh)(&t->lock);
	strix_for_each_peer(peer, t)
		peer->session.outage_ns = limit;
}

/* Sessions begin and end only under the mutex, so this needs no lock. */
static struct strix_peer *find_unused(struct strix_transport *t)
{
	strix_for_each_peer(peer, t)
		if (!peer->link_count && !peer->session.running &&
		    strix_route_table_find(&t->routes.table, peer->record.id) < 0)
			return peer;
	return NULL;
}

static struct strix_peer *add_peer(struct strix_transport *t)
{
	struct strix_peer *peer = &t->peers[t->peer_count];
	u32 links = STRIX_LINKS;
	int err;

	if (t->peer_count == STRIX_PEERS)
		return ERR_PTR(-EUSERS);
	while (links && !t->links[links - 1].view)
		links--;
	err = strix_peers_grow(t, t->peer_count + 1, links);
	if (err)
		return ERR_PTR(err);

	scoped_guard(spinlock_bh, &t->lock) {
		list_add_tail(&peer->sender.node, &t->senders);
		WRITE_ONCE(t->peer_count, t->peer_count + 1);
	}
	strix_peers_set_outage(t);
	return peer;
}

/* The peer that this host had before, or else one that is unused, or a new one. */
struct strix_peer *strix_peer_get(struct strix_transport *t, const u8 *id)
{
	struct strix_peer *peer = strix_peer_find(t, id);

	if (peer)
		return peer;
	peer = find_unused(t) ?: add_peer(t);
	if (IS_ERR(peer))
		return peer;

	guard(spinlock_bh)(&t->lock);
	memset(&peer->record, 0, sizeof(peer->record));
	memcpy(peer->record.id, id, STRIX_HOST_ID_SIZE);
	peer->epoch = (struct strix_epoch){ .nonce = get_random_u64() | 1 };
	peer->hello = (struct strix_peer_data){};
	peer->hello_fresh = false;
	peer->left_at = 0;
	strix_mac_forget(peer);
	return peer;
}

static void drop_session(struct strix_peer *peer)
{
	struct strix_ulp **ulps = peer->transport->ulps;

	peer->hung = false;
	peer->hello_due = true;
	strix_peer_kick_links(peer, false);
	if (!peer->session.running)
		return;

	trace_strix_session(peer->session.tag, false);
	/*
	 * ULPs first: retiring a run drops its zero-copy reference, which they
	 * would take for delivery.
	 */
	for (u32 id = 0; id < STRIX_ULPS; id++)
		if (ulps[id])
			ulps[id]->session_ended(ulps[id], peer->number);
	strix_session_end(&peer->session);
}

/* Takes in a fresh hello, from a cable or a route. */
void strix_peer_observe(struct strix_peer *peer, const struct strix_peer_data *theirs)
{
	if (strix_epoch_observe(&peer->epoch, theirs))
		drop_session(peer);
}

/* The epoch must be agreed. */
void strix_peer_begin_session(struct strix_peer *peer)
{
	if (peer->session.running)
		return;
	strix_session_start(&peer->session, strix_epoch_tag(&peer->epoch));
	peer->session.stats.sessions++;
	peer->left_at = 0;
	strix_flow_wake(peer, &peer->table_flow);
	trace_strix_session(peer->session.tag, true);
}

/* Ends any session at once. Another begins when the peer has agreed to the new epoch. */
void strix_peer_end_session(struct strix_peer *peer)
{
	peer->epoch.number += peer->session.running;
	drop_session(peer);
}

static bool any_lane_enabled(const struct strix_session *s)
{
	for (u32 lane = 0; lane < STRIX_LANES; lane++)
		if (s->tx[lane].state != STRIX_LANE_OFF)
			return true;
	return false;
}

/* Ends a session that is hung or has no reason left to wait. @leaving: either host said goodbye. */
void strix_peer_check_session(struct strix_peer *peer, bool leaving, u64 now)
{
	struct strix_session *s = &peer->session;

	/* Round a ring, the route to a host that has left goes a moment after the cable. */
	if (leaving && peer->transport->peer_count > 1)
		peer->left_at = now;
	leaving |= peer->left_at && now < peer->left_at + REROUTE_NS;

	strix_session_check_lanes(s, now);
	if (s->running && (peer->hung || (s->paused && now >= s->worked_at + s->outage_ns) ||
			   (!any_lane_enabled(s) && (leaving || !s->paused))))
		strix_peer_end_session(peer);
}

u32 strix_peer_count(const struct strix_transport *t)
{
	return READ_ONCE(t->peer_count);
}

struct strix_peer *strix_peer_at(struct strix_transport *t, u32 number)
{
	return &t->peers[number];
}

u32 strix_peers_working(const struct strix_transport *t)
{
	u32 working = 0;

	strix_for_each_peer(peer, t)
		if (peer->session.up && !peer->session.paused)
			working |= BIT(peer->number);
	return working;
}

u64 strix_peer_silent_since(const struct strix_peer *peer)
{
	const struct strix_session *s = &peer->session;

	return s->up && s->outage_ns ? peer->transport->now : s->heard_at;
}

u64 strix_peer_paused_ns(const struct strix_peer *peer)
{
	const struct strix_session *s = &peer->session;
	u64 now = peer->transport->now;

	return s->paused_ns + (s->paused && now > s->worked_at ? now - s->worked_at : 0);
}

void strix_peer_probe(struct strix_peer *peer)
{
	if (peer->transport->now >= peer->session.heard_at + STRIX_PROBE_NS)
		strix_session_probe_idle(&peer->session, peer->transport->now, false);
}

bool strix_peer_has_session(const struct strix_peer *peer)
{
	return peer->session.running;
}

bool strix_peer_is_up(const struct strix_peer *peer)
{
	return peer->session.up;
}

bool strix_peer_is_paused(const struct strix_peer *peer)
{
	return peer->session.paused;
}
