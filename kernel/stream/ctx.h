/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A context: one use of a stream, from the first open() to the last close(). It
 * owns the buffers, and lives on for as long as a ring points at them.
 *
 * A message is the frames of a slot and then a trailer. A byte stream is the
 * case with no slots, whose bytes travel in the trailers' frames.
 */
#ifndef STRIX_STREAM_CTX_H
#define STRIX_STREAM_CTX_H

#include <linux/kref.h>
#include <linux/mutex.h>

#include "stream/buffer.h"
#include "uapi/strix_stream.h"

/* One direction. The indices run freely: reaped <= done <= posted <= added. */
struct strix_stream_queue {
	struct mutex mutex;		/* serializes the system calls that add and reap */
	struct strix_buffer pool;
	struct strix_buffer trailers;	/* a power of two of pages, used in turn */
	struct strix_stream_message *messages;
	u32 mask;
	u32 slots;
	unsigned long *busy;		/* slots that are the kernel's; under @mutex */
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

struct strix_ctx {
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
	bool peer_closed;		/* the other end has closed */
	bool closed;
	bool wrote;			/* or tried to */
	bool holder_killed;		/* a process that could have written, and had not */
	bool credit_revoked;		/* the RX ring is about to restart */
	bool undelivered;		/* the other end has not confirmed all up to @sent_to */
	u32 sent_to;
	struct strix_stream_queue tx;
	struct strix_stream_queue rx;
};

struct strix_ctx *strix_ctx_create(void);
void strix_ctx_put(struct strix_ctx *ctx);
int strix_ctx_add_writer(struct strix_ctx *ctx);
bool strix_ctx_has_writer(struct strix_ctx *ctx);
int strix_ctx_make_bytes(struct strix_ctx *ctx, u32 header_size);
int strix_ctx_make_pools(struct strix_ctx *ctx, const struct strix_stream_setup *setup);
int strix_ctx_map(struct strix_ctx *ctx, struct device *dev);
void strix_ctx_unmap(struct strix_ctx *ctx);

/* The error of a context whose own writer was killed. */
#define STRIX_CTX_ABORTED	(-ECONNABORTED)

/* What a reader gets once it has taken all from a context that has ended. */
static inline int strix_ctx_end(const struct strix_ctx *ctx)
{
	return ctx->cut_short ? -ECONNRESET : 0;
}

static inline struct strix_stream_message *strix_message_at(struct strix_stream_queue *queue,
							    u32 index)
{
	return &queue->messages[index & queue->mask];
}

static inline u32 strix_trailer_index(const struct strix_stream_queue *queue, u32 index)
{
	return index & (queue->trailers.pages.count - 1);
}

static inline void *strix_trailer_at(const struct strix_stream_queue *queue, u32 index)
{
	return queue->trailers.pages.addresses[strix_trailer_index(queue, index)];
}

#endif
