/* SPDX-License-Identifier: GPL-2.0 */
/*
 * An opening: one use of a stream, from the first open() to the last close().
 * It owns the buffers, and lives on for as long as a ring points at them.
 *
 * A message is the frames of a slot and then a trailer. A byte stream is the
 * case with no slots, whose bytes travel in the trailers' frames.
 */
#ifndef STRIX_STREAM_OPENING_H
#define STRIX_STREAM_OPENING_H

#include <linux/kref.h>
#include <linux/mutex.h>

#include "stream/area.h"
#include "uapi/strix_stream.h"

/* One direction. The indices run freely: reaped <= done <= posted <= added. */
struct strix_flow {
	struct mutex mutex;		/* serializes the system calls that add and reap */
	struct strix_area pool;
	struct strix_area trailers;	/* a power of two of pages, used in turn */
	struct strix_stream_message *messages;
	u32 mask;
	u32 slots;
	unsigned long *lent;		/* slots that are the kernel's; under @mutex */
	u32 offset;			/* read so far, of a byte stream's oldest; likewise */

	/* Under the stream's lock */
	u32 added;
	u32 posted;
	u32 posted_frames;		/* of the message at @posted */
	u32 done;
	u32 done_frames;
	u32 reaped;
	u32 in_ring;			/* frames */
};

struct strix_opening {
	struct kref kref;

	struct mutex writers_mutex;
	struct list_head writers;	/* processes that opened it for writing, or have written */

	/* Under the stream's mutex, and fixed once @committed is seen */
	u32 files;
	u32 slot_frames;
	u32 header_size;		/* what precedes a byte stream's bytes in a frame */
	bool committed;

	/* Under the stream's lock */
	int error;
	bool ended;			/* all that the other end sent has come */
	bool cut_short;			/* with @ended: its writer was killed */
	bool unheard;			/* the other end has closed */
	bool closed;
	bool wrote;			/* or tried to */
	bool holder_killed;		/* a process that could have written, and had not */
	bool credit_revoked;		/* the RX ring is about to restart */
	bool undelivered;		/* the other end has not confirmed all up to @sent_to */
	u32 sent_to;
	struct strix_flow tx;
	struct strix_flow rx;
};

struct strix_opening *strix_opening_create(void);
void strix_opening_put(struct strix_opening *opening);
int strix_opening_add_writer(struct strix_opening *opening);
bool strix_opening_has_writer(struct strix_opening *opening);
int strix_opening_make_bytes(struct strix_opening *opening, u32 header_size);
int strix_opening_make_pools(struct strix_opening *opening, const struct strix_stream_setup *setup);
int strix_opening_map(struct strix_opening *opening, struct device *dev);
void strix_opening_unmap(struct strix_opening *opening);

/* The error of an opening whose own writer was killed. */
#define STRIX_OPENING_ABORTED	(-ECONNABORTED)

/* What a reader gets once it has taken all from an opening that has ended. */
static inline int strix_opening_end(const struct strix_opening *opening)
{
	return opening->cut_short ? -ECONNRESET : 0;
}

static inline struct strix_stream_message *strix_flow_at(struct strix_flow *flow, u32 index)
{
	return &flow->messages[index & flow->mask];
}

static inline u32 strix_flow_trailer(const struct strix_flow *flow, u32 index)
{
	return index & (flow->trailers.count - 1);
}

static inline void *strix_flow_frame(const struct strix_flow *flow, u32 index)
{
	return page_address(flow->trailers.pages[strix_flow_trailer(flow, index)]);
}

#endif
