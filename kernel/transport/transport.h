/* SPDX-License-Identifier: GPL-2.0 */
/*
 * All that the layers above see of the transport. A peer is another host of the
 * group, at the end of a cable or beyond it. Its session carries packets that
 * arrive once and in order, until it ends.
 *
 * One spinlock covers the whole data path, the layers above included. Every
 * callback runs under it, and every function here needs it unless its section
 * says otherwise.
 *
 * Sending is pulled. A flow says that it has something for a peer, and when a
 * lane has room it is asked to fill a run.
 */
#ifndef STRIX_TRANSPORT_TRANSPORT_H
#define STRIX_TRANSPORT_TRANSPORT_H

#include <linux/cleanup.h>
#include <linux/dma-mapping.h>
#include <linux/list.h>
#include <linux/scatterlist.h>

#include "fair.h"
#include "transport/wire.h"

struct dma_buf;
struct strix_builder;
struct strix_flow;
struct strix_link_view;
struct strix_peer;
struct strix_region_maps;
struct strix_transport;
struct strix_ulp;

enum strix_zero_copy {
	STRIX_ZERO_COPY_OFF,
	STRIX_ZERO_COPY_SEND,
	STRIX_ZERO_COPY_DIRECT,
};

enum strix_host_state {
	STRIX_HOST_SELF,
	STRIX_HOST_ACTIVE,
	STRIX_HOST_CONNECTING,
	STRIX_HOST_PAUSED,
	STRIX_HOST_DOWN,
};

struct strix_host_status {
	struct strix_host_record record;	/* as last heard, and not checked */
	enum strix_host_state state;
	u32 hops;
	u32 gbps;
	u32 links;		/* a mask of those by which it is reached */
	u64 paused_until;	/* at the latest; 0 unless its session is paused */
};

struct strix_transport_status {
	bool up;		/* some session is, and is not paused */
	bool neighbours_down;	/* every link leads to an interface that is set down */
	bool too_many_hosts;
	bool needs_update;	/* a timeout runs, which only strix_transport_update() looks at */
	u64 paused_until;	/* of the last pause to end; 0 if a session is up */
	u32 links;
	u32 lanes;
	u32 gbps;
	u32 host_count;
	struct strix_host_status hosts[STRIX_HOSTS];	/* this host first */
};

/* Called under the lock when strix_transport_update() has work, or the status may have changed. */
typedef void strix_transport_changed_fn(void *owner);

/* The transport's life and its links. These sleep, and are called without the lock. */
struct strix_transport *strix_transport_create(const u8 *host_id,
					       strix_transport_changed_fn *changed, void *owner);
void strix_transport_leave(struct strix_transport *t);
void strix_transport_stop(struct strix_transport *t);
void strix_transport_destroy(struct strix_transport *t);
void strix_transport_set_ulp(struct strix_transport *t, u32 number, struct strix_ulp *ulp);
void strix_transport_set_zero_copy(struct strix_transport *t, enum strix_zero_copy mode);
void strix_transport_set_outage(struct strix_transport *t, u64 limit_ns);
void strix_transport_set_interface(struct strix_transport *t, bool up, const u8 *mac);
void strix_transport_set_offer(struct strix_transport *t, const char *offer, size_t length);
void strix_transport_end_session(struct strix_transport *t, const u8 *peer_id);
void strix_transport_update(struct strix_transport *t);
void strix_transport_status(struct strix_transport *t, struct strix_transport_status *status);
int strix_transport_attach(struct strix_transport *t, struct strix_link_view *view);
void strix_transport_detach(struct strix_transport *t, struct strix_link_view *view);
void strix_transport_sync(struct strix_transport *t, struct strix_link_view *view);

/* The lock, which keeps bottom halves off. Use it as guard(strix_transport)(t). */
void strix_transport_lock(struct strix_transport *t);
void strix_transport_unlock(struct strix_transport *t);
void strix_transport_assert_locked(struct strix_transport *t);
DEFINE_GUARD(strix_transport, struct strix_transport *, strix_transport_lock(_T),
	     strix_transport_unlock(_T))

/* These two have the data path run. Any context, with or without the lock. */
void strix_transport_schedule(struct strix_transport *t);
void strix_transport_kick(struct strix_transport *t);

/* For a program that waits for a frame, and for one that stops to sleep. Without the lock. */
void strix_transport_busy_poll(struct strix_transport *t);
void strix_transport_end_busy_poll(struct strix_transport *t);
/* Says what the traffic of this pass asks for, in STRIX_DEMAND_* bits. */
void strix_transport_demand(struct strix_transport *t, u32 demand);

/* When the current pass began. */
u64 strix_transport_now(const struct strix_transport *t);
/* Has this pass taken in all that had arrived? Until one has, nothing may time out. */
bool strix_transport_caught_up(const struct strix_transport *t);
bool strix_transport_uses_zero_copy(const struct strix_transport *t);
void strix_transport_stats(const struct strix_transport *t, struct strix_transport_stats *stats);

/*
 * Peers go by number, from 0 to their count, which only grows. A number may come
 * to stand for another host once its session has ended. STRIX_NOBODY is a peer
 * that never has a session. These three may be called in any context.
 */
#define STRIX_NOBODY	STRIX_PEERS
u32 strix_peer_count(const struct strix_transport *t);
struct strix_peer *strix_peer_at(struct strix_transport *t, u32 number);
u32 strix_mac_lookup(const struct strix_transport *t, const u8 *mac);
/* Notes that an address other than the peer's own, such as a bridge's, is reached through it. */
void strix_mac_learn(struct strix_peer *peer, const u8 *mac);

/* A mask of the peers whose sessions are up and not paused. */
u32 strix_peers_working(const struct strix_transport *t);
/* Since when the peer's silence counts against a request. The present, while it is waited out. */
u64 strix_peer_silent_since(const struct strix_peer *peer);
/* The time that all its sessions have spent paused. */
u64 strix_peer_paused_ns(const struct strix_peer *peer);
/* Draws a frame from a peer that has been quiet, if any lane still reaches it. */
void strix_peer_probe(struct strix_peer *peer);
/* A session exists a little before it is up, and packets can arrive meanwhile. */
bool strix_peer_has_session(const struct strix_peer *peer);
bool strix_peer_is_up(const struct strix_peer *peer);
/* A paused session is still up, and keeps what is sent for when a lane works again. */
bool strix_peer_is_paused(const struct strix_peer *peer);

/*
 * The most kernel memory that mapping a page takes. For each link that is its
 * bus address, a scatterlist entry, and an entry in the IOMMU's page table.
 */
#define STRIX_REGION_PAGE_COST \
	(STRIX_LINKS * (sizeof(dma_addr_t) + sizeof(struct scatterlist) + sizeof(u64)))

/*
 * A region: pinned pages that descriptors may point at. It is mapped for each
 * link as that comes and goes, with no more access than the zero-copy mode
 * needs. Where it is not mapped, sending copies.
 */
struct strix_region {
	/* Set by the owner */
	void **pages;				/* kernel addresses */
	u32 count;
	bool writable;
	struct dma_buf *dmabuf;			/* if it is the whole of one; then no @pages */
	struct strix_region *parent;		/* if it uses that one's mappings, */
	u32 first_page;				/* from this page on */

	u32 refs;				/* under the lock */
	struct strix_region_maps *maps;		/* the transport's own; unused with a parent */
};

/* These sleep, and are called without the lock. */
int strix_region_add(struct strix_transport *t, struct strix_region *region, struct device *anchor);
void strix_region_drain(struct strix_transport *t, struct strix_region *region);
void strix_region_remove(struct strix_transport *t, struct strix_region *region);

/* The most that a packet can hold without data frames. */
#define STRIX_PACKET_INLINE	(STRIX_RUN_BODY_SIZE - (u32)sizeof(struct strix_packet_header))
#define STRIX_RUN_BYTES		(STRIX_RUN_DATA_FRAMES * STRIX_FRAME_SIZE)

struct strix_piece {
	const void *data;
	u32 length;
	struct strix_frame *frame;	/* a data frame that it fills, or NULL */
};

/* The unread part of a packet. */
struct strix_reader {
	const struct strix_piece *piece;
	u32 offset;
	u32 left;
};

/* Returns the next contiguous bytes, and cuts @length to their number. Something must be left. */
static inline const void *strix_reader_take(struct strix_reader *reader, u32 *length)
{
	const void *data;

	while (reader->offset == reader->piece->length) {
		reader->piece++;
		reader->offset = 0;
	}
	data = reader->piece->data + reader->offset;
	*length = min(*length, reader->piece->length - reader->offset);
	reader->offset += *length;
	reader->left -= *length;
	return data;
}

static inline bool strix_reader_copy(struct strix_reader *reader, void *to, u32 length)
{
	if (length > reader->left)
		return false;
	while (length) {
		u32 piece = length;
		const void *from = strix_reader_take(reader, &piece);

		memcpy(to, from, piece);
		to += piece;
		length -= piece;
	}
	return true;
}

/*
 * Copies the next contiguous bytes, at most @length, and returns their number.
 * The copy may be made later, on any CPU and in any order with others. @ticket
 * then stands for it and all before it, and @to must stay until that is awaited.
 */
u32 strix_copy_start(struct strix_transport *t, struct strix_reader *from, void *to, u32 length,
		     u32 *ticket);
void strix_copy_wait(struct strix_transport *t, u32 ticket);
void strix_copy_wait_all(struct strix_transport *t);

/*
 * A reference to a request's pages and their region. A run has one, and so does
 * each descriptor that points at those pages.
 */
struct strix_zc_ref {
	struct strix_zc *zc;
	struct strix_region *region;
};

/* One end of a direct transfer. */
struct strix_extent {
	struct strix_zc_ref ref;
	u64 offset;		/* from the start of the region's first page */
	u32 length;
};

/* All that direct data placement (DDP) asks of a ULP. @header is the one that the RTS carried. */
struct strix_ddp_ops {
	/* Says where up to @to->length bytes belong, or returns false. */
	bool (*resolve)(struct strix_ulp *ulp, u32 peer, const void *header,
			struct strix_extent *to);
	/* Have the packets come that the sender sends before those bytes, beside the transfer? */
	bool (*ready)(struct strix_ulp *ulp, u32 peer, const void *header);
	/* The first @placed bytes are there, and the ULP stores the rest. */
	void (*placed)(struct strix_ulp *ulp, u32 peer, const void *header, u32 placed,
		       struct strix_reader *tail);
	/* On the sender: the peer has the first @placed bytes, which may be none. */
	void (*sent)(struct strix_flow *flow, const void *header, u32 placed);
};

/* An upper-layer protocol (ULP). @peer is a number. */
struct strix_ulp {
	/* Must not block, and cannot refuse. */
	void (*receive)(struct strix_ulp *ulp, u32 peer, struct strix_reader *packet);
	/* Once per pass, before sending. Optional. */
	void (*poll)(struct strix_ulp *ulp);
	/* Once per pass, after sending, for work that the cable must not wait for. Optional. */
	void (*poll_local)(struct strix_ulp *ulp);
	/* After that: when it next needs a pass, or STRIX_NEVER. Optional. */
	u64 (*deadline)(struct strix_ulp *ulp);
	/* Whatever was on its way, in either direction, is lost. */
	void (*session_ended)(struct strix_ulp *ulp, u32 peer);
	/* At most one ULP has these. */
	const struct strix_ddp_ops *ddp;
};

struct strix_flow_ops {
	/* Adds packets. Returns true if it has more, which did not fit. */
	bool (*fill)(struct strix_flow *flow, struct strix_builder *builder);
	/* For flows that send without copying. A zero-copy state has lost its last reference. */
	void (*zc_released)(struct strix_flow *flow);
	/* A packet of theirs was withdrawn because its region is going, and may never arrive. */
	void (*cancelled)(struct strix_flow *flow);
};

/* Flows that share one turn, such as those of one user. */
struct strix_flow_group {
	struct strix_fair_group fresh[STRIX_NOBODY + 1];
	struct strix_fair_group backlogged[STRIX_NOBODY + 1];
};

/* A sender that takes turns on the wire. It waits for one peer at a time. */
struct strix_flow {
	struct list_head node;
	const struct strix_flow_ops *ops;
	struct strix_flow_group *group;		/* NULL for the transport's own */
	u32 peer;				/* that it last waited for */
	u32 refs;
};

/*
 * The zero-copy state of a request. While it has references, a descriptor
 * points at the request's pages, or may again.
 */
struct strix_zc {
	struct strix_flow *flow;
	u32 refs;
};

static inline void strix_flow_group_init(struct strix_flow_group *group)
{
	for (u32 i = 0; i <= STRIX_NOBODY; i++) {
		strix_fair_init(&group->fresh[i]);
		strix_fair_init(&group->backlogged[i]);
	}
}

/* Before it is freed. Its flows must have been withdrawn. */
static inline void strix_flow_group_unlist(struct strix_flow_group *group)
{
	for (u32 i = 0; i <= STRIX_NOBODY; i++) {
		list_del_init(&group->fresh[i].node);
		list_del_init(&group->backlogged[i].node);
	}
}

static inline void strix_flow_init(struct strix_flow *flow, const struct strix_flow_ops *ops)
{
	INIT_LIST_HEAD(&flow->node);
	flow->ops = ops;
}

void strix_flow_wake(struct strix_peer *peer, struct strix_flow *flow);
void strix_flow_withdraw(struct strix_transport *t, struct strix_flow *flow);
/* Sleeps, without the lock, until the transport has no reference to a withdrawn flow's pages. */
void strix_flow_drain(struct strix_transport *t, struct strix_flow *flow);

/* A builder is the run that is being filled. */
u32 strix_builder_peer(const struct strix_builder *builder);
bool strix_builder_is_bulk(const struct strix_builder *builder);
u32 strix_builder_room(const struct strix_builder *builder);
void *strix_builder_packet(struct strix_builder *builder, u32 ulp, u32 length);
void *strix_builder_answered(struct strix_builder *builder, u32 ulp, u32 length);
void *strix_builder_ack(struct strix_builder *builder, u32 ulp, u32 length);
u32 strix_builder_frames_for(const struct strix_builder *builder, u32 message_length);
void *strix_builder_data_frame(struct strix_builder *builder, u32 length);
bool strix_builder_add_page(struct strix_builder *builder, struct strix_zc *zc,
			    struct strix_region *region, u32 index, u32 offset, u32 length);

/* Sending by direct placement */
bool strix_ddp_tx_possible(struct strix_peer *peer);
const void *strix_ddp_tx_pending(struct strix_peer *peer, const struct strix_flow *flow);
u32 strix_ddp_tx_cleared(struct strix_peer *peer, const struct strix_flow *flow);
bool strix_ddp_tx_start(struct strix_builder *builder, struct strix_extent from,
			const void *ulp_header);

#endif
