// SPDX-License-Identifier: GPL-2.0
/* The sending half of a session: credits, the window, and resending what was lost. */
#include "transport/receiver.h"
#include "transport/sender.h"

#define RUN_FRAMES		(1 + STRIX_RUN_DATA_FRAMES)

/*
 * Bulk runs join only a short queue, so that an urgent run never waits behind
 * more than 50 frames. The queue still lasts for two batches of interrupt
 * moderation.
 */
#define BULK_BACKLOG		32U
#define URGENT_BACKLOG		80U

/* Credits that each kind of run leaves, for urgent runs and then for status frames. */
#define BULK_RESERVE		32U
#define URGENT_RESERVE		16U

/* The part of the window that bulk runs leave for urgent ones. */
#define WINDOW_RESERVE		32U

/* A peer cannot have more buffers than this, whatever it claims. */
#define MAX_CREDIT		4096U

#define MAX_ECHOES		8

/*
 * Runs take the reserved lanes back for a while, once resending has got nothing
 * acknowledged for this long. Random loss needs many resends too, but not as long.
 */
#define STUCK_NS		(100 * NSEC_PER_MSEC)
#define UNRESERVE_NS		(1000 * NSEC_PER_MSEC)

/* A lone message wakes no other lane: only every so many runs look for an unused one. */
#define UNUSED_NS		(1000 * NSEC_PER_MSEC)
#define UNUSED_RUNS		64U

/* Acknowledgments need no probe if traffic soon reports them, and the peer probes for its own. */
#define UNHURRIED_PROBE_NS	(4 * STRIX_PROBE_NS)

static void await(struct strix_tx_lane *tx, u32 count, u64 now)
{
	if (!strix_lane_waiting(tx))
		strix_lane_restart_wait(tx, now);
	tx->want = count;
}

/* The usual estimator of a round trip and its deviation, with gains of 1/8 and 1/4. */
static void measure_round_trip(struct strix_session *s, u64 sample)
{
	u64 error = sample > s->round_trip ? sample - s->round_trip : s->round_trip - sample;

	s->deviation = s->round_trip ? (3 * s->deviation + error) / 4 : sample / 2;
	s->round_trip = s->round_trip ? (7 * s->round_trip + sample) / 8 : sample;
	if (!s->least_round_trip || sample < s->least_round_trip)
		s->least_round_trip = sample;
}

/*
 * Brings the lane's probe forward to a few round trips from now, while a prompt
 * run is unacknowledged. That run may be on another lane, and wait for this one's.
 */
static void advance_probe(struct strix_session *s, struct strix_tx_lane *tx, u64 now)
{
	u64 timeout = s->round_trip + max_t(u64, s->round_trip, 4 * s->deviation);

	if (s->prompt_end - s->acked - 1 >= s->next - s->acked || tx->reserved || tx->probes)
		return;
	/* A long run takes longer than the short ones that may have been measured. */
	timeout += timeout * min_t(u32, tx->want - tx->seen, RUN_FRAMES) / 8;
	tx->probe_at = min_t(u64, tx->probe_at,
			     now + (timeout ? min_t(u64, timeout, STRIX_PROBE_NS) : STRIX_PROBE_NS));
}

static u32 run_credit(const struct strix_tx_lane *tx)
{
	return tx->in_stripe || strix_before(tx->run_limit, tx->count) ? 0 :
									 tx->run_limit - tx->count;
}

/*
 * The live lane with the shortest queue, which keeps lanes of unequal speed each
 * full. Among equals, each path's first lane comes before any path's second.
 * @except has a bit for each lane to leave out.
 */
static int best_lane(struct strix_session *s, u32 credit, u32 max_backlog, u32 except)
{
	int best = -1;

	for (u32 i = 0; i < STRIX_LANES; i++) {
		u32 lane = i % STRIX_PATHS * STRIX_LINK_LANES + i / STRIX_PATHS;
		const struct strix_tx_lane *tx = &s->tx[lane];
		u32 backlog;

		if (tx->state != STRIX_LANE_LIVE || tx->reserved || run_credit(tx) < credit ||
		    tx->flight_head - tx->flight_tail == STRIX_WINDOW_RUNS || (except >> lane & 1))
			continue;
		backlog = s->ops->backlog(s, lane);
		if (backlog > max_backlog)
			continue;
		best = (int)lane;
		if (!backlog)
			break;
		max_backlog = backlog - 1;
	}
	return best;
}

/* Returns the lane for a new run, or -1 if none may be sent now. */
int strix_session_pick(struct strix_session *s, enum strix_urgency urgency)
{
	u32 runs = s->next - s->acked;

	if (urgency == STRIX_URGENT) {
		if (runs == STRIX_WINDOW_RUNS || s->window_frames == STRIX_WINDOW_FRAMES)
			return -1;
		return best_lane(s, 1 + URGENT_RESERVE, URGENT_BACKLOG, 0);
	}
	if (s->lost_count || runs + WINDOW_RESERVE >= STRIX_WINDOW_RUNS ||
	    s->window_frames + RUN_FRAMES + WINDOW_RESERVE > STRIX_WINDOW_FRAMES)
		return -1;
	return best_lane(s, RUN_FRAMES + BULK_RESERVE, BULK_BACKLOG, 0);
}

/* Completes @hdr, which has its type, flags and run fields set, and counts its frames as sent. */
static void stamp(struct strix_session *s, u32 lane, struct strix_header *hdr)
{
	struct strix_tx_lane *tx = &s->tx[lane];
	bool routed = strix_lane_is_routed(s, lane);

	if (tx->in_stripe && !strix_before(tx->count, tx->start))
		tx->in_stripe = false;
	hdr->flags |= (tx->reserved ? STRIX_HEADER_RESERVED : 0) |
		      (s->direct ? STRIX_HEADER_DIRECT : 0);
	hdr->session = cpu_to_le32(s->tag);
	hdr->count = cpu_to_le32(tx->count);
	hdr->lane = (u8)lane;
	strix_receiver_report(s, hdr);

	tx->count += 1U + hdr->data_frames;
	s->stats.tx_frames += routed ? 0 : 1U + hdr->data_frames;
	/* Keep these within reach of the comparison. */
	strix_lane_fill(tx, tx->count);
	if (strix_before(tx->run_limit, tx->count))
		tx->run_limit = tx->count;
	tx->needs_trailer = hdr->data_frames && !routed;
	tx->status_due = false;
	/* A lane that is not live may have lost the report. */
	if (tx->state == STRIX_LANE_LIVE)
		s->report_due = false;
}

static void transmit(struct strix_session *s, u32 lane, struct strix_header *hdr)
{
	stamp(s, lane, hdr);
	s->ops->send(s, lane, hdr);
}

static void await_unhurried(struct strix_tx_lane *tx, u64 now)
{
	bool waiting = strix_lane_waiting(tx);

	await(tx, tx->count, now);
	if (!waiting)
		tx->probe_at = now + UNHURRIED_PROBE_NS;
}

static void transmit_run(struct strix_session *s, u32 lane, u32 seq, bool ack_now, u64 now)
{
	struct strix_run *run = &s->runs[strix_run_slot(seq)];
	struct strix_tx_lane *tx = &s->tx[lane];
	struct strix_flight *flight = &tx->flights[tx->flight_head++ % STRIX_WINDOW_RUNS];
	struct strix_header hdr = {
		.type = STRIX_HEADER_RUN,
		.flags = ack_now ? STRIX_HEADER_ACK_NOW : 0,
		.data_frames = run->data_frames,
		.seq = cpu_to_le32(seq),
		.data_bytes = cpu_to_le32(run->data_bytes),
		.length = cpu_to_le16(run->length),
	};

	transmit(s, lane, &hdr);
	run->tried = (u8)((run->tried >> lane & 1 ? 0 : run->tried) | 1U << lane);
	flight->seq = seq;
	flight->end = tx->count;
	flight->sent_at = ack_now ? now : 0;
	if (ack_now)
		await(tx, tx->count, now);
	else
		await_unhurried(tx, now);
	for (u32 other = 0; other < STRIX_LANES; other++)
		if (strix_lane_waiting(&s->tx[other]))
			advance_probe(s, &s->tx[other], now);
}

/*
 * The backlog that a route over this lane has. The route has credits of its own,
 * so a lack of the lane's shows as a queue that is too long for that kind of run.
 */
u32 strix_session_routed_backlog(struct strix_session *s, u32 lane)
{
	u32 backlog = s->ops->backlog(s, lane), credit = run_credit(&s->tx[lane]);

	if (backlog > URGENT_BACKLOG || credit < RUN_FRAMES + URGENT_RESERVE)
		return STRIX_TX_RING;
	return credit < RUN_FRAMES + BULK_RESERVE ? max_t(u32, backlog, BULK_BACKLOG + 1) : backlog;
}

bool strix_session_may_route(struct strix_session *s, u32 lane, enum strix_urgency urgency)
{
	return strix_session_routed_backlog(s, lane) <=
	       (urgency == STRIX_BULK ? BULK_BACKLOG : URGENT_BACKLOG);
}

/*
 * Completes the header of a ROUTED frame, which the caller then sends. Its two
 * ends find any loss. The wait is only to show whether the lane has died.
 */
void strix_session_route(struct strix_session *s, u32 lane, struct strix_header *hdr, u64 now)
{
	hdr->type = STRIX_HEADER_ROUTED;
	stamp(s, lane, hdr);
	await_unhurried(&s->tx[lane], now);
}

/*
 * Only a wait shows that a lane is dead, so this probes the live lanes that have
 * had none since @idle_since. The others probe by themselves.
 */
void strix_session_probe_idle(struct strix_session *s, u64 idle_since, bool reserved_too)
{
	for (u32 lane = 0; lane < STRIX_LANES; lane++) {
		struct strix_tx_lane *tx = &s->tx[lane];

		if (tx->state == STRIX_LANE_LIVE && !strix_lane_waiting(tx) &&
		    tx->since <= idle_since && (reserved_too || !tx->reserved))
			tx->probe_due = true;
	}
}

/* Sends run number s->next, on a lane that strix_session_pick() has just returned. */
void strix_session_send(struct strix_session *s, u32 lane, struct strix_run shape, u64 now)
{
	u32 seq = s->next++;

	if (seq == s->acked)
		s->acked_at = now;
	if (shape.prompt)
		s->prompt_end = s->next;
	shape.charged = (u8)(1 + shape.data_frames);
	s->runs[strix_run_slot(seq)] = shape;
	s->window_frames += shape.charged;

	transmit_run(s, lane, seq, shape.ack_now || s->next - s->acked > STRIX_WINDOW_RUNS / 4, now);
	if (seq % UNUSED_RUNS == 0 && now >= UNUSED_NS)
		strix_session_probe_idle(s, now - UNUSED_NS, true);
}

/* If the run has to be sent again, it goes with no data frames and @length bytes of its body. */
void strix_session_cancel(struct strix_session *s, u32 seq, u32 length)
{
	struct strix_run *run = &s->runs[strix_run_slot(seq)];

	run->length = (u16)length;
	run->data_frames = 0;
	run->data_bytes = 0;
}

static bool is_lost(const struct strix_session *s, u32 seq)
{
	return s->lost[strix_run_slot(seq) / 64] >> (seq % 64) & 1;
}

static void set_lost(struct strix_session *s, u32 seq, bool lost)
{
	if (is_lost(s, seq) == lost)
		return;
	s->lost[strix_run_slot(seq) / 64] ^= 1ULL << (seq % 64);
	if (lost)
		s->lost_count++;
	else
		s->lost_count--;
}

/* Resends lost runs, oldest first, as far as the lanes have room. */
void strix_session_resend(struct strix_session *s, u64 now)
{
	for (u32 seq = s->acked; s->lost_count && seq != s->next; seq++) {
		const struct strix_run *run = &s->runs[strix_run_slot(seq)];
		u32 credit = 1U + run->data_frames + URGENT_RESERVE;
		int lane;

		if (!is_lost(s, seq))
			continue;
		/* The lanes that have lost it may be ones that pass only short frames. */
		lane = best_lane(s, credit, URGENT_BACKLOG, run->tried);
		if (lane < 0)
			lane = best_lane(s, credit, URGENT_BACKLOG, 0);
		if (lane < 0)
			return;
		set_lost(s, seq, false);
		s->stats.retransmits++;
		if (now >= s->acked_at + STUCK_NS)
			s->reserve_at = now + UNRESERVE_NS;
		transmit_run(s, (u32)lane, seq, true, now);
	}
}

/* Gives up on all that is in flight on a lane. */
void strix_sender_abandon(struct strix_session *s, u32 lane)
{
	struct strix_tx_lane *tx = &s->tx[lane];

	for (; tx->flight_tail != tx->flight_head; tx->flight_tail++) {
		u32 seq = tx->flights[tx->flight_tail % STRIX_WINDOW_RUNS].seq;

		if (!strix_before(seq, s->acked))
			set_lost(s, seq, true);
	}
}

static bool send_status(struct strix_session *s, u32 lane, u8 type, u8 flags)
{
	struct strix_header hdr = {
		.type = type,
		.flags = flags,
		.length = cpu_to_le16(type == STRIX_HEADER_ECHO ? STRIX_ECHO_BYTES : 0),
	};

	if (!strix_lane_credit(&s->tx[lane]) || s->ops->backlog(s, lane) >= STRIX_TX_RING - 1)
		return false;
	transmit(s, lane, &hdr);
	return true;
}

bool strix_sender_status(struct strix_session *s, u32 lane)
{
	return send_status(s, lane, STRIX_HEADER_STATUS, 0);
}

/* Ends a stripe, or uses up the descriptors of an aborted one. */
static void send_filler(struct strix_session *s, u32 lane, u64 now)
{
	struct strix_tx_lane *tx = &s->tx[lane];

	await(tx, tx->fill_to, now);
	while (strix_before(tx->count, tx->fill_to) && strix_sender_status(s, lane))
		;
}

static void send_probe(struct strix_session *s, u32 lane, u64 now)
{
	struct strix_tx_lane *tx = &s->tx[lane];

	/* The echo goes first, so that the answer to the probe tells how it fared. */
	if (!tx->unaligned && tx->echoes < MAX_ECHOES && strix_lane_credit(tx) > 1 &&
	    !strix_lane_is_routed(s, lane) && send_status(s, lane, STRIX_HEADER_ECHO, 0))
		tx->echoes++;
	if (!send_status(s, lane, STRIX_HEADER_STATUS, STRIX_HEADER_PROBE))
		return;
	tx->probe_due = false;
	s->stats.probes++;
	/* Waiting for each probe as well would never end where a round trip outlasts the timer. */
	if (!strix_lane_waiting(tx))
		await(tx, tx->count, now);
}

/* Ends a pass of sending with the trailers, probes and reports that no run made needless. */
void strix_session_flush(struct strix_session *s, u64 now)
{
	int best;

	for (u32 lane = 0; lane < STRIX_LANES; lane++) {
		struct strix_tx_lane *tx = &s->tx[lane];

		if (tx->state == STRIX_LANE_OFF)
			continue;
		if (strix_before(tx->count, tx->fill_to))
			send_filler(s, lane, now);
		if (tx->probe_due)
			send_probe(s, lane, now);
		/* A needless status would abort a stripe whose CTS is on its way. */
		if (tx->needs_trailer || (tx->status_due && (!tx->reserved || run_credit(tx))))
			strix_sender_status(s, lane);
		/* The report that would have brought more credit may be lost. */
		if (!tx->reserved && run_credit(tx) < RUN_FRAMES + BULK_RESERVE &&
		    !strix_lane_waiting(tx))
			await(tx, tx->count + 1, now);
	}

	if (!s->report_due && !strix_receiver_owes_credit(s))
		return;
	best = best_lane(s, 1, STRIX_TX_RING - 2, 0);
	if (best >= 0)
		strix_sender_status(s, (u32)best);
}

static bool sacked(const struct strix_header *hdr, u32 seq)
{
	return le64_to_cpu(hdr->sack[strix_run_slot(seq) / 64]) >> (seq % 64) & 1;
}

static void take_credit(struct strix_tx_lane *tx, u32 limit, bool ddp_busy, bool ddp_aborted)
{
	if (strix_before(tx->limit, limit))
		tx->limit = limit;
	if (!ddp_busy && strix_before(tx->run_limit, limit))
		tx->run_limit = limit;
	if (ddp_aborted)
		strix_lane_fill(tx, limit);
}

/* Reports overtake each other between lanes, but each is true of the moment it was made. */
static void take_lane_report(struct strix_session *s, u32 lane, const struct strix_header *hdr,
			     u64 now)
{
	struct strix_tx_lane *tx = &s->tx[lane];
	u32 seen = le32_to_cpu(hdr->lanes[lane].seen);
	u32 limit = le32_to_cpu(hdr->lanes[lane].limit);
	u64 sent_at = 0;

	if (seen - tx->seen > tx->count - tx->seen)
		return;
	if (limit - seen <= MAX_CREDIT)
		take_credit(tx, limit, hdr->ddp_busy >> lane & 1, hdr->ddp_aborted >> lane & 1);
	if (seen == tx->seen)
		return;

	tx->seen = seen;
	tx->doubted = false;
	/* Keep @want within reach of the comparison, however long only status frames flow. */
	if (strix_before(tx->want, seen))
		tx->want = seen;
	tx->unaligned = hdr->echoed >> lane & 1;
	strix_lane_restart_wait(tx, now);
	if (tx->state != STRIX_LANE_LIVE || tx->dead) {
		tx->state = STRIX_LANE_LIVE;
		tx->dead = false;
		s->up = true;
		s->events |= STRIX_EVENT_LANES;
		/* A lane that died as the last one has kept its runs, and can now give them up. */
		for (u32 other = 0; other < STRIX_LANES; other++)
			if (s->tx[other].dead && s->tx[other].state == STRIX_LANE_LIVE)
				s->tx[other].probe_at = now;
	}

	for (; tx->flight_tail != tx->flight_head; tx->flight_tail++) {
		struct strix_flight flight = tx->flights[tx->flight_tail % STRIX_WINDOW_RUNS];

		if (strix_before(seen, flight.end))
			break;
		if (!strix_before(flight.seq, s->acked) && !sacked(hdr, flight.seq))
			set_lost(s, flight.seq, true);
		else if (flight.sent_at)
			sent_at = flight.sent_at;
	}
	if (sent_at && now > sent_at)
		measure_round_trip(s, min_t(u64, now - sent_at, STRIX_PROBE_NS));
	advance_probe(s, tx, now);
}

/* Returns false, having changed nothing, if the header acknowledges what was never sent. */
bool strix_sender_take_report(struct strix_session *s, const struct strix_header *hdr, bool routed,
			      u64 now)
{
	/* A cable works only if its reports come by cable. Those on a route may be seconds old. */
	u32 reported = hdr->reported & (routed ? s->routed : ~0U);
	u32 ack = le32_to_cpu(hdr->ack);

	if (strix_before(s->acked, ack)) {
		if (ack - s->acked > s->next - s->acked)
			return false;
		s->acked_at = now;
		for (; s->acked != ack; s->acked++) {
			set_lost(s, s->acked, false);
			s->window_frames -= s->runs[strix_run_slot(s->acked)].charged;
			s->ops->retire(s, s->acked);
		}
	}
	for (u32 lane = 0; lane < STRIX_LANES; lane++)
		if ((reported >> lane & 1) && s->tx[lane].state != STRIX_LANE_OFF)
			take_lane_report(s, lane, hdr, now);
	return true;
}
