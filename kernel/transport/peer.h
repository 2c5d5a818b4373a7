/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The other host: its links, the session over them, and the poll loop that
 * drives both. It lasts through unplugging, and may come to stand for another
 * host. Only transport/ sees this header.
 *
 * One spinlock covers the whole data path, ULPs included. All lanes feed one
 * ordered stream, so finer locks would only be taken together. Nobody queues
 * for it to send: a caller that finds it held leaves the work to NAPI.
 *
 * Lock order: mutex or map_mutex, then lock, then a link's lock.
 */
#ifndef STRIX_TRANSPORT_PEER_H
#define STRIX_TRANSPORT_PEER_H

#include "link/link.h"
#include "transport/copy.h"
#include "transport/ddp/ddp.h"
#include "transport/epoch.h"
#include "transport/session.h"

struct strix_page {
	struct strix_frame frame;
	u32 index;		/* in its pool */
	u32 refs;
};

/*
 * Frame buffers, mapped for every link to the peer. They belong to the peer and
 * not to a lane, so a frame can be resent on another cable, and one that has
 * arrived survives the cable that brought it.
 */
struct strix_pool {
	struct strix_frame *free;	/* a stack, so the next page is likely in cache */
	struct strix_page *pages;
	struct strix_pages memory;
	struct strix_dma_map maps[STRIX_LINKS];
};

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
};

struct strix_tx_hold {
	struct strix_page *page;
	struct strix_zc_ref ref;
};

/* A lane, and what each of its descriptors holds. */
struct strix_lane_io {
	struct strix_lane *lane;	/* NULL if there is none */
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

struct strix_peer {
	spinlock_t lock;		/* guards all down to @mutex; bottom halves off */
	u64 now;			/* when this pass began */
	u32 busy_passes;
	u32 demand;			/* for the poll loop, at the end of this pass */
	bool caught_up;			/* this pass took in all that had arrived */
	bool blocked;			/* a flow waits for room */
	bool bulk_turn;
	bool hung;
	bool zero_copy;			/* without it, no new descriptor points into a region */
	struct list_head fresh;		/* a fair queue of the flows that were idle */
	struct list_head backlogged;	/* and one of those that have had a turn and want more */
	struct strix_flow *control;	/* has packets that must begin the next run */
	struct strix_flow_group own_flows;
	struct strix_ulp *ulps[STRIX_ULPS];
	struct strix_pool tx_pool;
	struct strix_pool rx_pool;
	struct strix_copy_queue copies;
	struct strix_ddp ddp;
	struct strix_session session;
	struct strix_lane_io lane_io[STRIX_LANES];
	struct strix_rtx rtx[STRIX_WINDOW_RUNS];
	struct strix_link *links[STRIX_LINKS];	/* changed under @mutex too */

	struct mutex mutex;		/* guards the next two */
	struct strix_epoch epoch;
	struct strix_link_view *taken[STRIX_LINKS];	/* also while being attached and detached */

	struct mutex map_mutex;		/* guards the next three */
	enum strix_zero_copy map_mode;
	struct list_head regions;
	struct device *mapped_for[STRIX_LINKS];

	wait_queue_head_t zc_released;
	struct strix_poll *poll;
	struct workqueue_struct *wq;	/* for the poller, and the helpers that copy */
};

static inline struct strix_peer *strix_session_peer(struct strix_session *s)
{
	return container_of(s, struct strix_peer, session);
}

static inline u32 strix_lane_link(u32 lane)
{
	return lane / STRIX_LINK_LANES;
}

/* Has every link look at the peer's state again, and with @ping ask for a hello. */
static inline void strix_peer_kick_links(struct strix_peer *peer, bool ping)
{
	lockdep_assert_held(&peer->lock);
	for (u32 i = 0; i < STRIX_LINKS; i++)
		if (peer->links[i])
			strix_link_kick(peer->links[i], ping);
}

static inline struct strix_page *strix_frame_page(struct strix_frame *frame)
{
	return container_of(frame, struct strix_page, frame);
}

/* The pool must not be empty. */
static inline struct strix_page *strix_pool_get(struct strix_pool *pool)
{
	struct strix_page *page = strix_frame_page(pool->free);

	pool->free = page->frame.next;
	page->refs = 1;
	return page;
}

static inline void strix_pool_put(struct strix_pool *pool, struct strix_page *page)
{
	if (--page->refs)
		return;
	page->frame.next = pool->free;
	pool->free = &page->frame;
}

#endif
