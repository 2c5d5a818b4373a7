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

#include <linux/hrtimer.h>

#include "link/link.h"
#include "transport/ddp/ddp.h"
#include "transport/epoch.h"
#include "transport/pool.h"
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
};

struct strix_tx_hold {
	struct strix_page *page;
	struct strix_zc_ref ref;
};

/* A lane, and what each of its descriptors holds. */
struct strix_lane_io {
	struct strix_lane *lane;	/* NULL if there is none */
	struct device *dev;
	u64 tx_moved_at;
	u32 tx_refs;
	bool stalled;			/* its TX ring is left alone until it has been restarted */
	bool rx_stalled;		/* likewise its RX ring */
	bool rx_overdue;		/* its RX ring has kept a stripe's pages for too long */
	bool tx_pausing;		/* the peer waits to hear that the TX ring is empty */
	u64 rx_paused_at;		/* when we asked the peer to send nothing more on it */
	struct strix_tx_hold tx[STRIX_TX_RING];
	struct strix_page *rx[STRIX_RX_RING];	/* NULL for a page of a stripe */
};

/* The rate of the stream that is flowing, if one is. */
struct strix_moderation {
	u64 frame_ns;			/* 0 until known */
	u64 sampled_at;
	u64 deferred_at;
	u64 until;
	u32 tx_done[STRIX_LANES];
	u32 rx_done[STRIX_LANES];
};

struct strix_peer {
	spinlock_t lock;		/* guards all down to @mutex; bottom halves off */
	u64 now;			/* when this pass began */
	u64 timer_at;
	u64 active_at;			/* when a frame last came or went */
	u64 spin_ns;
	u64 spin_until;
	u32 busy_passes;
	bool caught_up;			/* this pass took in all that had arrived */
	bool spinning;			/* another pass follows this one at once */
	bool kick_expected;		/* a ULP expects a kick, before its deadline */
	bool left_masked;		/* until then */
	bool blocked;			/* a flow waits for room */
	bool yield;			/* another softirq has work from this pass */
	bool bulk_turn;
	bool hung;
	bool zero_copy;			/* without it, no new descriptor points into a region */
	struct list_head fresh;		/* a fair queue of the flows that were idle */
	struct list_head backlogged;	/* and one of those that have had a turn and want more */
	struct strix_flow_group own_flows;
	struct strix_ulp *ulps[STRIX_ULPS];
	struct strix_pool tx_pool;
	struct strix_pool rx_pool;
	struct strix_peer_stats stats;
	struct strix_moderation moderation;
	struct strix_ddp_tx ddp_tx;
	struct strix_ddp_rx ddp_rx;
	struct strix_session session;
	struct strix_lane_io lane_io[STRIX_LANES];
	struct strix_rtx rtx[STRIX_WINDOW_RUNS];
	struct strix_link *links[STRIX_LINKS];	/* changed under @mutex too */

	struct mutex mutex;		/* guards @epoch and @taken */
	struct strix_epoch epoch;
	struct strix_link *taken[STRIX_LINKS];	/* also while being attached and detached */

	struct mutex map_mutex;		/* guards the next three */
	enum strix_zero_copy map_mode;
	struct list_head regions;
	struct device *mapped_for[STRIX_LINKS];

	wait_queue_head_t zc_released;
	struct net_device *napi_dev;
	struct napi_struct napi;
	struct hrtimer timer;
};

/* poll.c */
int strix_poll_init(struct strix_peer *peer);
void strix_poll_destroy(struct strix_peer *peer);
void strix_peer_kick_links(struct strix_peer *peer, bool ping);

static inline bool strix_peer_refs_dropped(struct strix_peer *peer, const u32 *refs)
{
	guard(spinlock_bh)(&peer->lock);
	return !*refs;
}

/* lane_io.c */
bool strix_lane_io_clean_tx(struct strix_peer *peer, struct strix_lane_io *io);
u32 strix_lane_io_clean_rx(struct strix_peer *peer, u32 lane, u32 budget);
bool strix_lane_io_refill_rx(struct strix_peer *peer, u32 lane);
void strix_lane_io_post(struct strix_peer *peer, u32 lane, dma_addr_t dma, u32 length,
			enum strix_frame_kind kind, struct strix_page *page);
void strix_lane_io_post_page(struct strix_peer *peer, u32 lane, struct strix_page *page, u32 offset,
			     u32 length, enum strix_frame_kind kind);
void strix_lane_io_hold(struct strix_lane_io *io, struct strix_zc_ref ref);
void strix_lane_io_clear_tx(struct strix_peer *peer, struct strix_lane_io *io);
void strix_lane_io_clear_rx(struct strix_peer *peer, u32 lane);

/* rtx.c */
void strix_zc_get(struct strix_zc_ref ref);
void strix_zc_put(struct strix_peer *peer, struct strix_zc_ref ref);
void strix_zc_cancel(struct strix_peer *peer, struct strix_flow *flow,
		     struct strix_region *region);
dma_addr_t strix_zc_dma_address(struct strix_peer *peer, u32 lane, struct strix_region *region,
				u32 index, u32 offset);

/* region.c */
void strix_regions_set_link(struct strix_peer *peer, u32 link, struct device *dev);
void strix_regions_set_mode(struct strix_peer *peer, enum strix_zero_copy mode);

/* The bus address of each page, or NULL. */
static inline const dma_addr_t *strix_region_addresses(const struct strix_region *region, u32 link)
{
	const struct strix_region *mapped = region->parent ?: region;
	/* Pairs with the release in region_map(). */
	const dma_addr_t *dma = smp_load_acquire(&mapped->maps[link].dma);

	return dma ? dma + region->first_page : NULL;
}

/* moderation.c */
u64 strix_moderation_deadline(struct strix_peer *peer);

/* scheduler.c */
void strix_scheduler_init(struct strix_peer *peer);
bool strix_scheduler_run(struct strix_peer *peer, u32 budget);

static inline struct strix_peer *strix_session_peer(struct strix_session *s)
{
	return container_of(s, struct strix_peer, session);
}

static inline u32 strix_lane_link(u32 lane)
{
	return lane / STRIX_LINK_LANES;
}

#endif
