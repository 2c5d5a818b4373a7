// SPDX-License-Identifier: GPL-2.0
/*
 * Brings one link up and down. Up: start the rings, post RX buffers, enable the
 * paths, and tell the peer. Down: tell the peer, drain, disable the paths, and
 * stop the rings.
 *
 * Path calls take the domain's lock, and Linux 6.12 removes an unplugged
 * service while holding it. So the link's own work never makes them. They run
 * on the domain's ordered workqueue, which is also where unplugging happens, so
 * that closing a link never waits for a call that waits for it.
 */
#include <linux/delay.h>
#include <linux/export.h>
#include <linux/random.h>
#include <linux/unaligned.h>

#include "link/link.h"
#include "trace.h"

#define BYE_MS		500
#define DRAIN_MS	100
#define ROUTE_MS	5000
#define CLOSE_STEP_MS	5
#define BOUNCE_MS	10

const uuid_t strix_protocol_uuid =
	UUID_INIT(0x6f1d52c4, 0x8a37, 0x4be0, 0x9d, 0x41, 0x73, 0x5e, 0xc2, 0x0b, 0xa9, 0x86);

const char *strix_link_state_name(enum strix_link_state state)
{
	static const char *const names[] = {
		[STRIX_LINK_CONNECTING] = "connecting",
		[STRIX_LINK_ACTIVE] = "active",
		[STRIX_LINK_VERSION_MISMATCH] = "version_mismatch",
		[STRIX_LINK_SAME_HOST_ID] = "same_host_id",
		[STRIX_LINK_NO_RINGS] = "no_rings",
		[STRIX_LINK_PEER_NO_RINGS] = "peer_no_rings",
		[STRIX_LINK_DEAD] = "dead",
	};

	return names[state];
}

struct strix_link_status strix_link_status(struct strix_link *link)
{
	guard(spinlock_bh)(&link->lock);
	return link->status;
}
EXPORT_SYMBOL_GPL(strix_link_status);

/* Has the link look at its state again, and with @ping ask the peer for a hello. */
void strix_link_kick(struct strix_link *link, bool ping)
{
	guard(spinlock_bh)(&link->lock);
	link->ping |= ping;
	if (link->open)
		mod_delayed_work(link->wq, &link->work, 0);
}
EXPORT_SYMBOL_GPL(strix_link_kick);

/* Only the start of another version's hello can be read, so every link is shown it. */
static bool is_addressee(const struct strix_link *link, const struct strix_hello *hello)
{
	if (le16_to_cpu(hello->version) != STRIX_WIRE_VERSION)
		return true;
	if (!link->name[0])
		return !hello->named;
	return hello->named && !memcmp(hello->stream_data.name, link->name, sizeof(link->name));
}

/*
 * Takes the message if it is for this link. @length counts from the end of
 * @header. Returns true if it came from this link's service, under any name.
 */
bool strix_link_accept(struct strix_link *link, const struct strix_xdomain_header *header,
		       size_t length)
{
	struct tb_xdomain *xd = link->paths.xd;
	u64 route = (u64)(header->route_hi & ~BIT(31)) << 32 | header->route_lo;
	struct strix_link_hello received = { .length = min(length, sizeof(received.hello)) };

	if (route != xd->route || !uuid_equal(&header->from, xd->remote_uuid) ||
	    !uuid_equal(&header->to, xd->local_uuid))
		return false;

	memcpy(&received.hello, header + 1, received.length);
	if (!is_addressee(link, &received.hello))
		return link->name[0] && received.hello.named;
	/* A hello that finds the queue full is dropped, which is safe since hellos are repeated. */
	scoped_guard(spinlock_bh, &link->lock)
		kfifo_put(&link->hellos, received);
	strix_link_kick(link, false);
	return true;
}

static void send_hello(struct strix_link *link, u64 now)
{
	struct tb_xdomain *xd = link->paths.xd;
	struct {
		struct strix_xdomain_header header;
		u8 hello[sizeof(struct strix_hello)];
	} message;
	struct strix_hello hello;
	u32 bounce;

	/* A control frame also holds a checksum word. */
	BUILD_BUG_ON(sizeof(message) > TB_FRAME_SIZE - sizeof(u32));

	if (!strix_handshake_compose(&link->handshake, now, &hello) || xd->is_unplugged)
		return;

	message.header = (struct strix_xdomain_header){
		.route_hi = upper_32_bits(xd->route),
		.route_lo = lower_32_bits(xd->route),
		.words = (sizeof(message) - offsetof(struct strix_xdomain_header, protocol)) / 4,
		.protocol = strix_protocol_uuid,
		.from = *xd->local_uuid,
		.to = *xd->remote_uuid,
	};
	memcpy(message.hello, &hello, sizeof(hello));
	/*
	 * No reply comes, but the router bounces a message for a cable that has
	 * just gone. tb_xdomain_response(), which does not wait, can then complete
	 * its request twice and use it after freeing it. So wait that error out.
	 */
	tb_xdomain_request(xd, &message, sizeof(message), TB_CFG_PKG_XDOMAIN_REQ, &bounce,
			   sizeof(bounce), TB_CFG_PKG_XDOMAIN_RESP, BOUNCE_MS);
}

/* Takes in the queued hellos, and returns the most significant event among them. */
static enum strix_hello_event read_hellos(struct strix_link *link, u64 now)
{
	enum strix_hello_event event = STRIX_HELLO_IGNORED;
	struct strix_link_hello received;

	guard(spinlock_bh)(&link->lock);
	while (kfifo_get(&link->hellos, &received)) {
		enum strix_hello_event one;

		one = strix_handshake_receive(&link->handshake, &received.hello, received.length,
					      now);
		event = max(event, one);
	}
	if (link->ping)
		strix_handshake_ping(&link->handshake);
	link->ping = false;
	return event;
}

static struct strix_link_sync sync_owner(struct strix_link *link, u32 lanes,
					 enum strix_hello_event event)
{
	struct strix_link_sync sync = {
		.peer = &link->handshake.peer.rdma_data,
		.lanes = lanes,
		.fresh = event == STRIX_HELLO_FRESH,
		.restarted = event == STRIX_HELLO_RESTARTED,
		.self = &link->handshake.self.rdma_data,
	};

	if (link->owner)
		link->ops->sync(link, &sync);
	return sync;
}

static void route_work(struct work_struct *work)
{
	struct strix_link *link = container_of(work, struct strix_link, route_work);
	int err = strix_paths_route(&link->paths, link->wanted_hops);

	if (err) {
		dev_warn_ratelimited(&link->service->dev, "cannot enable DMA paths: %pe\n",
				     ERR_PTR(err));
		link->route_after = jiffies + 5 * HZ;
	}
	/* Pairs with the acquire in update_paths(), which then reads the result. */
	smp_store_release(&link->routing, false);
	strix_link_kick(link, false);
}

/*
 * Sets how many lanes are ready, and moves the paths toward the peer's HopIDs,
 * or without @connect toward none. Returns true once they are there.
 */
static bool update_paths(struct strix_link *link, bool connect)
{
	struct strix_handshake *hs = &link->handshake;
	struct strix_paths *paths = &link->paths;
	u32 lanes = connect ? min_t(u32, paths->count, hs->peer.rings) : 0;
	u16 hops[STRIX_LINK_LANES] = {};

	for (u32 i = 0; i < lanes; i++)
		hops[i] = le16_to_cpu(hs->peer.hops[i]);
	/* Pairs with the release in route_work(), which leaves the lanes that are ready alone. */
	if (smp_load_acquire(&link->routing)) {
		if (memcmp(hops, link->wanted_hops, sizeof(hops)))
			hs->self.ready = 0;
		return false;
	}

	memcpy(link->wanted_hops, hops, sizeof(hops));
	hs->self.ready = 0;
	while (hs->self.ready < lanes && paths->in_hops[hs->self.ready] &&
	       paths->in_hops[hs->self.ready] == link->wanted_hops[hs->self.ready])
		hs->self.ready++;

	if (!memcmp(link->wanted_hops, paths->in_hops, sizeof(paths->in_hops)))
		return true;
	if (time_after_eq(jiffies, link->route_after)) {
		sync_owner(link, hs->self.ready, STRIX_HELLO_IGNORED);
		link->routing = true;
		queue_work(paths->xd->tb->wq, &link->route_work);
	}
	return false;
}

static void acquire_rings(struct strix_link *link)
{
	struct strix_hello *self = &link->handshake.self;
	u32 wanted = link->ops->lanes_wanted(link);

	if (link->owner)
		return;
	if (!wanted)
		strix_paths_release(&link->paths);
	else if (!link->paths.count)
		strix_paths_acquire(&link->paths, &link->ops->shape, wanted);
	self->rings = link->paths.count;
	for (u32 i = 0; i < STRIX_LINK_LANES; i++)
		self->hops[i] = cpu_to_le16(link->paths.out_hops[i]);
}

static void bind_owner(struct strix_link *link)
{
	int err = link->ops->bind(link, link->handshake.peer.host_id);

	if (!err)
		memcpy(link->owner_peer_id, link->handshake.peer.host_id, STRIX_HOST_ID_SIZE);
	else if (err != -EAGAIN)
		dev_warn_once(&link->service->dev, "cannot use this cable: %pe\n", ERR_PTR(err));
}

/* Gives up the rings, and forgets the peer. The paths must be disabled. */
static void reset_link(struct strix_link *link)
{
	if (link->owner)
		link->ops->unbind(link);
	link->owner = NULL;
	link->owner_name = NULL;
	strix_paths_release(&link->paths);
	strix_handshake_init(&link->handshake, link->host_id, get_random_u64() | 1);
	link->handshake.self.named = !!link->name[0];
	memcpy(link->handshake.self.stream_data.name, link->name, sizeof(link->name));
}

static enum strix_link_state state_of(const struct strix_link *link,
				      const struct strix_link_sync *sync)
{
	const struct strix_handshake *hs = &link->handshake;

	if (hs->peer_version && hs->peer_version != STRIX_WIRE_VERSION)
		return STRIX_LINK_VERSION_MISMATCH;
	if (strix_handshake_is_clone(hs))
		return STRIX_LINK_SAME_HOST_ID;
	if (!link->paths.count)
		return STRIX_LINK_NO_RINGS;
	if (hs->heard && !hs->peer.rings)
		return STRIX_LINK_PEER_NO_RINGS;
	if (sync->live_lanes)
		return STRIX_LINK_ACTIVE;
	return sync->dead_lanes ? STRIX_LINK_DEAD : STRIX_LINK_CONNECTING;
}

static void publish_status(struct strix_link *link, const struct strix_link_sync *sync)
{
	struct strix_link_status status = {
		.state = state_of(link, sync),
		.owner_name = link->owner_name,
		.peer_version = link->handshake.peer_version,
		.rings = link->paths.count,
		.live_lanes = sync->live_lanes,
		.dead_lanes = sync->dead_lanes,
	};

	if (link->handshake.heard)
		memcpy(status.peer_id, link->handshake.peer.host_id, STRIX_HOST_ID_SIZE);
	if (status.state != link->status.state && !link->name[0]) {
		trace_strix_link_state(dev_name(&link->service->dev),
				       strix_link_state_name(status.state));
		dev_info_ratelimited(&link->service->dev, "link is %s\n",
				     strix_link_state_name(status.state));
	}
	guard(spinlock_bh)(&link->lock);
	link->status = status;
}

/* The owner goes on retiring descriptors until it is unbound. */
static void drain_tx(struct strix_link *link)
{
	unsigned long end = jiffies + msecs_to_jiffies(DRAIN_MS);

	for (u32 i = 0; i < link->paths.count; i++)
		/* Only a hint, so it is read without the owner's lock. */
		while (data_race(strix_ring_pending(&link->paths.lanes[i]->tx)) &&
		       !link->paths.xd->is_unplugged && time_before(jiffies, end))
			msleep(CLOSE_STEP_MS);
}

static void link_work(struct work_struct *work)
{
	struct strix_link *link = container_of(work, struct strix_link, work.work);
	struct strix_handshake *hs = &link->handshake;
	u64 now = ktime_get_ns(), deadline;
	enum strix_hello_event event = read_hellos(link, now);
	struct strix_link_sync sync;
	bool same_peer;

	if (event == STRIX_HELLO_RESTARTED)
		sync_owner(link, 0, event);

	/* The rings hold the owner's buffers, so another host on this cable needs new ones. */
	same_peer = hs->heard && !memcmp(link->owner_peer_id, hs->peer.host_id, STRIX_HOST_ID_SIZE);
	if (link->owner && !same_peer && update_paths(link, false))
		reset_link(link);

	acquire_rings(link);
	if (!link->owner && link->paths.count && hs->heard && !strix_handshake_is_clone(hs)) {
		bind_owner(link);
		same_peer = link->owner;
	}

	if (link->owner && same_peer) {
		update_paths(link, true);
		sync = sync_owner(link, strix_handshake_lanes(hs, now),
				  event == STRIX_HELLO_IGNORED ? event : STRIX_HELLO_FRESH);
	} else {
		sync = sync_owner(link, 0, STRIX_HELLO_IGNORED);
	}
	publish_status(link, &sync);

	/* Our answer lets the peer stop its rings, so what is still in ours has to leave first. */
	if (event != STRIX_HELLO_IGNORED && (hs->peer.flags & STRIX_HELLO_BYE))
		drain_tx(link);

	/* Binding and draining can take a while. */
	now = ktime_get_ns();
	send_hello(link, now);
	deadline = max(strix_handshake_deadline(hs), now);

	guard(spinlock_bh)(&link->lock);
	if (link->open)
		queue_delayed_work(link->wq, &link->work, nsecs_to_jiffies(deadline - now) + 1);
}

void strix_link_init(struct strix_link *link)
{
	spin_lock_init(&link->lock);
	INIT_KFIFO(link->hellos);
	INIT_DELAYED_WORK(&link->work, link_work);
	INIT_WORK(&link->route_work, route_work);
	link->paths.xd = tb_service_parent(link->service);
	reset_link(link);
}

void strix_link_open(struct strix_link *link)
{
	guard(spinlock_bh)(&link->lock);
	if (link->open)
		return;
	link->open = true;
	link->route_after = jiffies;
	kfifo_reset(&link->hellos);
	queue_delayed_work(link->wq, &link->work, 0);
}
EXPORT_SYMBOL_GPL(strix_link_open);

/* A frame sent to rings that are gone can wedge the peer's controller, so it must hear first. */
static void say_bye(struct strix_link *link)
{
	struct strix_handshake *hs = &link->handshake;
	unsigned long end = jiffies + msecs_to_jiffies(BYE_MS);

	hs->self.flags |= STRIX_HELLO_BYE;
	while (hs->heard && !link->paths.xd->is_unplugged && time_before(jiffies, end)) {
		send_hello(link, ktime_get_ns());
		if (strix_handshake_answered(hs) || (hs->peer.flags & STRIX_HELLO_BYE))
			return;
		msleep(CLOSE_STEP_MS);
		read_hellos(link, ktime_get_ns());
	}
}

static void disable_paths(struct strix_link *link)
{
	struct tb_xdomain *xd = link->paths.xd;
	unsigned long end = jiffies + msecs_to_jiffies(ROUTE_MS);

	memset(link->wanted_hops, 0, sizeof(link->wanted_hops));
	/* The XDomain's work, which removes a service that the peer withdraws, is on that queue. */
	if (!xd->is_unplugged && current_work() != &xd->state_work.work) {
		queue_work(xd->tb->wq, &link->route_work);
		while (work_busy(&link->route_work) && !READ_ONCE(xd->is_unplugged) &&
		       time_before(jiffies, end))
			msleep(CLOSE_STEP_MS);
		cancel_work_sync(&link->route_work);
	}
	/* If anything is left, the queue is held up by us or by an unplug, which needs no lock. */
	strix_paths_route(&link->paths, link->wanted_hops);
}

/* Repeatable, and bounded whatever the peer does. The caller serializes it with opening. */
void strix_link_close(struct strix_link *link)
{
	scoped_guard(spinlock_bh, &link->lock) {
		if (!link->open)
			return;
		link->open = false;
		link->status = (struct strix_link_status){};
	}
	cancel_delayed_work_sync(&link->work);
	cancel_work_sync(&link->route_work);
	link->routing = false;

	sync_owner(link, 0, STRIX_HELLO_IGNORED);
	say_bye(link);
	drain_tx(link);
	disable_paths(link);
	reset_link(link);
}
EXPORT_SYMBOL_GPL(strix_link_close);
