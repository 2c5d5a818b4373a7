// SPDX-License-Identifier: GPL-2.0
/* Joins links to a peer, and begins and ends sessions as the hellos allow. */
#include <linux/random.h>
#include <linux/vmalloc.h>

#include "trace.h"
#include "transport/peer.h"

/* A page per frame of the window, and per descriptor that outlives its run. So it never empties. */
#define TX_PAGES	(STRIX_WINDOW_FRAMES + STRIX_LANES * STRIX_TX_RING + 1)
/*
 * Full rings, what waits for a lost run, a duplicate being assembled on each
 * lane, and DDP's copies.
 */
#define RX_PAGES	(STRIX_WINDOW_FRAMES + STRIX_DDP_COPIED + \
			 STRIX_LANES * (STRIX_RX_RING + 1 + STRIX_RUN_DATA_FRAMES))

static void peer_free(struct strix_peer *peer)
{
	strix_pool_destroy(&peer->rx_pool);
	strix_pool_destroy(&peer->tx_pool);
	mutex_destroy(&peer->map_mutex);
	mutex_destroy(&peer->mutex);
	vfree(peer);
}

struct strix_peer *strix_peer_create(void)
{
	struct strix_peer *peer = vzalloc(sizeof(*peer));

	if (!peer)
		return NULL;
	spin_lock_init(&peer->lock);
	mutex_init(&peer->mutex);
	mutex_init(&peer->map_mutex);
	init_waitqueue_head(&peer->zc_released);
	strix_scheduler_init(peer);
	INIT_LIST_HEAD(&peer->regions);
	INIT_KFIFO(peer->ddp_rx.replies);

	if (strix_pool_init(&peer->tx_pool, TX_PAGES, DMA_TO_DEVICE) ||
	    strix_pool_init(&peer->rx_pool, RX_PAGES, DMA_FROM_DEVICE) || strix_poll_init(peer)) {
		peer_free(peer);
		return NULL;
	}
	return peer;
}

/* Its links, ULPs and regions must be gone. */
void strix_peer_destroy(struct strix_peer *peer)
{
	strix_poll_destroy(peer);
	peer_free(peer);
}

void strix_peer_lock(struct strix_peer *peer)
{
	spin_lock_bh(&peer->lock);
}

void strix_peer_unlock(struct strix_peer *peer)
{
	spin_unlock_bh(&peer->lock);
}

void strix_peer_assert_locked(struct strix_peer *peer)
{
	lockdep_assert_held(&peer->lock);
}

u64 strix_peer_heard_at(const struct strix_peer *peer)
{
	return peer->session.heard_at;
}

void strix_peer_probe(struct strix_peer *peer)
{
	strix_session_probe_idle(&peer->session, peer->now);
}

bool strix_peer_has_session(const struct strix_peer *peer)
{
	return peer->session.running;
}

bool strix_peer_is_up(const struct strix_peer *peer)
{
	return peer->session.up;
}

bool strix_peer_uses_zero_copy(const struct strix_peer *peer)
{
	return peer->zero_copy;
}

const struct strix_peer_stats *strix_peer_stats(const struct strix_peer *peer)
{
	return &peer->stats;
}

const struct strix_session_stats *strix_peer_session_stats(const struct strix_peer *peer)
{
	return &peer->session.stats;
}

void strix_peer_set_ulp(struct strix_peer *peer, enum strix_ulp_id id,
			struct strix_ulp *ulp)
{
	guard(spinlock_bh)(&peer->lock);
	peer->ulps[id] = ulp;
}

static void use_mode(struct strix_peer *peer, enum strix_zero_copy mode)
{
	scoped_guard(spinlock_bh, &peer->lock) {
		peer->zero_copy = mode != STRIX_ZERO_COPY_OFF;
		peer->session.direct = mode == STRIX_ZERO_COPY_DIRECT;
		/* Every header tells the peer. */
		peer->session.report_due |= peer->session.running;
	}
	strix_peer_schedule(peer);
}

/* The caller serializes these. */
void strix_peer_set_zero_copy(struct strix_peer *peer, enum strix_zero_copy mode)
{
	if (mode == peer->map_mode)
		return;
	use_mode(peer, STRIX_ZERO_COPY_OFF);
	strix_regions_set_mode(peer, mode);
	use_mode(peer, mode);
}

/* Makes a peer that has no link stand for a new host. */
void strix_peer_renew(struct strix_peer *peer)
{
	guard(mutex)(&peer->mutex);
	peer->epoch = (struct strix_epoch){ .nonce = get_random_u64() | 1 };
}

/* Has every link send a hello, because the device's data in it has changed. */
void strix_peer_announce(struct strix_peer *peer)
{
	guard(spinlock_bh)(&peer->lock);
	strix_peer_kick_links(peer, false);
}

static u32 link_index(const struct strix_peer *peer, const struct strix_link *link)
{
	u32 i = 0;

	lockdep_assert_held(&peer->mutex);
	while (i < STRIX_LINKS && peer->taken[i] != link)
		i++;
	return i;
}

static void set_taken(struct strix_peer *peer, u32 index, struct strix_link *link)
{
	guard(mutex)(&peer->mutex);
	peer->taken[index] = link;
}

static void start_lanes(struct strix_peer *peer, u32 index, struct strix_link *link,
			struct device *dev)
{
	for (u32 i = 0; i < link->paths.count; i++)
		strix_lane_start(link->paths.lanes[i], &peer->napi);

	guard(mutex)(&peer->mutex);
	guard(spinlock_bh)(&peer->lock);
	peer->links[index] = link;
	for (u32 i = 0; i < link->paths.count; i++) {
		u32 lane = index * STRIX_LINK_LANES + i;

		peer->lane_io[lane].lane = link->paths.lanes[i];
		peer->lane_io[lane].dev = dev;
		strix_lane_io_refill_rx(peer, lane);
	}
}

/*
 * Starts the link's lanes, with RX buffers. Mapping is slow, so the other link
 * is not held up by it.
 */
int strix_peer_attach(struct strix_peer *peer, struct strix_link *link)
{
	struct device *dev = strix_lane_dma_device(link->paths.lanes[0]);
	u32 index;
	int err;

	scoped_guard(mutex, &peer->mutex) {
		index = link_index(peer, NULL);
		if (index == STRIX_LINKS)
			return -EMLINK;
		peer->taken[index] = link;
	}

	err = strix_pool_map(&peer->tx_pool, index, dev);
	if (err)
		goto release;
	err = strix_pool_map(&peer->rx_pool, index, dev);
	if (err)
		goto unmap_tx;
	strix_regions_set_link(peer, index, dev);
	start_lanes(peer, index, link, dev);
	return 0;

unmap_tx:
	strix_pool_unmap(&peer->tx_pool, index, dev);
release:
	set_taken(peer, index, NULL);
	return err;
}

/* The link's last sync has allowed it no lanes. */
void strix_peer_detach(struct strix_peer *peer, struct strix_link *link)
{
	struct device *dev = strix_lane_dma_device(link->paths.lanes[0]);
	u32 index, first;

	scoped_guard(mutex, &peer->mutex) {
		index = link_index(peer, link);
		first = index * STRIX_LINK_LANES;

		guard(spinlock_bh)(&peer->lock);
		peer->links[index] = NULL;
		for (u32 lane = first; lane < first + link->paths.count; lane++) {
			strix_session_forget(&peer->session, lane);
			peer->lane_io[lane].lane = NULL;
		}
	}

	for (u32 i = 0; i < link->paths.count; i++)
		strix_lane_stop(link->paths.lanes[i]);

	scoped_guard(spinlock_bh, &peer->lock) {
		for (u32 lane = first; lane < first + link->paths.count; lane++) {
			strix_lane_io_clear_tx(peer, &peer->lane_io[lane]);
			strix_lane_io_clear_rx(peer, lane);
		}
	}
	strix_peer_kick(peer);

	strix_regions_set_link(peer, index, NULL);
	strix_pool_unmap(&peer->rx_pool, index, dev);
	strix_pool_unmap(&peer->tx_pool, index, dev);
	set_taken(peer, index, NULL);
}

static void end_session(struct strix_peer *peer)
{
	peer->hung = false;
	strix_peer_kick_links(peer, false);
	if (!peer->session.running)
		return;

	trace_strix_session(peer->session.tag, false);
	/*
	 * ULPs first: retiring a run drops its zero-copy reference, which they
	 * would take for delivery.
	 */
	for (u32 id = 0; id < STRIX_ULPS; id++)
		if (peer->ulps[id])
			peer->ulps[id]->session_ended(peer->ulps[id]);
	strix_ddp_tx_end_session(peer);
	strix_ddp_rx_end_session(peer);
	strix_session_end(&peer->session);
}

/* Ends any session at once. Another begins at the next sync that allows a lane. */
void strix_peer_end_session(struct strix_peer *peer)
{
	scoped_guard(mutex, &peer->mutex) {
		guard(spinlock_bh)(&peer->lock);
		peer->epoch.number += peer->session.running;
		end_session(peer);
	}
	strix_peer_kick(peer);
}

static void begin_session(struct strix_peer *peer)
{
	strix_session_start(&peer->session, strix_epoch_tag(&peer->epoch));
	peer->stats.sessions++;
	trace_strix_session(peer->session.tag, true);
}

static bool any_lane_enabled(const struct strix_session *s)
{
	for (u32 lane = 0; lane < STRIX_LANES; lane++)
		if (s->tx[lane].state != STRIX_LANE_OFF)
			return true;
	return false;
}

/* Of the link whose first lane that is. */
static u32 live_lanes(const struct strix_session *s, u32 first)
{
	u32 live = 0;

	for (u32 lane = first; lane < first + STRIX_LINK_LANES; lane++)
		live += s->tx[lane].state == STRIX_LANE_LIVE && !s->tx[lane].dead;
	return live;
}

static bool is_paused(u8 pause)
{
	return pause % 2;
}

static void sync_session(struct strix_peer *peer, u32 first, struct strix_link_sync *sync)
{
	struct strix_session *s = &peer->session;
	u32 lanes;

	guard(spinlock_bh)(&peer->lock);
	if (sync->fresh && strix_epoch_observe(&peer->epoch, sync->peer))
		end_session(peer);

	lanes = strix_epoch_agreed(&peer->epoch, sync->peer) ? sync->lanes : 0;
	if (lanes && !s->running)
		begin_session(peer);
	for (u32 i = 0; i < STRIX_LINK_LANES; i++) {
		if (i >= lanes || is_paused(sync->peer->pause[i])) {
			strix_session_disable(s, first + i);
			continue;
		}
		strix_session_enable(s, first + i, ktime_get_ns());
		if (sync->fresh)
			strix_session_confirm_lane(s, first + i);
	}

	if (s->running && (peer->hung || !any_lane_enabled(s))) {
		peer->epoch.number++;
		end_session(peer);
	}

	sync->live_lanes = live_lanes(s, first);
	for (u32 lane = first; lane < first + STRIX_LINK_LANES; lane++)
		sync->dead_lanes += s->tx[lane].dead;
}

/*
 * A frame that meets a stopped ring can wedge the sender's controller. So before
 * an RX ring is restarted, the peer is asked to pause the lane, and says when its
 * TX ring is empty. One that has not said so within the handshake's limit of
 * silence has turned its lanes off by that rule, or its ring does not move.
 */
static void pause_rx_if_overdue(struct strix_peer *peer, u32 lane, struct strix_link_sync *sync)
{
	struct strix_lane_io *io = &peer->lane_io[lane];
	u32 i = lane % STRIX_LINK_LANES;
	u8 *pause = &sync->self->pause[i];
	u64 now = ktime_get_ns();

	guard(spinlock_bh)(&peer->lock);
	/* Frames that came meanwhile may have used the pages up, which spares the restart. */
	io->rx_overdue &= strix_stripe_rx_busy(&peer->session.stripes[lane]);
	if (io->rx_overdue != is_paused(*pause)) {
		++*pause;
		io->rx_paused_at = now;
	} else if (io->rx_overdue) {
		io->rx_stalled = sync->peer->pause_ack[i] == *pause ||
				 now >= io->rx_paused_at + STRIX_HELLO_SILENT_NS;
	}
}

/* The session has turned off any lane that the peer has paused. */
static void acknowledge_pause(struct strix_peer *peer, u32 lane, struct strix_link_sync *sync)
{
	struct strix_lane_io *io = &peer->lane_io[lane];
	u32 i = lane % STRIX_LINK_LANES;

	guard(spinlock_bh)(&peer->lock);
	io->tx_pausing = is_paused(sync->peer->pause[i]) && strix_ring_pending(&io->lane->tx);
	if (!io->tx_pausing)
		sync->self->pause_ack[i] = sync->peer->pause[i];
}

/* Frees the pages that a stalled ring points at. The session sees only lost frames. */
static void restart_if_stalled(struct strix_peer *peer, struct strix_link *link, u32 lane, bool tx)
{
	struct strix_lane_io *io = &peer->lane_io[lane];

	scoped_guard(spinlock_bh, &peer->lock)
		if (!(tx ? io->stalled : io->rx_stalled))
			return;

	dev_warn_ratelimited(&link->service->dev, "restarting a stalled %s ring\n",
			     tx ? "TX" : "RX");
	strix_ring_restart(tx ? &io->lane->tx : &io->lane->rx);

	guard(spinlock_bh)(&peer->lock);
	if (tx) {
		strix_lane_io_clear_tx(peer, io);
	} else {
		strix_lane_io_clear_rx(peer, lane);
		strix_lane_io_refill_rx(peer, lane);
		/* The next sync lets the peer resume. */
		strix_link_kick(link, false);
	}
	peer->stats.ring_restarts++;
}

void strix_peer_sync(struct strix_peer *peer, struct strix_link *link, struct strix_link_sync *sync)
{
	scoped_guard(mutex, &peer->mutex) {
		u32 first = link_index(peer, link) * STRIX_LINK_LANES;

		for (u32 lane = first; lane < first + link->paths.count; lane++) {
			restart_if_stalled(peer, link, lane, true);
			pause_rx_if_overdue(peer, lane, sync);
			restart_if_stalled(peer, link, lane, false);
		}
		sync_session(peer, first, sync);
		for (u32 lane = first; lane < first + link->paths.count; lane++)
			acknowledge_pause(peer, lane, sync);
		strix_epoch_state(&peer->epoch, sync->self);
	}
	strix_peer_kick(peer);
}

static u32 link_gbps(const struct strix_link *link)
{
	const struct tb_xdomain *xd = link->paths.xd;

	return xd->link_speed * (xd->link_width == TB_LINK_WIDTH_SINGLE ? 1 : 2);
}

struct strix_peer_status strix_peer_status(struct strix_peer *peer)
{
	struct strix_peer_status status = {};

	guard(mutex)(&peer->mutex);
	guard(spinlock_bh)(&peer->lock);
	status.up = peer->session.up;
	for (u32 index = 0; index < STRIX_LINKS; index++) {
		u32 live = live_lanes(&peer->session, index * STRIX_LINK_LANES);

		status.links += !!peer->taken[index];
		status.lanes += live;
		if (live)
			status.gbps += link_gbps(peer->links[index]);
	}
	return status;
}
