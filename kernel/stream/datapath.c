// SPDX-License-Identifier: GPL-2.0
/*
 * A stream's data path. A pass retires sent frames, takes in received ones, and
 * posts what there is room and credit for. Passes run from NAPI and in the
 * program's system calls.
 */
#include "stream/stream.h"

/* Per pass and direction, which bounds how long the lock is held. */
#define PASS_FRAMES	64U

/* Frames to wait for with interrupts masked. */
#define LEAST_AHEAD	4U
#define BYTES_AHEAD	32U
#define MOST_AHEAD	128U

void strix_stream_fail(struct strix_stream *stream, struct strix_ctx *ctx, int error)
{
	if (!ctx || strix_ctx_over(ctx))
		return;
	ctx->error = error;
	stream->stats.failures++;
	wake_up_all(&stream->wait);
}

/* Returns true if that frame was its message's last. */
static bool advance(const struct strix_ctx *attached, u32 *frames, u32 *index)
{
	if ((*frames)++ < attached->slot_frames)
		return false;
	*frames = 0;
	(*index)++;
	return true;
}

/*
 * The attached context sends only when nothing else is in the ring, so its
 * frames come out first.
 */
static void clean_tx(struct strix_stream *stream)
{
	struct strix_ctx *attached = stream->attached;
	u32 count;

	for (count = 0; strix_lane_sent(stream->lane); count++) {
		if (!attached || !attached->tx.in_ring)
			continue;
		attached->tx.in_ring--;
		if (!advance(attached, &attached->tx.done_frames, &attached->tx.done))
			continue;
		stream->stats.tx_bytes +=
			strix_message_at(&attached->tx, attached->tx.done - 1)->length;
		stream->stats.tx_messages++;
		stream->wake_due = true;
	}
	if (count)
		stream->tx_moved_at = stream->now;
}

static u32 page_of(const struct strix_ctx *attached, const struct strix_stream_message *message,
		   u32 frame)
{
	return message->slot * attached->slot_frames + frame;
}

static void take_in(struct strix_stream *stream, struct strix_frame *frame)
{
	struct strix_ctx *attached = stream->attached;
	struct strix_stream_message *message;
	struct strix_stream_queue *rx = &attached->rx;

	rx->in_ring--;
	if (strix_ctx_over(attached) || attached->ended) {
		stream->ops->received(stream, frame, NULL);
		return;
	}
	message = strix_message_at(rx, rx->done);
	if (rx->done_frames < attached->slot_frames) {
		strix_dma_for_cpu(&rx->pool.map, page_of(attached, message, rx->done_frames));
		message = NULL;
	} else {
		strix_dma_for_cpu(&rx->trailers.map, strix_trailer_index(rx, rx->done));
		frame->data = strix_trailer_at(rx, rx->done);
	}
	if (!stream->ops->received(stream, frame, message) ||
	    !advance(attached, &rx->done_frames, &rx->done))
		return;
	stream->flowing = frame->length == STRIX_FRAME_SIZE;
	stream->stats.rx_bytes += message->length;
	stream->stats.rx_messages++;
	stream->wake_due = true;
}

/* A context attaches only to an empty RX ring, so all frames in the ring are its own. */
static u32 clean_rx(struct strix_stream *stream, u32 budget)
{
	u32 count;

	for (count = 0; count < budget; count++) {
		struct strix_frame frame = {};

		if (!strix_lane_receive(stream->lane, &frame))
			break;
		stream->stats.damaged_frames += frame.kind == STRIX_FRAME_DAMAGED;
		if (stream->attached && stream->attached->rx.in_ring)
			take_in(stream, &frame);
		else
			stream->ops->received(stream, &frame, NULL);
	}
	stream->stats.rx_frames += count;
	return count;
}

static u32 refill_rx(struct strix_stream *stream, struct strix_ctx *attached)
{
	struct strix_stream_queue *rx = &attached->rx;
	u32 count = 0;

	while (count < PASS_FRAMES && rx->posted != rx->added &&
	       rx->in_ring < STRIX_STREAM_RX_RING - 1) {
		const struct strix_stream_message *message = strix_message_at(rx, rx->posted);
		dma_addr_t dma;

		if (rx->posted_frames < attached->slot_frames)
			dma = strix_dma_for_device(&rx->pool.map,
						      page_of(attached, message, rx->posted_frames));
		else
			dma = strix_dma_for_device(&rx->trailers.map,
						      strix_trailer_index(rx, rx->posted));
		strix_lane_post_rx(stream->lane, dma);
		advance(attached, &rx->posted_frames, &rx->posted);
		rx->in_ring++;
		count++;
	}
	return count;
}

bool strix_stream_has_room(const struct strix_stream *stream)
{
	return strix_ring_pending(stream->lane->tx) < STRIX_STREAM_TX_RING - 1;
}

static void send_frame(struct strix_stream *stream, dma_addr_t dma, u32 length,
		       enum strix_frame_kind kind)
{
	if (!strix_ring_pending(stream->lane->tx))
		stream->tx_moved_at = stream->now;
	stream->stats.tx_frames++;
	strix_lane_send(stream->lane, dma, length, kind);
}

void strix_stream_send_filler(struct strix_stream *stream, u32 length, enum strix_frame_kind kind)
{
	send_frame(stream, strix_dma_for_device(&stream->filler.map, 0), length, kind);
}

/* The receiver's descriptors fill in order, so a short message is padded to its slot's frames. */
static void send_next(struct strix_stream *stream, struct strix_ctx *attached)
{
	struct strix_stream_queue *tx = &attached->tx;
	const struct strix_stream_message *message = strix_message_at(tx, tx->posted);
	u32 offset = tx->posted_frames * STRIX_FRAME_SIZE;

	if (tx->posted_frames == attached->slot_frames) {
		stream->ops->sending(stream, message, strix_trailer_at(tx, tx->posted));
		send_frame(stream,
			   strix_dma_for_device(&tx->trailers.map,
						   strix_trailer_index(tx, tx->posted)),
			   stream->ops->header_size + (attached->slot_frames ? 0 : message->length),
			   STRIX_FRAME_HEADER);
		return;
	}
	stream->ops->sending(stream, NULL, NULL);
	if (offset < message->length)
		send_frame(stream,
			   strix_dma_for_device(&tx->pool.map,
						   page_of(attached, message, tx->posted_frames)),
			   min(message->length - offset, STRIX_FRAME_SIZE), STRIX_FRAME_DATA);
	else
		strix_stream_send_filler(stream, 1, STRIX_FRAME_DATA);
}

static u32 transmit(struct strix_stream *stream, struct strix_ctx *attached)
{
	u32 count = 0, most = min(stream->ops->credit(stream), PASS_FRAMES);
	struct strix_stream_queue *tx = &attached->tx;

	if (strix_ring_pending(stream->lane->tx) != tx->in_ring)
		return 0;
	for (; count < most && tx->posted != tx->added && strix_stream_has_room(stream); count++) {
		send_next(stream, attached);
		advance(attached, &tx->posted_frames, &tx->posted);
		tx->in_ring++;
	}
	return count;
}

/* Frames that will come or go before anybody needs waking. */
static u32 frames_ahead(const struct strix_stream *stream)
{
	const struct strix_ctx *attached = stream->attached;
	u32 tx = strix_ring_pending(stream->lane->tx), rx = 0;

	if (attached && attached->slot_frames) {
		if (attached->tx.in_ring)
			tx = min(tx, attached->slot_frames + 1 - attached->tx.done_frames);
		if (attached->rx.done_frames)
			rx = attached->slot_frames + 1 - attached->rx.done_frames;
	} else if (stream->flowing) {
		rx = BYTES_AHEAD;
	}
	return min_not_zero(tx, rx) < LEAST_AHEAD ? 0 : min(min_not_zero(tx, rx), MOST_AHEAD);
}

static void stream_pass(void *owner, struct strix_pass *pass)
{
	struct strix_stream *stream = owner;
	struct strix_ctx *attached = stream->attached;
	u32 posted = 0;

	if (!stream->lane)
		return;
	stream->now = pass->now;
	clean_tx(stream);
	pass->received = clean_rx(stream, pass->budget);
	if (attached && !strix_ctx_over(attached))
		posted = max(attached->ended ? 0 : refill_rx(stream, attached),
			     transmit(stream, attached));
	pass->more = stream->ops->poll(stream) || pass->received == pass->budget ||
		     posted == PASS_FRAMES;
	pass->awaits_tx = true;
	pass->frames_ahead = frames_ahead(stream);

	if (pass->received || posted || stream->tx_moved_at == stream->now)
		stream->active_at = stream->now;
	if (stream->wake_due && wq_has_sleeper(&stream->wait)) {
		stream->stats.wakeups++;
		wake_up_all(&stream->wait);
	}
	stream->wake_due = false;
}

const struct strix_poll_ops strix_stream_poll_ops = { .pass = stream_pass };
