// SPDX-License-Identifier: GPL-2.0
/*
 * Interrupt moderation. A CPU that cannot spin drains a ring faster than the
 * cable fills it, and would take an interrupt for nearly every frame. So while
 * a stream is sure to go on, the rings stay masked and a timer comes back for a
 * batch. The controller's own moderation would delay lone messages as well.
 */
#include "transport/peer.h"

/* Frames per lane: to wait for, and to time before that. No short message ever waits. */
#define BATCH_FRAMES	16U
#define SAMPLE_FRAMES	32U

/* One stall in a sample must not leave the rings masked for long. */
#define LONGEST_REST_NS	(4 * NSEC_PER_MSEC)

/* Frames that are sure to come or go on some lane, up to a batch. */
static u32 frames_ahead(struct strix_peer *peer)
{
	u32 ahead = 0;

	for (u32 lane = 0; lane < STRIX_LANES; lane++) {
		const struct strix_grant *grant = &peer->session.grants[lane];
		const struct strix_lane *rings = peer->berths[lane].lane;

		/* The sender can do nothing until it hears of a grant's end. */
		if (grant->state == STRIX_GRANT_OPEN && grant->share.end - grant->arrived < BATCH_FRAMES)
			return grant->share.end - grant->arrived;
		if ((grant->state == STRIX_GRANT_OPEN && grant->arrived != grant->share.first) ||
		    peer->session.rx[lane].run ||
		    (rings && peer->blocked && strix_ring_pending(&rings->tx) > 2 * BATCH_FRAMES))
			ahead = BATCH_FRAMES;
	}
	return ahead;
}

/* How far the busiest ring has moved since the sample began. With @restart, begins another. */
static u32 frames_moved(struct strix_peer *peer, bool restart)
{
	struct strix_pace *pace = &peer->pace;
	u32 moved = 0;

	for (u32 lane = 0; lane < STRIX_LANES; lane++) {
		const struct strix_berth *berth = &peer->berths[lane];

		if (!berth->lane || berth->stalled || berth->rx_stalled)
			continue;
		moved = max3(moved, berth->lane->tx.done - pace->tx_done[lane],
			     berth->lane->rx.done - pace->rx_done[lane]);
		if (!restart)
			continue;
		pace->tx_done[lane] = berth->lane->tx.done;
		pace->rx_done[lane] = berth->lane->rx.done;
	}
	if (restart)
		pace->sampled_at = peer->now;
	return moved;
}

/* The engine has nothing to do. Returns when to look again, or 0 to wait for an interrupt. */
u64 strix_pace_rest(struct strix_peer *peer)
{
	struct strix_pace *pace = &peer->pace;
	u32 ahead = frames_ahead(peer);
	u64 rested_at = pace->rested_at;

	if (ahead && peer->now < pace->until)
		return pace->until;
	pace->rested_at = peer->now;

	if (!ahead || (pace->until && peer->active_at <= rested_at)) {
		pace->sampled_at = 0;
		pace->frame_ns = 0;
	} else if (!pace->sampled_at) {
		frames_moved(peer, true);
	} else if (frames_moved(peer, false) >= SAMPLE_FRAMES) {
		u64 elapsed = peer->now - pace->sampled_at;

		pace->frame_ns = div_u64(elapsed, frames_moved(peer, true));
	}
	pace->until = pace->frame_ns ?
		      peer->now + min_t(u64, ahead * pace->frame_ns, LONGEST_REST_NS) : 0;
	return pace->until;
}
