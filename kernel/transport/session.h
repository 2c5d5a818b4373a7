/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A session: runs delivered once and in order, over lanes that lose frames.
 *
 * A lane never reorders, and every header carries its lane's frame count. So
 * the receiver knows exactly how far each lane has got, and a run that is
 * behind that point and has not arrived is lost. Nothing is resent on a guess:
 * a timeout only sends a probe, to draw out a report.
 *
 * This is a pure state machine. It is given time and frames, and acts through
 * the operations that whoever embeds it supplies.
 */
#ifndef STRIX_TRANSPORT_SESSION_H
#define STRIX_TRANSPORT_SESSION_H

#include "transport/ddp/layout.h"

/* The longest wait before a probe, unless only acknowledgments are in flight. */
#define STRIX_PROBE_NS		(4 * NSEC_PER_MSEC)
#define STRIX_SUSPECT_NS	(64 * NSEC_PER_MSEC)
#define STRIX_DOUBTED_NS	(250 * NSEC_PER_MSEC)
#define STRIX_DEAD_NS		(2000ULL * NSEC_PER_MSEC)
#define STRIX_HUNG_NS		(5000ULL * NSEC_PER_MSEC)

enum strix_lane_state {
	STRIX_LANE_OFF,		/* no frame may leave */
	STRIX_LANE_PROVING,	/* only status frames, until the peer reports one */
	STRIX_LANE_LIVE,
};

/* What a run is for, which decides how far it may dig into the reserves. */
enum strix_urgency {
	STRIX_BULK,		/* up to STRIX_RUN_DATA_FRAMES data frames */
	STRIX_URGENT,		/* one frame */
};

struct strix_flight {
	u32 seq;
	u32 end;		/* the lane's count after the run's last frame */
	u64 sent_at;		/* if it asked for an immediate report; else 0 */
};

struct strix_tx_lane {
	enum strix_lane_state state;
	u32 count;
	u32 limit;
	u32 run_limit;		/* frames before this cannot reach a stripe's pages */
	u32 fill_to;		/* status frames are due until @count reaches this */
	u32 seen;
	u32 want;		/* we wait for the peer until @seen reaches this */
	u64 since;		/* when the wait began, or last made progress */
	u64 probe_at;
	u8 probes;		/* since @since */
	u8 echoes;
	bool needs_trailer;
	bool probe_due;
	bool status_due;
	bool asked;		/* silent, so waiting for a hello to confirm the lane */
	bool doubted;		/* another host has given up on this way, so it is dead sooner */
	bool dead;
	bool unaligned;		/* the echo proved that buffers may start anywhere */
	bool reserved;		/* for direct placement */
	bool in_stripe;		/* frames from count @start on are those of @range */
	u32 start;
	struct strix_stripe range;
	u32 flight_head;
	u32 flight_tail;
	struct strix_flight flights[STRIX_WINDOW_RUNS];
};

struct strix_rx_lane {
	u32 count;		/* of the next frame, unless some were lost unnoticed */
	u32 seen;
	u32 told_limit;
	u8 peer_lane;
	bool synced;
	bool echoed;
	bool reserved;

	/* A run that collects its data frames, then waits for the next header to confirm them. */
	struct strix_frame *run;
	struct strix_frame *run_tail;
	u32 run_seq;
	u32 run_missing;
	u32 run_missing_bytes;
	bool run_ack_now;
	bool run_routed;
};

enum strix_stripe_rx_state {
	STRIX_STRIPE_ABORTED,	/* also before the first */
	STRIX_STRIPE_OPEN,
	STRIX_STRIPE_FILLED,
};

/* The latest stripe that a lane was to receive. Its descriptors can outlast the session. */
struct strix_stripe_rx {
	enum strix_stripe_rx_state state;
	bool in_flight;		/* its frames may yet come */
	u32 start;
	struct strix_ddp_layout layout;
	struct strix_stripe range;
	u32 posted;		/* the next frame to get a descriptor */
	u32 arrived;		/* the next to come */
	u32 pages;		/* of the range, in the ring */
	u32 copied_count;
	struct strix_frame *copied[STRIX_DDP_COPIED];
};

/* The shape of a run that has been sent. Its bytes are the embedder's. */
struct strix_run {
	u32 data_bytes;
	u16 length;
	u8 data_frames;
	bool prompt;		/* its loss should be found within a few round trips */
	bool ack_now;		/* no answer is sure to bring its report */
	u8 tried;		/* a bit for each lane that it has taken, since it last took one twice */
	u8 charged;		/* frames counted against the window */
};

/* What the embedder should act on. It clears them. */
#define STRIX_EVENT_LANES	0x01	/* a lane became live, suspect or dead */
#define STRIX_EVENT_ASK		0x02	/* ping the peer over the control channel */
#define STRIX_EVENT_HUNG	0x04	/* nothing gets through: end the session */

struct strix_session;

struct strix_session_ops {
	/* Frames in the lane's TX ring, and empty buffers in its RX ring. */
	u32 (*backlog)(struct strix_session *s, u32 lane);
	u32 (*rx_posted)(struct strix_session *s, u32 lane);
	/* Sends @hdr with the body and data frames that it announces: a run's, or the echo. */
	void (*send)(struct strix_session *s, u32 lane, const struct strix_header *hdr);
	/* The run will not be sent again. */
	void (*retire)(struct strix_session *s, u32 seq);
	/* @run is a header frame, with its data frames chained behind. */
	void (*deliver)(struct strix_session *s, const struct strix_frame *run);
	/* Takes a ROUTED frame that has arrived whole, with its data frames chained behind. */
	void (*route)(struct strix_session *s, struct strix_frame *frame);
	void (*release)(struct strix_session *s, struct strix_frame *frame);
};

struct strix_session {
	const struct strix_session_ops *ops;
	u32 tag;
	bool running;
	bool up;		/* a lane has been live */
	bool paused;		/* it is up, but no lane works now */
	bool report_due;
	bool direct;		/* set by the embedder: this host wants direct placement */
	bool peer_direct;
	u8 routed;		/* set by the embedder: the lanes that are on no cable to the peer */
	u8 events;
	u64 heard_at;
	u64 outage_ns;		/* set by the embedder: the longest pause, or 0 for none */
	u64 worked_at;		/* when a lane was last known to work */
	u64 resumed_at;
	u64 paused_ns;		/* in all pauses that have ended */
	u64 reserve_at;		/* until then, runs need every lane */

	u32 next;		/* the next new run */
	u32 acked;
	u64 acked_at;		/* when @acked last moved, or the wait for that began */
	u32 prompt_end;		/* after the last prompt run */
	u64 round_trip;		/* smoothed, with its mean deviation; 0 until measured */
	u64 deviation;
	u64 least_round_trip;
	u32 window_frames;
	u32 lost_count;
	u64 lost[STRIX_SACK_WORDS];

	u32 expected;
	u64 held_bits[STRIX_SACK_WORDS];

	struct strix_transport_stats stats;
	struct strix_rx_lane rx[STRIX_LANES];
	struct strix_stripe_rx stripes[STRIX_LANES];
	struct strix_tx_lane tx[STRIX_LANES];
	struct strix_run runs[STRIX_WINDOW_RUNS];
	struct strix_frame *held[STRIX_WINDOW_RUNS];
};

static inline u32 strix_run_slot(u32 seq)
{
	return seq % STRIX_WINDOW_RUNS;
}

/* The session's life, the frames that arrive, and its lanes' health */
void strix_session_start(struct strix_session *s, u32 tag);
void strix_session_end(struct strix_session *s);
void strix_session_enable(struct strix_session *s, u32 lane, u64 now);
void strix_session_disable(struct strix_session *s, u32 lane);
void strix_session_forget(struct strix_session *s, u32 lane);
void strix_session_confirm_lane(struct strix_session *s, u32 lane);
void strix_session_receive(struct strix_session *s, u32 lane, struct strix_frame *frame, u64 now);
void strix_session_receive_routed(struct strix_session *s, u32 lane, struct strix_frame *frame,
				  u64 now);
void strix_session_doubt(struct strix_session *s, u64 now);
void strix_session_check_lanes(struct strix_session *s, u64 now);
void strix_session_tick(struct strix_session *s, u64 now);
u64 strix_session_deadline(const struct strix_session *s);

/* Sending */
int strix_session_pick(struct strix_session *s, enum strix_urgency urgency);
void strix_session_send(struct strix_session *s, u32 lane, struct strix_run shape, u64 now);
void strix_session_cancel(struct strix_session *s, u32 seq, u32 length);
void strix_session_resend(struct strix_session *s, u64 now);
void strix_session_probe_idle(struct strix_session *s, u64 idle_since, bool reserved_too);
void strix_session_flush(struct strix_session *s, u64 now);

/* Sending other sessions' frames on this one's cables */
u32 strix_session_routed_backlog(struct strix_session *s, u32 lane);
bool strix_session_may_route(struct strix_session *s, u32 lane, enum strix_urgency urgency);
void strix_session_route(struct strix_session *s, u32 lane, struct strix_header *hdr, u64 now);

static inline bool strix_lane_is_routed(const struct strix_session *s, u32 lane)
{
	return s->routed >> lane & 1;
}

static inline bool strix_lane_works(const struct strix_tx_lane *tx)
{
	return tx->state == STRIX_LANE_LIVE && !tx->dead;
}

static inline bool strix_lane_waiting(const struct strix_tx_lane *tx)
{
	return tx->state != STRIX_LANE_OFF && strix_before(tx->seen, tx->want);
}

static inline u32 strix_lane_credit(const struct strix_tx_lane *tx)
{
	return strix_before(tx->count, tx->limit) ? tx->limit - tx->count : 0;
}

static inline void strix_lane_fill(struct strix_tx_lane *tx, u32 count)
{
	if (strix_before(tx->fill_to, count))
		tx->fill_to = count;
}

static inline void strix_lane_restart_wait(struct strix_tx_lane *tx, u64 now)
{
	tx->since = now;
	tx->probe_at = now + STRIX_PROBE_NS;
	tx->probes = 0;
	tx->asked = false;
}

#endif
