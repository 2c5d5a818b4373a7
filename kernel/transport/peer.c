// SPDX-License-Identifier: GPL-2.0
/* Joins links to a peer, and begins and ends sessions as the hellos allow. */
#include <linux/random.h>
#include <linux/vmalloc.h>

#include "trace.h"
#include "transport/datapath.h"
#include "transport/ddp/stripe.h"
#include "transport/lane_io.h"
#include "transport/region.h"

/* A page per frame of the window, and per descriptor that outlives its run. So it never empties. */
#define TX_PAGES	(STRIX_WINDOW_FRAMES + STRIX_LANES * STRIX_TX_RING + 1)
/*
 * Full rings, what waits for a lost run, a duplicate being assembled on each
 * lane, and what is yet to be copied.
 */
#define RX_PAGES	(STRIX_WINDOW_FRAMES + STRIX_DDP_COPIED + STRIX_COPY_JOBS + \
			 STRIX_LANES * (STRIX_RX_RING + 1 + STRIX_RUN_DATA_FRAMES))

/* How long the last runs out of a region may take to be acknowledged before they are cancelled. */
#define DRAIN_TIMEOUT	HZ

static int pool_init(struct strix_pool *pool, u32 count)
{
	pool->pages = kvcalloc(count, sizeof(*pool->pages), GFP_KERNEL);
	if (!pool->pages || strix_pages_alloc(&pool->memory, count, GFP_KERNEL))
		return -ENOMEM;
	for (u32 i = 0; i < count; i++) {
		pool->pages[i] = (struct strix_page){ { .data = pool->memory.addresses[i] }, i, 1 };
		strix_pool_put(pool, &pool->pages[i]);
	}
	return 0;
}

static void pool_destroy(struct strix_pool *pool)
{
	for (u32 i = 0; i < pool->memory.count; i++)
		WARN_ON_ONCE(pool->pages[i].refs);
	strix_pages_free(&pool->memory);
	kvfree(pool->pages);
}

/* Its links, ULPs and regions must be gone. */
void strix_peer_destroy(struct strix_peer *peer)
{
	strix_poll_destroy(peer->poll);
	if (peer->wq)
		destroy_workqueue(peer->wq);
	scoped_guard(spinlock_bh, &peer->lock)
		strix_copy_wait_all(peer);
	pool_destroy(&peer->rx_pool);
	pool_destroy(&peer->tx_pool);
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
	INIT_LIST_HEAD(&peer->regions);
	strix_datapath_init(peer);
	peer->wq = alloc_workqueue("strix_poll", WQ_UNBOUND, 0);
	if (peer->wq)
		peer->poll = strix_poll_create(&peer->lock, &strix_datapath_ops, peer, peer->wq);
	if (peer->poll && !pool_init(&peer->tx_pool, TX_PAGES) &&
	    !pool_init(&peer->rx_pool, RX_PAGES))
		return peer;
	strix_peer_destroy(peer);
	return NULL;
}

void strix_peer_schedule(struct strix_peer *peer)
{
	strix_poll_schedule(peer->poll);
}

void strix_peer_kick(struct strix_peer *peer)
{
	strix_poll_kick(peer->poll);
}

void strix_peer_busy_poll(struct strix_peer *peer)
{
	strix_poll_busy(peer->poll);
}

void strix_peer_end_busy_poll(struct strix_peer *peer)
{
	strix_poll_end_busy(peer->poll);
}

void strix_peer_demand(struct strix_peer *peer, u32 demand)
{
	peer->demand |= demand;
}

u64 strix_peer_now(const struct strix_peer *peer)
{
	return peer->now;
}

bool strix_peer_caught_up(const struct strix_peer *peer)
{
	return peer->caught_up;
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

u64 strix_peer_silent_since(const struct strix_peer *peer)
{
	return peer->session.up && peer->session.outage_ns ? peer->now : peer->session.heard_at;
}

u64 strix_peer_paused_ns(const struct strix_peer *peer)
{
	const struct strix_session *s = &peer->session;

	return s->paused_ns + (s->paused && peer->now > s->worked_at ? peer->now - s->worked_at : 0);
}

void strix_peer_probe(struct strix_peer *peer)
{
	if (peer->now >= peer->session.heard_at + STRIX_PROBE_NS)
		strix_session_probe_idle(&peer->session, peer->now, false);
}

bool strix_peer_has_session(const struct strix_peer *peer)
{
	return peer->session.running;
}

bool strix_peer_is_up(const struct strix_peer *peer)
{
	return peer->session.up;
}

bool strix_peer_is_paused(const struct strix_peer *peer)
{
	return peer->session.paused;
}

bool strix_peer_uses_zero_copy(const struct strix_peer *peer)
{
	return peer->zero_copy;
}

const struct strix_peer_stats *strix_peer_stats(const struct strix_peer *peer)
{
	return &peer->session.stats;
}

void strix_peer_set_ulp(struct strix_peer *peer, u32 number, struct strix_ulp *ulp)
{
	guard(spinlock_bh)(&peer->lock);
	if (ulp ? !!ulp->ddp : peer->ddp.user == peer->ulps[number])
		peer->ddp.user = ulp;
	peer->ulps[number] = ulp;
}

static bool refs_dropped(struct strix_peer *peer, const u32 *refs)
{
	guard(spinlock_bh)(&peer->lock);
	return !*refs;
}

/* The wait ends because a ring that stalls while it holds a reference is restarted. */
void strix_flow_drain(struct strix_peer *peer, struct strix_flow *flow)
{
	wait_event(peer->zc_released, refs_dropped(peer, &flow->refs));
}

/*
 * Returns once no descriptor points at the region, and none will. No new
 * reference to it may be taken. The second wait ends because a ring that stalls
 * while it holds a reference is restarted.
 */
void strix_region_drain(struct strix_peer *peer, struct strix_region *region)
{
	scoped_guard(spinlock_bh, &peer->lock) {
		strix_ddp_rx_cancel(peer, NULL, region);
		if (region->refs)
			strix_poll_schedule(peer->poll);
	}
	if (wait_event_timeout(peer->zc_released, refs_dropped(peer, &region->refs), DRAIN_TIMEOUT))
		return;
	scoped_guard(spinlock_bh, &peer->lock)
		strix_datapath_cancel(peer, NULL, region);
	strix_poll_kick(peer->poll);
	wait_event(peer->zc_released, refs_dropped(peer, &region->refs));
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

static u32 link_index(const struct strix_peer *peer, const struct strix_link_view *link)
{
	u32 i = 0;

	lockdep_assert_held(&peer->mutex);
	while (i < STRIX_LINKS && peer->taken[i] != link)
		i++;
	return i;
}

static void release_index(struct strix_peer *peer, u32 index)
{
	strix_dma_unmap(&peer->rx_pool.maps[index]);
	strix_dma_unmap(&peer->tx_pool.maps[index]);

	guard(mutex)(&peer->mutex);
	peer->taken[index] = NULL;
}

/*
 * Starts the link's lanes, with RX buffers. Mapping is slow, so the other link
 * is not held up by it.
 */
int strix_peer_attach(struct strix_peer *peer, struct strix_link_view *link)
{
	struct strix_pool *tx = &peer->tx_pool, *rx = &peer->rx_pool;
	struct device *dev = link->lanes[0].dev;
	u32 index;
	int err;

	scoped_guard(mutex, &peer->mutex) {
		index = link_index(peer, NULL);
		if (index == STRIX_LINKS)
			return -EMLINK;
		peer->taken[index] = link;
	}
	err = strix_dma_map(&tx->maps[index], &tx->memory, dev, DMA_TO_DEVICE, true) ?:
	      strix_dma_map(&rx->maps[index], &rx->memory, dev, DMA_FROM_DEVICE, true);
	if (err) {
		release_index(peer, index);
		return err;
	}
	strix_regions_set_link(peer, index, dev);
	for (u32 i = 0; i < link->rings; i++)
		strix_poll_start_lane(peer->poll, &link->lanes[i]);

	guard(mutex)(&peer->mutex);
	guard(spinlock_bh)(&peer->lock);
	peer->links[index] = link->link;
	for (u32 i = 0; i < link->rings; i++) {
		peer->lane_io[index * STRIX_LINK_LANES + i].lane = &link->lanes[i];
		strix_datapath_refill_rx(peer, index * STRIX_LINK_LANES + i);
	}
	return 0;
}

/* The link's last sync has allowed it no lanes. */
void strix_peer_detach(struct strix_peer *peer, struct strix_link_view *link)
{
	u32 index, first;

	scoped_guard(mutex, &peer->mutex) {
		index = link_index(peer, link);
		first = index * STRIX_LINK_LANES;

		guard(spinlock_bh)(&peer->lock);
		peer->links[index] = NULL;
		for (u32 lane = first; lane < first + link->rings; lane++) {
			strix_session_forget(&peer->session, lane);
			peer->lane_io[lane].lane = NULL;
		}
	}
	for (u32 i = 0; i < link->rings; i++) {
		strix_poll_stop_lane(peer->poll, &link->lanes[i]);

		guard(spinlock_bh)(&peer->lock);
		strix_lane_io_clean_tx(peer, &peer->lane_io[first + i], true);
		strix_datapath_clear_rx(peer, first + i);
	}
	strix_peer_kick(peer);
	strix_regions_set_link(peer, index, NULL);
	release_index(peer, index);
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

/* Ends a session whose pause has reached its limit. */
void strix_peer_check_outage(struct strix_peer *peer)
{
	const struct strix_session *s = &peer->session;

	scoped_guard(mutex, &peer->mutex) {
		guard(spinlock_bh)(&peer->lock);
		if (!s->paused || ktime_get_ns() < s->worked_at + s->outage_ns)
			return;
		peer->epoch.number++;
		end_session(peer);
	}
	strix_peer_kick(peer);
}

void strix_peer_set_outage(struct strix_peer *peer, u64 limit_ns)
{
	scoped_guard(spinlock_bh, &peer->lock)
		peer->session.outage_ns = limit_ns;
	strix_peer_check_outage(peer);
}

static void begin_session(struct strix_peer *peer)
{
	strix_session_start(&peer->session, strix_epoch_tag(&peer->epoch));
	peer->session.stats.sessions++;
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

static void sync_session(struct strix_peer *peer, u32 first, struct strix_link_view *link)
{
	const struct strix_peer_data *theirs = link->peer_data;
	struct strix_session *s = &peer->session;
	u32 lanes;
	u64 now;

	guard(spinlock_bh)(&peer->lock);
	now = ktime_get_ns();
	strix_session_check_lanes(s, now);
	if (link->fresh && strix_epoch_observe(&peer->epoch, theirs))
		end_session(peer);

	lanes = strix_epoch_agreed(&peer->epoch, theirs) ? link->usable : 0;
	if (lanes && !s->running)
		begin_session(peer);
	for (u32 i = 0; i < STRIX_LINK_LANES; i++) {
		if (i >= lanes || is_paused(theirs->pause[i])) {
			strix_session_disable(s, first + i);
			continue;
		}
		strix_session_enable(s, first + i, now);
		if (link->fresh)
			strix_session_confirm_lane(s, first + i);
	}

	strix_session_check_lanes(s, now);
	if (s->running && (peer->hung || (!any_lane_enabled(s) && (link->leaving || !s->paused)))) {
		peer->epoch.number++;
		end_session(peer);
	}

	link->live_lanes = live_lanes(s, first);
	for (u32 lane = first; lane < first + STRIX_LINK_LANES; lane++)
		link->dead_lanes += s->tx[lane].dead;
}

/*
 * A frame that meets a stopped ring can wedge the sender's controller. So before
 * an RX ring is restarted, the peer is asked to pause the lane, and says when its
 * TX ring is empty. One that has not said so within the handshake's limit of
 * silence has turned its lanes off by that rule, or its ring does not move.
 */
static void pause_rx_if_overdue(struct strix_peer *peer, u32 lane, struct strix_link_view *link)
{
	struct strix_lane_io *io = &peer->lane_io[lane];
	const struct strix_peer_data *theirs = link->peer_data;
	struct strix_peer_data *ours = link->own_data;
	u32 i = lane % STRIX_LINK_LANES;
	u8 *pause = &ours->pause[i];
	u64 now = ktime_get_ns();

	guard(spinlock_bh)(&peer->lock);
	/* Frames that came meanwhile may have used the pages up, which spares the restart. */
	io->rx_overdue &= strix_stripe_rx_busy(&peer->session.stripes[lane]);
	if (io->rx_overdue != is_paused(*pause)) {
		++*pause;
		io->rx_paused_at = now;
	} else if (io->rx_overdue) {
		io->rx_stalled = theirs->pause_ack[i] == *pause ||
				 now >= io->rx_paused_at + STRIX_HELLO_SILENT_NS;
	}
}

/* The session has turned off any lane that the peer has paused. */
static void acknowledge_pause(struct strix_peer *peer, u32 lane, struct strix_link_view *link)
{
	struct strix_lane_io *io = &peer->lane_io[lane];
	const struct strix_peer_data *theirs = link->peer_data;
	struct strix_peer_data *ours = link->own_data;
	u32 i = lane % STRIX_LINK_LANES;

	guard(spinlock_bh)(&peer->lock);
	io->tx_pausing = is_paused(theirs->pause[i]) && io->tx_head != io->tx_tail;
	if (!io->tx_pausing)
		ours->pause_ack[i] = theirs->pause[i];
}

/* Frees the pages that a stalled ring points at. The session sees only lost frames. */
static void restart_if_stalled(struct strix_peer *peer, struct strix_link_view *link, u32 lane,
			       bool tx)
{
	struct strix_lane_io *io = &peer->lane_io[lane];

	scoped_guard(spinlock_bh, &peer->lock)
		if (!(tx ? io->tx_stalled : io->rx_stalled))
			return;

	dev_warn_ratelimited(&link->cable->dev, "restarting a stalled %s ring\n",
			     tx ? "TX" : "RX");
	strix_poll_restart_ring(peer->poll, tx ? io->lane->tx : io->lane->rx);

	guard(spinlock_bh)(&peer->lock);
	if (tx) {
		strix_lane_io_clean_tx(peer, io, true);
	} else {
		strix_datapath_clear_rx(peer, lane);
		strix_datapath_refill_rx(peer, lane);
		/* The next sync lets the peer resume. */
		strix_link_kick(link->link, false);
	}
	peer->session.stats.ring_restarts++;
}

void strix_peer_sync(struct strix_peer *peer, struct strix_link_view *link)
{
	scoped_guard(mutex, &peer->mutex) {
		u32 first = link_index(peer, link) * STRIX_LINK_LANES;

		for (u32 lane = first; lane < first + link->rings; lane++) {
			restart_if_stalled(peer, link, lane, true);
			pause_rx_if_overdue(peer, lane, link);
			restart_if_stalled(peer, link, lane, false);
		}
		sync_session(peer, first, link);
		for (u32 lane = first; lane < first + link->rings; lane++)
			acknowledge_pause(peer, lane, link);
		strix_epoch_state(&peer->epoch, link->own_data);
	}
	strix_peer_kick(peer);
}

static u32 link_gbps(const struct strix_link_view *link)
{
	const struct tb_xdomain *xd = tb_service_parent(link->cable);

	return xd->link_speed * (xd->link_width == TB_LINK_WIDTH_SINGLE ? 1 : 2);
}

struct strix_peer_status strix_peer_status(struct strix_peer *peer)
{
	struct strix_peer_status status = {};

	guard(mutex)(&peer->mutex);
	guard(spinlock_bh)(&peer->lock);
	status.up = peer->session.up && !peer->session.paused;
	if (peer->session.paused)
		status.paused_until = peer->session.worked_at + peer->session.outage_ns;
	for (u32 index = 0; index < STRIX_LINKS; index++) {
		u32 live = live_lanes(&peer->session, index * STRIX_LINK_LANES);

		status.links += !!peer->taken[index];
		status.lanes += live;
		if (live)
			status.gbps += link_gbps(peer->taken[index]);
	}
	return status;
}
