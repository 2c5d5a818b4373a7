/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The transport's structures: its links, its peers and their sessions, and the
 * poll loop that drives them all. Only transport/ sees this header.
 *
 * One spinlock covers the whole data path, ULPs included. The sessions share
 * the lanes, and each feeds one ordered stream, so finer locks would only be
 * taken together. Nobody queues for it to send: a caller that finds it held
 * leaves the work to NAPI.
 *
 * Lock order: mutex or map_mutex, then a pool's mutex, then lock, then a link's lock.
 */
#ifndef STRIX_TRANSPORT_INTERNAL_H
#define STRIX_TRANSPORT_INTERNAL_H

#include "link/link.h"
#include "transport/copy.h"
#include "transport/ddp/ddp.h"
#include "transport/epoch.h"
#include "transport/pool.h"
#include "transport/route.h"
#include "transport/session.h"

/* A data frame: a page of the pool, or else a piece of the region that the run refers to. */
struct strix_segment {
	struct strix_page *page;
	u32 index;
	u16 offset;
	u16 length;
};

/* A retransmit buffer: the bytes of a run, kept until it is acknowledged. */
struct strix_rtx {
	struct strix_page *head;
	struct strix_zc_ref ref;
	u16 last_packet;	/* where in the body the packet with the data frames begins */
	u8 count;
	bool sent;
	struct strix_segment segments[STRIX_RUN_DATA_FRAMES];
};

/* The run that is being filled. */
struct strix_builder {
	struct strix_peer *peer;
	struct strix_rtx *rtx;
	u32 length;
	u32 data_bytes;
	bool bulk;		/* it may have data frames */
	bool prompt;		/* it has more than acknowledgments */
	bool ack_now;		/* and no answer is sure to bring its report */
};

struct strix_tx_hold {
	struct strix_page *page;
	struct strix_zc_ref ref;
};

/* A lane of a cable, and what each of its descriptors holds. */
struct strix_lane_io {
	struct strix_lane *lane;	/* NULL if there is none */
	struct strix_peer *peer;	/* the neighbour, whose session counts the lane's frames */
	u32 number;			/* in that session */
	u32 link;
	u32 tx_head, tx_tail;		/* descriptors posted, and retired */
	u32 rx_head, rx_tail;
	u64 tx_moved_at;
	u32 tx_refs;
	bool tx_stalled;		/* its TX ring is left alone until it has been restarted */
	bool rx_stalled;		/* likewise its RX ring */
	bool rx_overdue;		/* its RX ring has kept a stripe's pages for too long */
	bool tx_pausing;		/* the peer waits to hear that the TX ring is empty */
	u64 rx_paused_at;		/* when we asked the peer to send nothing more on it */
	struct strix_tx_hold tx[STRIX_TX_RING];
	struct strix_page *rx[STRIX_RX_RING];	/* NULL for a page of a stripe */
};

/* A cable to a neighbour. */
struct strix_link_io {
	struct strix_link_view *view;	/* under the mutex; also while being attached and detached */
	struct strix_peer *peer;	/* likewise */
	struct strix_link *link;	/* NULL unless its lanes run */
	u32 gbps;
	bool interface_down;		/* the neighbour's */
	struct strix_lane_io lanes[STRIX_LINK_LANES];
};

/* A place in the queue for the cables. */
struct strix_sender {
	struct list_head node;
	struct strix_peer *peer;	/* NULL if it is a transit's */
};

/* The frames that wait here on their way from one peer to another, for each of their lanes. */
struct strix_transit {
	struct strix_sender sender;
	struct strix_peer *destination;
	struct strix_page *first[STRIX_LANES];
	struct strix_page *last[STRIX_LANES];
	u32 frames;
	u32 next_lane;
};

struct strix_path {
	enum { STRIX_PATH_NONE, STRIX_PATH_CABLE, STRIX_PATH_ROUTE } kind;
	u32 link;			/* the cable, or the route's first one */
};

/* Another host. It lasts through unplugging, and may come to stand for a different host. */
struct strix_peer {
	struct strix_transport *transport;
	u32 number;
	bool blocked;			/* a flow waits for room */
	bool bulk_turn;
	bool hung;
	struct strix_sender sender;
	struct list_head fresh;		/* a fair queue of the flows that were idle */
	struct list_head backlogged;	/* and one of those that have had a turn and want more */
	struct strix_flow *control;	/* has packets that must begin the next run */
	struct strix_lane_io *lane_io[STRIX_LANES];	/* for the lanes that are on cables */

	/* These change under the mutex too. */
	struct strix_path paths[STRIX_PATHS];
	struct strix_host_record record;
	struct strix_route route;
	struct strix_epoch epoch;
	u64 mac;			/* of @record, for readers without the lock */
	u64 left_at;			/* when it last ended a link on purpose */
	u32 link_count;			/* those that are being attached or detached included */

	/* Routing */
	struct strix_route_table table;	/* its own, if its session has brought one */
	struct strix_flow table_flow;
	struct strix_peer_data hello;	/* the last that came along a route */
	u64 hello_sent_at;
	bool hello_fresh;
	bool hello_asks;
	bool hello_due;
	struct strix_transit transits[STRIX_PEERS];	/* from it, by their destination */

	struct strix_ddp ddp;
	struct strix_session session;
	struct strix_rtx rtx[STRIX_WINDOW_RUNS];
};

#define STRIX_MAC_BUCKETS	256U
#define STRIX_MAC_WAYS		4U

struct strix_transport {
	spinlock_t lock;		/* guards all down to @mutex; bottom halves off */
	u64 now;			/* when this pass began */
	u32 busy_passes;
	u32 demand;			/* for the poll loop, at the end of this pass */
	bool caught_up;			/* this pass took in all that had arrived */
	bool zero_copy;			/* without it, no new descriptor points into a region */
	u32 peer_count;			/* changed under @mutex too, as are the next two */
	u32 lane_count;
	struct strix_lane_io *lanes[STRIX_LINKS * STRIX_LINK_LANES];	/* those that run */
	struct list_head senders;	/* the one that has waited longest first */
	u32 transit_frames;
	struct strix_flow_group own_flows;
	struct strix_ulp *ulps[STRIX_ULPS];
	struct strix_ulp *ddp_user;	/* the ULP whose bytes DDP moves */
	struct strix_ulp ddp_ulp;
	struct strix_ulp routing_ulp;
	strix_transport_changed_fn *changed;
	void *owner;
	struct strix_transport_stats stats;	/* what no session counts */
	struct strix_pool tx_pool;
	struct strix_pool rx_pool;
	struct strix_copy_queue copies;
	struct strix_link_io links[STRIX_LINKS];
	struct strix_peer peers[STRIX_NOBODY + 1];
	struct strix_route_table table;	/* as the peers are told it */
	u64 macs[STRIX_MAC_BUCKETS][STRIX_MAC_WAYS];	/* learned; read without the lock */

	struct mutex mutex;		/* guards all down to @map_mutex */
	struct strix_host_record self;
	struct strix_routes routes;
	u64 advertised_at;
	u64 outage_ns;
	bool interface_up;
	bool leaving;

	struct mutex map_mutex;		/* guards the next three */
	enum strix_zero_copy map_mode;
	struct list_head regions;
	struct device *mapped_for[STRIX_LINKS];

	wait_queue_head_t zc_released;
	struct strix_poll *poll;
	struct workqueue_struct *wq;	/* for the poller, and the helpers that copy */
};

#define strix_for_each_peer(peer, t) \
	for (typeof(&(t)->peers[0]) peer = (t)->peers; peer < (t)->peers + (t)->peer_count; peer++)

/* Under the mutex or the lock: an id changes only under both. */
static inline struct strix_peer *strix_peer_find(struct strix_transport *t, const u8 *id)
{
	strix_for_each_peer(peer, t)
		if (!memcmp(peer->record.id, id, STRIX_HOST_ID_SIZE))
			return peer;
	return NULL;
}

static inline struct strix_peer *strix_session_peer(struct strix_session *s)
{
	return container_of(s, struct strix_peer, session);
}

static inline bool strix_peer_has_path(const struct strix_peer *peer, u32 kind)
{
	return peer->paths[0].kind == kind || peer->paths[1].kind == kind;
}

/* Has each link to the peer look at its state again, and with @ping ask for a hello. */
static inline void strix_peer_kick_links(struct strix_peer *peer, bool ping)
{
	struct strix_transport *t = peer->transport;

	lockdep_assert_held(&t->lock);
	for (u32 i = 0; i < STRIX_LINKS; i++)
		if (t->links[i].link && t->links[i].peer == peer)
			strix_link_kick(t->links[i].link, ping);
}

static inline void strix_transport_changed(struct strix_transport *t)
{
	lockdep_assert_held(&t->lock);
	if (t->changed)
		t->changed(t->owner);
}

static inline u32 strix_link_live_lanes(const struct strix_link_io *link)
{
	u32 live = 0;

	for (const struct strix_lane_io *io = link->lanes; io < link->lanes + STRIX_LINK_LANES; io++)
		live += io->lane && strix_lane_works(&io->peer->session.tx[io->number]);
	return live;
}

#endif
