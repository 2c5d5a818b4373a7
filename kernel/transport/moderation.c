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
#define LONGEST_DELAY_NS	(4 * NSEC_PER_MSEC)

/* Frames that are sure to come or go on some lane, up to a batch. */
static u32 frames_ahead(struct strix_peer *peer)
{
	u32 ahead = 0;

	for (u32 lane = 0; lane < STRIX_LANES; lane++) {
		const struct strix_stripe_rx *stripe = &peer->session.stripes[lane];
		const struct strix_lane *rings = peer->lane_io[lane].lane;

		/* The sender can do nothing until it hears that the stripe has ended. */
		if (stripe->state == STRIX_STRIPE_OPEN &&
		    stripe->range.end - stripe->arrived < BATCH_FRAMES)
			return stripe->range.end - stripe->arrived;
		if ((stripe->state == STRIX_STRIPE_OPEN &&
		     stripe->arrived != stripe->range.first) ||
		    peer->session.rx[lane].run ||
		    (rings && peer->blocked && strix_ring_pending(&rings->tx) > 2 * BATCH_FRAMES))
			ahead = BATCH_FRAMES;
	}
	return ahead;
}

/* How far the busiest ring has moved since the sample began. With @restart, begins another. */
static u32 frames_moved(struct strix_peer *peer, bool restart)
{
	struct strix_moderation *mod = &peer->moderation;
	u32 moved = 0;

	for (u32 lane = 0; lane < STRIX_LANES; lane++) {
		const struct strix_lane_io *io = &peer->lane_io[lane];

		if (!io->lane || io->stalled || io->rx_stalled)
			continue;
		moved = max3(moved, io->lane->tx.done - mod->tx_done[lane],
			     io->lane->rx.done - mod->rx_done[lane]);
		if (!restart)
			continue;
		mod->tx_done[lane] = io->lane->tx.done;
		mod->rx_done[lane] = io->lane->rx.done;
	}
	if (restart)
		mod->sampled_at = peer->now;
	return moved;
}

/* The poll loop has nothing to do. Returns when to look again, or 0 to wait for an interrupt. */
u64 strix_moderation_deadline(struct strix_peer *peer)
{
	struct strix_moderation *mod = &peer->moderation;
	u32 ahead = frames_ahead(peer);
	u64 deferred_at = mod->deferred_at;

	if (ahead && peer->now < mod->until)
		return mod->until;
	mod->deferred_at = peer->now;

	if (!ahead || (mod->until && peer->active_at <= deferred_at)) {
		mod->sampled_at = 0;
		mod->frame_ns = 0;
	} else if (!mod->sampled_at) {
		frames_moved(peer, true);
	} else if (frames_moved(peer, false) >= SAMPLE_FRAMES) {
		u64 elapsed = peer->now - mod->sampled_at;

		mod->frame_ns = div_u64(elapsed, frames_moved(peer, true));
	}
	mod->until = mod->frame_ns ?
			    peer->now + min_t(u64, ahead * mod->frame_ns, LONGEST_DELAY_NS) : 0;
	return mod->until;
}
