// SPDX-License-Identifier: GPL-2.0
/*
 * A stream's data path. A round retires sent frames, takes in received ones,
 * and posts what there is room and credit for. Rounds run from NAPI and in the
 * program's system calls.
 */
#include "compat.h"
#include "stream/stream.h"

/* Per round and direction, which bounds how long the lock is held. */
#define ROUND_FRAMES	64U

/* Interrupts get lost, so the rings are looked at this often: after traffic, and otherwise. */
#define BUSY_TICK_NS	(4 * NSEC_PER_MSEC)
#define IDLE_TICK_NS	(100 * NSEC_PER_MSEC)

/* Frames to wait for with interrupts masked. */
#define LEAST_AHEAD	4U
#define BYTES_AHEAD	32U
#define MOST_AHEAD	128U
#define LEAST_FRAME_NS	500ULL

void strix_pump_fail(struct strix_stream *stream, struct strix_opening *opening, int error)
{
	if (!opening || strix_opening_over(opening))
		return;
	opening->error = error;
	stream->stats.failures++;
	wake_up_all(&stream->wait);
}

/* Returns true if that frame was its message's last. */
static bool advance(const struct strix_opening *rider, u32 *frames, u32 *index)
{
	if ((*frames)++ < rider->slot_frames)
		return false;
	*frames = 0;
	(*index)++;
	return true;
}

/* The rider sends only when nothing else is in the ring, so its frames come out first. */
static u32 retire(struct strix_stream *stream)
{
	struct strix_opening *rider = stream->rider;
	u32 count;

	for (count = 0; strix_lane_sent(stream->lane); count++) {
		if (!rider || !rider->tx.in_ring)
			continue;
		rider->tx.in_ring--;
		if (!advance(rider, &rider->tx.done_frames, &rider->tx.done))
			continue;
		stream->stats.tx_bytes += strix_flow_at(&rider->tx, rider->tx.done - 1)->length;
		stream->stats.tx_messages++;
		stream->news = true;
	}
	if (count)
		stream->tx_moved_at = stream->now;
	return count;
}

static u32 page_of(const struct strix_opening *rider, const struct strix_stream_message *message,
		   u32 frame)
{
	return message->slot * rider->slot_frames + frame;
}

static void take_in(struct strix_stream *stream, struct strix_frame *frame)
{
	struct strix_opening *rider = stream->rider;
	struct strix_stream_message *message;
	struct strix_flow *rx = &rider->rx;

	rx->in_ring--;
	if (strix_opening_over(rider) || rider->ended) {
		stream->dialect->received(stream, frame, NULL);
		return;
	}
	message = strix_flow_at(rx, rx->done);
	if (rx->done_frames < rider->slot_frames) {
		strix_area_take(&rx->pool, page_of(rider, message, rx->done_frames));
		message = NULL;
	} else {
		strix_area_take(&rx->trailers, strix_flow_trailer(rx, rx->done));
		frame->data = strix_flow_frame(rx, rx->done);
	}
	if (!stream->dialect->received(stream, frame, message) ||
	    !advance(rider, &rx->done_frames, &rx->done))
		return;
	stream->pace.flowing = frame->length == STRIX_FRAME_SIZE;
	stream->stats.rx_bytes += message->length;
	stream->stats.rx_messages++;
	stream->news = true;
}

/* A rider boards only an empty RX ring, so while it has frames in it, all are its own. */
static u32 harvest(struct strix_stream *stream)
{
	u32 count;

	for (count = 0; count < ROUND_FRAMES; count++) {
		struct strix_frame frame = {};

		if (!strix_lane_receive(stream->lane, &frame))
			break;
		stream->stats.damaged_frames += frame.kind == STRIX_FRAME_DAMAGED;
		if (stream->rider && stream->rider->rx.in_ring)
			take_in(stream, &frame);
		else
			stream->dialect->received(stream, &frame, NULL);
	}
	stream->stats.rx_frames += count;
	return count;
}

static u32 stock(struct strix_stream *stream, struct strix_opening *rider)
{
	struct strix_flow *rx = &rider->rx;
	u32 count = 0;

	while (count < ROUND_FRAMES && rx->posted != rx->added &&
	       rx->in_ring < stream->lane->rx.mask) {
		dma_addr_t dma;

		if (rx->posted_frames < rider->slot_frames)
			dma = strix_area_give(&rx->pool, page_of(rider, strix_flow_at(rx, rx->posted),
								 rx->posted_frames));
		else
			dma = strix_area_give(&rx->trailers, strix_flow_trailer(rx, rx->posted));
		strix_lane_stock(stream->lane, dma);
		advance(rider, &rx->posted_frames, &rx->posted);
		rx->in_ring++;
		count++;
	}
	return count;
}

bool strix_pump_has_room(const struct strix_stream *stream)
{
	return strix_ring_pending(&stream->lane->tx) < stream->lane->tx.mask;
}

static void send(struct strix_stream *stream, dma_addr_t dma, u32 length,
		 enum strix_frame_kind kind)
{
	if (!strix_ring_pending(&stream->lane->tx))
		stream->tx_moved_at = stream->now;
	stream->stats.tx_frames++;
	strix_lane_send(stream->lane, dma, length, kind);
}

void strix_pump_send_filler(struct strix_stream *stream, u32 length, enum strix_frame_kind kind)
{
	send(stream, strix_area_give(&stream->filler, 0), length, kind);
}

/* The receiver's descriptors fill in order, so a short message is padded to its slot's frames. */
static void send_next(struct strix_stream *stream, struct strix_opening *rider)
{
	struct strix_flow *tx = &rider->tx;
	const struct strix_stream_message *message = strix_flow_at(tx, tx->posted);
	u32 offset = tx->posted_frames * STRIX_FRAME_SIZE;

	if (tx->posted_frames == rider->slot_frames) {
		stream->dialect->sending(stream, message, strix_flow_frame(tx, tx->posted));
		send(stream, strix_area_give(&tx->trailers, strix_flow_trailer(tx, tx->posted)),
		     stream->dialect->header_size + (rider->slot_frames ? 0 : message->length),
		     STRIX_FRAME_HEADER);
		return;
	}
	stream->dialect->sending(stream, NULL, NULL);
	if (offset < message->length)
		send(stream, strix_area_give(&tx->pool, page_of(rider, message, tx->posted_frames)),
		     min(message->length - offset, STRIX_FRAME_SIZE), STRIX_FRAME_BARE);
	else
		strix_pump_send_filler(stream, 1, STRIX_FRAME_BARE);
}

static u32 transmit(struct strix_stream *stream, struct strix_opening *rider)
{
	u32 count = 0, most = min(stream->dialect->credit(stream), ROUND_FRAMES);
	struct strix_flow *tx = &rider->tx;

	if (strix_ring_pending(&stream->lane->tx) != tx->in_ring)
		return 0;
	for (; count < most && tx->posted != tx->added && strix_pump_has_room(stream); count++) {
		send_next(stream, rider);
		advance(rider, &tx->posted_frames, &tx->posted);
		tx->in_ring++;
	}
	return count;
}

static void arm_timer(struct strix_stream *stream, u64 when)
{
	if (stream->timer_at > stream->now && stream->timer_at <= when)
		return;
	stream->timer_at = when;
	hrtimer_start(&stream->timer, ns_to_ktime(when), HRTIMER_MODE_ABS);
}

/* Frames that will come or go before anybody needs waking. */
static u32 frames_ahead(const struct strix_stream *stream)
{
	const struct strix_opening *rider = stream->rider;
	u32 tx = strix_ring_pending(&stream->lane->tx), rx = 0;

	if (rider && rider->slot_frames) {
		if (rider->tx.in_ring)
			tx = min(tx, rider->slot_frames + 1 - rider->tx.done_frames);
		if (rider->rx.done_frames)
			rx = rider->slot_frames + 1 - rider->rx.done_frames;
	} else if (stream->pace.flowing) {
		rx = BYTES_AHEAD;
	}
	return min(min_not_zero(tx, rx), MOST_AHEAD);
}

/* Returns true if the timer will come back for a batch. */
static bool pace(struct strix_stream *stream)
{
	struct strix_stream_pace *pace = &stream->pace;
	u32 ahead = frames_ahead(stream);

	if (pace->until > stream->now && ahead >= LEAST_AHEAD)
		return true;
	if (pace->until && pace->until <= stream->now) {
		/* With the whole batch there, it may have been there for a while. */
		if (pace->moved >= pace->asked)
			pace->frame_ns = max(pace->frame_ns - pace->frame_ns / 4, LEAST_FRAME_NS);
		else if (pace->moved)
			pace->frame_ns = div_u64(stream->now - pace->since, pace->moved);
		else
			pace->flowing = false;
		ahead = pace->moved ? ahead : 0;
	}
	pace->until = 0;
	if (ahead < LEAST_AHEAD)
		return false;
	pace->asked = ahead;
	pace->moved = 0;
	pace->since = stream->now;
	pace->until = stream->now + min_t(u64, ahead * pace->frame_ns, BUSY_TICK_NS);
	return true;
}

/* Arranges for the next round. Returns true if the rings need one more look first. */
static bool rest(struct strix_stream *stream)
{
	struct strix_lane *lane = stream->lane;
	bool again;

	if (pace(stream)) {
		arm_timer(stream, stream->pace.until);
		return false;
	}
	if (stream->now - stream->active_at < IDLE_TICK_NS)
		arm_timer(stream, stream->now + BUSY_TICK_NS);
	else if (stream->rider || strix_ring_pending(&lane->tx) || strix_ring_pending(&lane->rx))
		arm_timer(stream, stream->now + IDLE_TICK_NS);
	again = strix_ring_unmask(&lane->rx);
	return (strix_ring_pending(&lane->tx) && strix_ring_unmask(&lane->tx)) || again;
}

/* Returns true if another round should follow at once. */
static bool run_round(struct strix_stream *stream)
{
	struct strix_opening *rider;
	u32 sent, received, posted = 0;
	bool more;

	guard(spinlock_bh)(&stream->lock);
	if (!stream->lane)
		return false;
	rider = stream->rider;
	stream->now = ktime_get_ns();

	sent = retire(stream);
	received = harvest(stream);
	if (rider && !strix_opening_over(rider))
		posted = max(rider->ended ? 0 : stock(stream, rider), transmit(stream, rider));
	more = stream->dialect->tend(stream) || max(received, posted) == ROUND_FRAMES;

	stream->pace.moved += max(sent, received);
	if (sent || received || posted)
		stream->active_at = stream->now;
	if (stream->news && wq_has_sleeper(&stream->wait)) {
		stream->stats.wakeups++;
		wake_up_all(&stream->wait);
	}
	stream->news = false;
	return more || rest(stream);
}

/* In process context. What is left after a few rounds is NAPI's, so that any caller gets back. */
void strix_pump_run(struct strix_stream *stream)
{
	for (u32 i = 0; i < STRIX_STREAM_RX_RING / ROUND_FRAMES; i++) {
		if (!run_round(stream))
			return;
		cond_resched();
	}
	local_bh_disable();
	napi_schedule(&stream->napi);
	local_bh_enable();
}

static int pump_poll(struct napi_struct *napi, int budget)
{
	if (run_round(container_of(napi, struct strix_stream, napi)))
		return budget;
	napi_complete_done(napi, 0);
	return 0;
}

static enum hrtimer_restart timer_fired(struct hrtimer *timer)
{
	napi_schedule(&container_of(timer, struct strix_stream, timer)->napi);
	return HRTIMER_NORESTART;
}

int strix_pump_init(struct strix_stream *stream)
{
	stream->napi_dev = alloc_netdev_dummy(0);
	if (!stream->napi_dev)
		return -ENOMEM;
	stream->pace.frame_ns = 8 * LEAST_FRAME_NS;
	hrtimer_setup(&stream->timer, timer_fired, CLOCK_MONOTONIC, HRTIMER_MODE_ABS);
	netif_napi_add(stream->napi_dev, &stream->napi, pump_poll);
	napi_enable(&stream->napi);
	return 0;
}

/* The stream must have no lane. Also for one whose strix_pump_init() failed. */
void strix_pump_destroy(struct strix_stream *stream)
{
	if (!stream->napi_dev)
		return;
	hrtimer_cancel(&stream->timer);
	napi_disable(&stream->napi);
	netif_napi_del(&stream->napi);
	free_netdev(stream->napi_dev);
}
