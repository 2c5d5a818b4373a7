/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What the layers above see of a session: packets that arrive once and in
 * order, until it ends. Every callback runs under the peer's lock, and every
 * function here needs it unless it says otherwise.
 *
 * Sending is pulled. A source says that it has something, and when a lane has
 * room it is asked to fill a run.
 */
#ifndef STRIX_TRANSPORT_CHANNEL_H
#define STRIX_TRANSPORT_CHANNEL_H

#include <linux/list.h>
#include <linux/uio.h>

#include "transport/fair.h"
#include "transport/region.h"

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

struct strix_builder;
struct strix_source;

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

/* The run that is being filled. */
struct strix_builder {
	struct strix_peer *peer;
	struct strix_cargo *cargo;
	u32 length;
	u32 bare_bytes;
	bool bulk;		/* it may have bare frames */
};

u32 strix_builder_room(const struct strix_builder *builder);
void *strix_builder_packet(struct strix_builder *builder, enum strix_channel_id channel,
			   u32 length);
void *strix_builder_bare(struct strix_builder *builder, u32 length);
bool strix_builder_lend(struct strix_builder *builder, struct strix_loan *loan,
			struct strix_region *region, u32 index, u32 offset, u32 length);

#endif
