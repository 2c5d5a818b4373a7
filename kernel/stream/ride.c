// SPDX-License-Identifier: GPL-2.0
/* Gives a stream its lane and takes it away, and moves openings on and off that lane. */
#include "stream/stream.h"

/* Starts the rings, with @sinks buffers whose frames are thrown away. */
int strix_ride_begin(struct strix_stream *stream, struct strix_lane *lane, u32 sinks)
{
	struct device *dev = strix_lane_dma_device(lane);
	int err = strix_area_map(&stream->filler, dev) ?: strix_area_map(&stream->sink, dev);

	if (err) {
		strix_area_unmap(&stream->filler);
		return err;
	}
	strix_lane_start(lane, &stream->napi);

	guard(spinlock_bh)(&stream->lock);
	stream->lane = lane;
	while (sinks--)
		strix_lane_stock(lane, strix_area_give(&stream->sink, 0));
	return 0;
}

/* Maps the opening that waits, for the caller to make it the rider. NULL if that failed it. */
struct strix_opening *strix_ride_board(struct strix_stream *stream)
{
	struct strix_opening *opening = stream->opening;
	int err = strix_opening_map(opening, strix_lane_dma_device(stream->lane));

	if (!err) {
		kref_get(&opening->kref);
		return opening;
	}
	guard(spinlock_bh)(&stream->lock);
	strix_pump_fail(stream, opening, err);
	return NULL;
}

/* No ring may hold any of the rider's buffers. */
void strix_ride_alight(struct strix_stream *stream)
{
	struct strix_opening *rider = stream->rider;

	if (!rider)
		return;
	scoped_guard(spinlock_bh, &stream->lock) {
		stream->rider = NULL;
		/* One that has met no partner yet may ride again, on another lane. */
		rider->rx.posted = rider->rx.done;
		rider->rx.posted_frames = 0;
		rider->rx.in_ring = 0;
		rider->tx.in_ring = 0;
	}
	strix_opening_unmap(rider);
	strix_opening_put(rider);
	wake_up_all(&stream->wait);
}

static struct strix_lane *withhold_lane(struct strix_stream *stream)
{
	struct strix_lane *lane = stream->lane;

	guard(spinlock_bh)(&stream->lock);
	stream->lane = NULL;
	return lane;
}

/* Stops the rings, whose paths must be disabled. */
void strix_ride_end(struct strix_stream *stream)
{
	strix_lane_stop(withhold_lane(stream));
	strix_ride_alight(stream);
	strix_area_unmap(&stream->sink);
	strix_area_unmap(&stream->filler);
}

/* Takes a closed rider's buffers back from a peer that does not use them up. It may hang a ring. */
void strix_ride_evict(struct strix_stream *stream)
{
	struct strix_lane *lane = withhold_lane(stream);
	struct strix_opening *rider = stream->rider;

	if (rider->tx.in_ring)
		strix_ring_restart(&lane->tx);
	if (rider->rx.in_ring)
		strix_ring_restart(&lane->rx);
	scoped_guard(spinlock_bh, &stream->lock)
		stream->stats.ring_restarts += !!rider->tx.in_ring + !!rider->rx.in_ring;
	strix_ride_alight(stream);

	guard(spinlock_bh)(&stream->lock);
	stream->lane = lane;
	stream->dialect->kick(stream);
}
