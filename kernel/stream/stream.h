/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A stream: a name, its device node, and a lane while one is to be had.
 *
 * Lock order: a cable's device lock, the carriers' mutex, a flow's mutex, the
 * stream's mutex, its lock, a link's lock.
 */
#ifndef STRIX_STREAM_STREAM_H
#define STRIX_STREAM_STREAM_H

#include <linux/cdev.h>
#include <linux/hrtimer.h>

#include "link/lane.h"
#include "stream/accord.h"
#include "stream/opening.h"

struct strix_stream;

/* What differs between our own protocol and upstream's. All but @kick run under the lock. */
struct strix_dialect {
	const char *name;
	u32 header_size;	/* 0 if frames have none, and so there can be no pools */
	u32 (*credit)(struct strix_stream *stream);
	/* A frame of the rider's is about to leave. @message is NULL unless it is a trailer. */
	void (*sending)(struct strix_stream *stream, const struct strix_stream_message *message,
			void *frame);
	/* Returns true if it is the rider's next frame, and then fills in any @message. */
	bool (*received)(struct strix_stream *stream, const struct strix_frame *frame,
			 struct strix_stream_message *message);
	/* Tells the rider its fate, and sends what the protocol needs. True if there is more. */
	bool (*tend)(struct strix_stream *stream);
	/* The last close(). @silent: it was a writer's, which had nothing to say. */
	void (*closed)(struct strix_stream *stream, bool silent);
	/* Has the other end asked to confirm what it has. */
	void (*hasten)(struct strix_stream *stream);
	/* Has the carrier look at the stream, in process context. Under the lock too. */
	void (*kick)(struct strix_stream *stream);
};

/* Interrupts stay masked while frames are sure to come, and a timer returns for a batch. */
struct strix_stream_pace {
	u64 frame_ns;
	u64 since;
	u64 until;
	u32 asked;
	u32 moved;
	bool flowing;		/* the last frame of a byte stream was full */
};

struct strix_stream {
	struct device dev;
	struct cdev cdev;
	char name[STRIX_NAME_SIZE];
	const struct strix_dialect *dialect;
	struct strix_carrier *carrier;
	struct list_head node;			/* under the carriers' mutex */
	wait_queue_head_t wait;

	struct mutex mutex;			/* guards these; the next group changes under both */
	struct list_head legs;
	struct strix_area filler;		/* a page of zeros to send */
	struct strix_area sink;			/* and one to receive into, for nobody */
	bool removed;

	spinlock_t lock;			/* guards the rest; bottom halves off */
	struct strix_leg *leg;			/* the cable that has the rings */
	struct strix_lane *lane;
	struct strix_opening *opening;		/* the one that has files */
	struct strix_opening *rider;		/* the one that is mapped for the lane */

	u64 now;
	u64 active_at;
	u64 tx_moved_at;
	u64 timer_at;
	bool kicked;
	bool news;				/* for whoever waits */
	struct strix_accord accord;
	struct strix_stream_pace pace;
	struct strix_stream_stats stats;

	struct net_device *napi_dev;
	struct napi_struct napi;
	struct hrtimer timer;
};

/* pump.c. Under the lock, but for the first three. */
int strix_pump_init(struct strix_stream *stream);
void strix_pump_destroy(struct strix_stream *stream);
void strix_pump_run(struct strix_stream *stream);
void strix_pump_fail(struct strix_stream *stream, struct strix_opening *opening, int error);
bool strix_pump_has_room(const struct strix_stream *stream);
void strix_pump_send_filler(struct strix_stream *stream, u32 length, enum strix_frame_kind kind);

/* ride.c. Under the mutex. */
int strix_ride_begin(struct strix_stream *stream, struct strix_lane *lane, u32 sinks);
void strix_ride_end(struct strix_stream *stream);
struct strix_opening *strix_ride_board(struct strix_stream *stream);
void strix_ride_alight(struct strix_stream *stream);
void strix_ride_evict(struct strix_stream *stream);

static inline bool strix_opening_over(const struct strix_opening *opening)
{
	return opening->closed || opening->error;
}

/* Under either lock. */
static inline bool strix_ride_wanted(const struct strix_stream *stream)
{
	return !stream->rider && stream->opening && stream->opening->committed &&
	       !stream->opening->error && !stream->opening->ended;
}

static inline bool strix_ride_finished(const struct strix_stream *stream)
{
	const struct strix_opening *rider = stream->rider;

	return rider && strix_opening_over(rider) && !rider->tx.in_ring && !rider->rx.in_ring;
}

#endif
