/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A stream: a name, its device node, and a lane while one is to be had.
 *
 * Lock order: a cable's device lock, protocols_mutex, a queue's mutex, the
 * stream's mutex, its lock, a link's lock.
 */
#ifndef STRIX_STREAM_STREAM_H
#define STRIX_STREAM_STREAM_H

#include <linux/cdev.h>

#include "stream/conn.h"
#include "stream/ctx.h"

struct strix_stream;

/* What differs between our own protocol and upstream's. All but @kick run under the lock. */
struct strix_protocol_ops {
	const char *name;
	u32 header_size;	/* 0 if frames have none, and so there can be no pools */
	u32 (*credit)(struct strix_stream *stream);
	/*
	 * A frame of the attached context's is about to leave. @message is NULL
	 * unless it is a trailer.
	 */
	void (*sending)(struct strix_stream *stream, const struct strix_stream_message *message,
			void *frame);
	/*
	 * Returns true if it is the attached context's next frame, and then
	 * fills in any @message.
	 */
	bool (*received)(struct strix_stream *stream, const struct strix_frame *frame,
			 struct strix_stream_message *message);
	/*
	 * Updates the attached context, and sends what the protocol needs. True
	 * if there is more.
	 */
	bool (*poll)(struct strix_stream *stream);
	/* The last close(). @silent: it was a writer's, which had nothing to say. */
	void (*closed)(struct strix_stream *stream, bool silent);
	/* Has the other end asked to confirm what it has. */
	void (*request_ack)(struct strix_stream *stream);
	/* Schedules the protocol's work for the stream. It may also be called under the lock. */
	void (*kick)(struct strix_stream *stream);
};

struct strix_stream {
	struct device dev;
	struct cdev cdev;
	char name[STRIX_NAME_SIZE];
	const struct strix_protocol_ops *ops;
	struct strix_protocol *proto;
	struct list_head node;			/* under protocols_mutex */
	wait_queue_head_t wait;

	struct mutex mutex;			/* guards these; the next group changes under both */
	struct list_head bindings;
	struct strix_buffer filler;		/* a page of zeros to send */
	struct strix_buffer sink;		/* and one to receive into, for nobody */
	bool removed;

	spinlock_t lock;			/* guards the rest; bottom halves off */
	struct strix_binding *binding;		/* the cable that has the rings */
	struct strix_lane *lane;
	struct strix_ctx *ctx;			/* the one that has files */
	struct strix_ctx *attached;		/* the one that is mapped for the lane */

	u64 now;
	u64 active_at;
	u64 tx_moved_at;
	bool kicked;
	bool flowing;				/* the last frame of a byte stream was full */
	bool wake_due;				/* for whoever waits */
	struct strix_conn conn;
	struct strix_stream_stats stats;
	struct strix_poll *poll;
};

/* The data path, under the lock */
extern const struct strix_poll_ops strix_stream_poll_ops;
void strix_stream_fail(struct strix_stream *stream, struct strix_ctx *ctx, int error);
bool strix_stream_has_room(const struct strix_stream *stream);
void strix_stream_send_filler(struct strix_stream *stream, u32 length, enum strix_frame_kind kind);

/* Lanes and contexts coming and going, under the mutex */
int strix_stream_start_lane(struct strix_stream *stream, struct strix_lane *lane, u32 sinks);
void strix_stream_stop_lane(struct strix_stream *stream);
struct strix_ctx *strix_stream_map_ctx(struct strix_stream *stream);
void strix_stream_detach(struct strix_stream *stream);
void strix_stream_force_detach(struct strix_stream *stream);

static inline bool strix_ctx_over(const struct strix_ctx *ctx)
{
	return ctx->closed || ctx->error;
}

/* Under either lock. */
static inline bool strix_stream_wants_attach(const struct strix_stream *stream)
{
	return !stream->attached && stream->ctx && stream->ctx->committed &&
	       !stream->ctx->error && !stream->ctx->ended;
}

static inline bool strix_stream_can_detach(const struct strix_stream *stream)
{
	const struct strix_ctx *attached = stream->attached;

	return attached && strix_ctx_over(attached) && !attached->tx.in_ring &&
	       !attached->rx.in_ring;
}

#endif
