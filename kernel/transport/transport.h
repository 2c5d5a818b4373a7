/* SPDX-License-Identifier: GPL-2.0 */
/*
 * All that the layers above see of the transport. A peer is the other host. It
 * carries packets that arrive once and in order, until its session ends.
 *
 * One spinlock for each peer covers the whole data path, the layers above
 * included. Every callback runs under it, and every function here needs it
 * unless its section says otherwise.
 *
 * Sending is pulled. A source says that it has something, and when a lane has
 * room it is asked to fill a run.
 */
#ifndef STRIX_TRANSPORT_TRANSPORT_H
#define STRIX_TRANSPORT_TRANSPORT_H

#include <linux/cleanup.h>
#include <linux/dma-mapping.h>
#include <linux/list.h>
#include <linux/scatterlist.h>
#include <linux/uio.h>

#include "fair.h"
#include "transport/stats.h"
#include "transport/wire.h"

struct dma_buf;
struct dma_buf_attachment;
struct mem_cgroup;
struct strix_builder;
struct strix_channel;
struct strix_link;
struct strix_link_sync;
struct strix_peer;
struct strix_source;

enum strix_zero_copy {
	STRIX_ZERO_COPY_OFF,
	STRIX_ZERO_COPY_SEND,
	STRIX_ZERO_COPY_DIRECT,
};

struct strix_peer_status {
	bool up;
	u32 links;
	u32 lanes;
	u32 gbps;
};

/* A peer's life and its links. These sleep, and are called without the lock. */
struct strix_peer *strix_peer_create(void);
void strix_peer_destroy(struct strix_peer *peer);
void strix_peer_set_channel(struct strix_peer *peer, enum strix_channel_id id,
			    struct strix_channel *channel);
void strix_peer_set_zero_copy(struct strix_peer *peer, enum strix_zero_copy mode);
void strix_peer_renew(struct strix_peer *peer);
int strix_peer_attach(struct strix_peer *peer, struct strix_link *link);
void strix_peer_detach(struct strix_peer *peer, struct strix_link *link);
void strix_peer_sync(struct strix_peer *peer, struct strix_link *link,
		     struct strix_link_sync *sync);
void strix_peer_announce(struct strix_peer *peer);
void strix_peer_end_session(struct strix_peer *peer);
struct strix_peer_status strix_peer_status(struct strix_peer *peer);

/* The lock, which keeps bottom halves off. Use it as guard(strix_peer)(peer). */
void strix_peer_lock(struct strix_peer *peer);
void strix_peer_unlock(struct strix_peer *peer);
void strix_peer_assert_locked(struct strix_peer *peer);
DEFINE_GUARD(strix_peer, struct strix_peer *, strix_peer_lock(_T), strix_peer_unlock(_T))

/* These two have the data path run. Any context, with or without the lock. */
void strix_peer_schedule(struct strix_peer *peer);
void strix_peer_kick(struct strix_peer *peer);

/* When the current round began, and when a frame of the session last arrived. */
u64 strix_peer_now(const struct strix_peer *peer);
u64 strix_peer_heard_at(const struct strix_peer *peer);
/* Has this round taken in all that had arrived? Until one has, nothing may time out. */
bool strix_peer_caught_up(const struct strix_peer *peer);
/* A session exists a little before it is up, and packets can arrive meanwhile. */
bool strix_peer_has_session(const struct strix_peer *peer);
bool strix_peer_is_up(const struct strix_peer *peer);
bool strix_peer_uses_zero_copy(const struct strix_peer *peer);
const struct strix_peer_stats *strix_peer_stats(const struct strix_peer *peer);
const struct strix_session_stats *strix_peer_session_stats(const struct strix_peer *peer);

/* Hints for when to poll and when to wait for an interrupt */
bool strix_peer_is_spinning(const struct strix_peer *peer);
void strix_peer_expect_kick(struct strix_peer *peer, bool expected);
void strix_peer_spin_until(struct strix_peer *peer, u64 when);
void strix_peer_yield(struct strix_peer *peer);

/*
 * The most kernel memory that mapping a page takes. For each link that is its
 * bus address, a scatterlist entry, and an entry in the IOMMU's page table.
 */
#define STRIX_REGION_PAGE_COST \
	(STRIX_LINKS * (sizeof(dma_addr_t) + sizeof(struct scatterlist) + sizeof(u64)))

struct strix_region_map {
	dma_addr_t *dma;			/* of each page; NULL while unmapped */
	enum dma_data_direction direction;
	struct sg_table *tables;		/* one for each chunk, or a dma-buf's only one */
	u32 chunks;				/* that are mapped */
	struct dma_buf_attachment *attachment;
	bool failed;
};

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

	u32 claims;				/* under the peer's lock */

	/* The transport's own, under the peer's map_mutex, and unused with a parent */
	struct list_head node;
	struct mem_cgroup *memcg;		/* pays for mappings, whoever makes them */
	bool unmapped;				/* counted as such */
	struct strix_region_map maps[STRIX_LINKS];
};

/* These sleep, and are called without the lock. */
void strix_region_add(struct strix_peer *peer, struct strix_region *region);
void strix_region_drain(struct strix_peer *peer, struct strix_region *region);
void strix_region_remove(struct strix_peer *peer, struct strix_region *region);

/* The most that a packet can hold without bare frames. */
#define STRIX_PACKET_INLINE	(STRIX_BODY_SIZE - (u32)sizeof(struct strix_packet_header))
#define STRIX_RUN_BYTES		(STRIX_RUN_BARE * STRIX_FRAME_SIZE)

/* The unread part of a packet. */
struct strix_reader {
	const struct kvec *vec;
	u32 offset;
	u32 left;
};

/* Returns the next contiguous piece, and cuts @length to its size. Something must be left. */
static inline const void *strix_reader_take(struct strix_reader *reader, u32 *length)
{
	const void *data;

	while (reader->offset == reader->vec->iov_len) {
		reader->vec++;
		reader->offset = 0;
	}
	data = reader->vec->iov_base + reader->offset;
	*length = min_t(u32, *length, reader->vec->iov_len - reader->offset);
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

/* Holds a loan and its region. A run has one, and so does its last descriptor in a ring. */
struct strix_claim {
	struct strix_loan *loan;
	struct strix_region *region;
};

/* One end of a direct transfer. */
struct strix_extent {
	struct strix_claim claim;
	u64 offset;		/* from the start of the region's first page */
	u32 length;
};

struct strix_channel {
	/* Must not block, and cannot refuse. */
	void (*receive)(struct strix_channel *channel, struct strix_reader *packet);
	/* Once per round, before sending. */
	void (*poll)(struct strix_channel *channel);
	/* Once per round, after sending, for work that the cable must not wait for. Optional. */
	void (*poll_local)(struct strix_channel *channel);
	/* After that: when it next needs a round, or STRIX_NEVER. Optional. */
	u64 (*deadline)(struct strix_channel *channel);
	/* Whatever was on its way, in either direction, is lost. */
	void (*session_ended)(struct strix_channel *channel);

	/* Verbs only. Says where up to @to->length offered bytes belong, or returns false. */
	bool (*aim)(struct strix_channel *channel, const void *label, struct strix_extent *to);
	/* The first @placed of them are there, and the channel stores the rest. */
	void (*landed)(struct strix_channel *channel, const void *label, u32 placed,
		       struct strix_reader *tail);
};

struct strix_source_ops {
	/* Adds packets. Returns true if it has more, which did not fit. */
	bool (*fill)(struct strix_source *source, struct strix_builder *builder);
	/* For sources that lend: a loan has come back, */
	void (*returned)(struct strix_source *source);
	/* or a packet was withdrawn because its region is going, and may never arrive. */
	void (*recalled)(struct strix_source *source);
	/* For sources that offer: the peer has the first @placed bytes, which may be none. */
	void (*settled)(struct strix_source *source, const void *label, u32 placed);
};

/* Sources that share one turn, such as those of one user. */
struct strix_source_group {
	struct strix_fair_group fresh;
	struct strix_fair_group backlogged;
};

struct strix_source {
	struct list_head node;
	const struct strix_source_ops *ops;
	struct strix_source_group *group;	/* NULL for the peer's own */
	u32 claims;
};

/* Pages lent to the transport. While it has claims, a descriptor points at them, or may again. */
struct strix_loan {
	struct strix_source *source;
	u32 claims;
};

static inline void strix_source_group_init(struct strix_source_group *group)
{
	strix_fair_init(&group->fresh);
	strix_fair_init(&group->backlogged);
}

/* Before it is freed. Its sources must have been withdrawn. */
static inline void strix_source_group_unlist(struct strix_source_group *group)
{
	list_del_init(&group->fresh.node);
	list_del_init(&group->backlogged.node);
}

static inline void strix_source_init(struct strix_source *source,
				     const struct strix_source_ops *ops)
{
	INIT_LIST_HEAD(&source->node);
	source->ops = ops;
}

static inline bool strix_source_queued(const struct strix_source *source)
{
	return !list_empty(&source->node);
}

void strix_source_wake(struct strix_peer *peer, struct strix_source *source);
void strix_source_withdraw(struct strix_peer *peer, struct strix_source *source);
/* Sleeps, without the lock, until a withdrawn source's loans are back. */
void strix_source_settle(struct strix_peer *peer, struct strix_source *source);

/* A builder is the run that is being filled. */
bool strix_builder_is_bulk(const struct strix_builder *builder);
u32 strix_builder_room(const struct strix_builder *builder);
void *strix_builder_packet(struct strix_builder *builder, enum strix_channel_id channel,
			   u32 length);
void *strix_builder_bare(struct strix_builder *builder, u32 length);
bool strix_builder_lend(struct strix_builder *builder, struct strix_loan *loan,
			struct strix_region *region, u32 index, u32 offset, u32 length);

/* Sending by direct placement */
bool strix_offer_possible(struct strix_peer *peer);
bool strix_offer_pending(struct strix_peer *peer, const struct strix_source *source);
u32 strix_offer_granted(struct strix_peer *peer, const struct strix_source *source);
bool strix_offer_make(struct strix_builder *builder, struct strix_extent from, const void *label);

#endif
