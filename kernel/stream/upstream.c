// SPDX-License-Identifier: GPL-2.0
/*
 * Streams to a host that runs Linux's own thunderbolt_stream. That protocol has
 * no handshake and no header: the hosts advertise HopIDs, each takes its rings
 * for as long as its node is open, and the controllers do the flow control.
 */
#include <linux/delay.h>
#include <linux/module.h>

#include "compat.h"
#include "link/announce.h"
#include "stream/carrier.h"

/* Clear of thunderbolt-net's, of our links', and of those that upstream picks by itself. */
#define FIRST_HOP	16
#define LEAST_HOP	8

/* Upstream's two EOF tags are the ones that link/ knows by other names. */
#define FRAME_DATA	STRIX_FRAME_HEADER
#define FRAME_CLOSE	STRIX_FRAME_BARE
#define CLOSE_BYTES	256

#define DRAIN_MS	500
#define LOOK_MS		250

struct hops {
	int in;
	int out;
};

struct upstream_leg {
	struct strix_leg leg;
	struct delayed_work work;
	/* Under the stream's mutex */
	struct hops hops;		/* held and advertised, unless 0 */
	struct strix_traffic traffic;
	bool open;			/* changed under its lock too */
};

static struct upstream_leg *to_upstream(struct strix_leg *leg)
{
	return container_of(leg, struct upstream_leg, leg);
}

static void kick(struct strix_stream *stream)
{
	struct strix_leg *leg;

	list_for_each_entry(leg, &stream->legs, node)
		if (to_upstream(leg)->open)
			mod_delayed_work(system_long_wq, &to_upstream(leg)->work, 0);
}

static u32 credit(struct strix_stream *stream)
{
	return stream->leg && !stream->rider->unheard ? U32_MAX : 0;
}

static void sending(struct strix_stream *stream, const struct strix_stream_message *message,
		    void *frame)
{
	stream->rider->undelivered = true;
}

static bool received(struct strix_stream *stream, const struct strix_frame *frame,
		     struct strix_stream_message *message)
{
	if (!message)
		return false;
	if (frame->kind == FRAME_DATA) {
		message->length = frame->length;
		return true;
	}
	if (frame->kind == FRAME_CLOSE) {
		stream->rider->ended = true;
		stream->rider->unheard = true;
		stream->news = true;
	} else {
		strix_pump_fail(stream, stream->rider, -EIO);
	}
	return false;
}

/* A frame leaves only against the receiver's credit, which is all the confirmation there is. */
static bool tend(struct strix_stream *stream)
{
	if (stream->leg && stream->rider && !stream->rider->tx.in_ring)
		stream->rider->undelivered = false;
	return false;
}

static void closed(struct strix_stream *stream, bool silent)
{
	kick(stream);
}

static const struct strix_dialect dialect = {
	.name = "upstream",
	.credit = credit,
	.sending = sending,
	.received = received,
	.tend = tend,
	.closed = closed,
	.hasten = kick,
	.kick = kick,
};

static int hop_in(struct tb_property_dir *dir, const char *key)
{
	struct tb_property *hop = tb_property_find(dir, key, TB_PROPERTY_TYPE_VALUE);

	return hop && hop->value.immediate >= LEAST_HOP && hop->value.immediate <= S16_MAX ?
	       hop->value.immediate : 0;
}

/* The HopIDs that match what the peer advertises for this name, or zeros. */
static struct hops wanted_by_peer(struct strix_leg *leg)
{
	struct tb_property_dir *all;
	struct tb_property *named;
	struct hops hops = {};

	guard(mutex)(strix_service_lock(leg->cable));
	all = strix_service_remote(leg->cable);
	named = all ? tb_property_find(all, leg->stream->name, TB_PROPERTY_TYPE_DIRECTORY) : NULL;
	if (named) {
		hops.in = hop_in(named->value.dir, "outhopid");
		hops.out = hop_in(named->value.dir, "inhopid");
	}
	return hops.in && hops.out ? hops : (struct hops){};
}

static void add_directory(struct tb_property_dir *all, const char *name, struct hops hops)
{
	struct tb_property_dir *dir;
	uuid_t uuid;

	uuid_gen(&uuid);
	dir = tb_property_create_dir(&uuid);
	if (!dir)
		return;
	if (tb_property_add_immediate(dir, "inhopid", hops.in) ||
	    tb_property_add_immediate(dir, "outhopid", hops.out) || tb_property_add_dir(all, name, dir))
		tb_property_free_dir(dir);
}

static void advertise(struct upstream_leg *own)
{
	struct tb_service *cable = own->leg.cable;
	struct tb_property_dir **all = strix_service_local(cable);
	const char *name = own->leg.stream->name;

	scoped_guard(mutex, strix_service_lock(cable)) {
		struct tb_property *old;

		*all = *all ?: tb_property_create_dir(&strix_upstream_carrier.service.uuid);
		if (!*all)
			return;
		old = tb_property_find(*all, name, TB_PROPERTY_TYPE_DIRECTORY);
		if (old) {
			tb_property_free_dir(old->value.dir);
			tb_property_remove(old);
		}
		if (own->hops.in)
			add_directory(*all, name, own->hops);
		if (list_empty(&(*all)->properties)) {
			tb_property_free_dir(*all);
			*all = NULL;
		}
	}
	tb_service_properties_changed(cable);
	strix_announce();
}

static void release_hops(struct upstream_leg *own)
{
	struct tb_xdomain *xd = tb_service_parent(own->leg.cable);

	if (own->hops.in > 0)
		tb_xdomain_release_in_hopid(xd, own->hops.in);
	if (own->hops.out > 0)
		tb_xdomain_release_out_hopid(xd, own->hops.out);
	own->hops = (struct hops){};
}

static bool same(struct hops a, struct hops b)
{
	return a.in == b.in && a.out == b.out;
}

/* Whichever host names the stream first picks the HopIDs. Returns true once both have them. */
static bool agree(struct upstream_leg *own, struct hops wanted)
{
	struct tb_xdomain *xd = tb_service_parent(own->leg.cable);
	struct hops before = own->hops;

	if (!before.in || (wanted.in && !same(wanted, before))) {
		release_hops(own);
		own->hops.in = tb_xdomain_alloc_in_hopid(xd, wanted.in ?: FIRST_HOP);
		own->hops.out = tb_xdomain_alloc_out_hopid(xd, wanted.out ?: FIRST_HOP);
		/* The numbers asked for are only lower bounds. */
		if (own->hops.in < 0 || own->hops.out < 0 || (wanted.in && !same(wanted, own->hops)))
			release_hops(own);
		if (!same(before, own->hops))
			advertise(own);
	}
	return wanted.in && own->hops.in;
}

static void set_leg(struct strix_stream *stream, struct strix_leg *leg)
{
	guard(spinlock_bh)(&stream->lock);
	stream->leg = leg;
	stream->news = true;
}

static int start_rings(struct upstream_leg *own, struct strix_lane *lane)
{
	struct tb_xdomain *xd = tb_service_parent(own->leg.cable);
	struct strix_stream *stream = own->leg.stream;
	struct strix_opening *rider;
	int err = strix_ride_begin(stream, lane, 0);

	if (err)
		return err;
	rider = strix_ride_board(stream);
	scoped_guard(spinlock_bh, &stream->lock)
		stream->rider = rider;
	strix_pump_run(stream);
	err = !rider ? -ENOMEM : tb_xdomain_enable_paths(xd, own->hops.out, lane->tx.ring->hop,
							 own->hops.in, lane->rx.ring->hop);
	if (err)
		strix_ride_end(stream);
	return err;
}

static void start(struct upstream_leg *own)
{
	static const struct strix_lane_shape shape = {
		.tx_size = STRIX_STREAM_TX_RING,
		.rx_size = STRIX_STREAM_RX_RING,
		.flow_control = true,
	};
	struct tb_xdomain *xd = tb_service_parent(own->leg.cable);
	struct strix_lane *lane = strix_lane_create(xd->tb->nhi, &shape, &own->traffic);
	struct strix_stream *stream = own->leg.stream;
	int err;

	if (!lane)
		return;
	err = start_rings(own, lane);
	if (err) {
		strix_lane_destroy(lane);
		scoped_guard(spinlock_bh, &stream->lock)
			strix_pump_fail(stream, stream->opening, err);
		return;
	}
	set_leg(stream, &own->leg);
	strix_pump_run(stream);
}

/*
 * After a failure, or if the writer was killed, the peer is left waiting. The
 * protocol has no frame for an error, and a close would pass for a whole transfer.
 */
static void say_close(struct strix_stream *stream, struct tb_xdomain *xd)
{
	unsigned long end = jiffies + msecs_to_jiffies(DRAIN_MS);
	bool pending;

	scoped_guard(spinlock_bh, &stream->lock) {
		struct strix_opening *rider = stream->rider;

		if (!rider->closed || rider->ended ||
		    (rider->error && rider->error != STRIX_OPENING_ABORTED))
			return;
		/* The rider's frames fill at most half of the ring. */
		if (!rider->error)
			strix_pump_send_filler(stream, CLOSE_BYTES, FRAME_CLOSE);
	}
	do {
		usleep_range(200, 1000);
		strix_pump_run(stream);
		scoped_guard(spinlock_bh, &stream->lock)
			pending = strix_ring_pending(&stream->lane->tx);
	} while (pending && !READ_ONCE(xd->is_unplugged) && time_before(jiffies, end));
}

/*
 * A rider that has reached nobody yet can wait for another lane. With @astray
 * the peer has other HopIDs, so no frame in the ring will ever leave.
 */
static void stop(struct upstream_leg *own, bool astray)
{
	struct tb_xdomain *xd = tb_service_parent(own->leg.cable);
	struct strix_stream *stream = own->leg.stream;
	struct strix_opening *rider = stream->rider;
	struct strix_lane *lane = stream->lane;
	u32 sent;

	set_leg(stream, NULL);
	say_close(stream, xd);
	/* Without a path, frames are thrown away and count as done. */
	scoped_guard(spinlock_bh, &stream->lock)
		sent = astray ? rider->tx.done : rider->tx.posted;
	tb_xdomain_disable_paths(xd, own->hops.out, lane->tx.ring->hop, own->hops.in,
				 lane->rx.ring->hop);
	strix_pump_run(stream);

	kref_get(&rider->kref);
	strix_ride_end(stream);
	strix_lane_destroy(lane);
	scoped_guard(spinlock_bh, &stream->lock) {
		if (!sent && !rider->rx.done) {
			rider->tx.posted = 0;
			rider->tx.done = 0;
		} else if (!rider->ended) {
			strix_pump_fail(stream, rider, -ECONNRESET);
		}
	}
	strix_opening_put(rider);
}

/* Nothing tells a driver that the peer's properties have changed, so this also runs on a timer. */
static void leg_work(struct work_struct *work)
{
	struct upstream_leg *own = container_of(work, struct upstream_leg, work.work);
	struct tb_xdomain *xd = tb_service_parent(own->leg.cable);
	struct strix_leg *leg = &own->leg;
	struct strix_stream *stream = leg->stream;
	struct hops wanted;
	bool astray;

	guard(mutex)(&stream->mutex);
	if (!own->open || xd->is_unplugged)
		return;
	wanted = wanted_by_peer(leg);
	astray = wanted.in && !same(wanted, own->hops);
	if (stream->leg == leg && (stream->rider->closed || astray))
		stop(own, astray);

	if (stream->leg == leg)
		leg->state = STRIX_STREAM_READY;
	else if (!agree(own, wanted))
		leg->state = wanted.in ? STRIX_STREAM_CONNECTING : STRIX_STREAM_NO_PEER;
	else if (!strix_lane_available(xd->tb->nhi))
		leg->state = STRIX_STREAM_NO_RINGS;
	else
		leg->state = STRIX_STREAM_READY;

	if (leg->state == STRIX_STREAM_READY && !stream->leg && strix_ride_wanted(stream))
		start(own);
	queue_delayed_work(system_long_wq, &own->work, msecs_to_jiffies(LOOK_MS));
}

static void add_leg(struct strix_leg *leg)
{
	INIT_DELAYED_WORK(&to_upstream(leg)->work, leg_work);
}

static void open_leg(struct strix_leg *leg)
{
	guard(mutex)(&leg->stream->mutex);
	guard(spinlock_bh)(&leg->stream->lock);
	to_upstream(leg)->open = true;
	kick(leg->stream);
}

static void close_leg(struct strix_leg *leg)
{
	struct upstream_leg *own = to_upstream(leg);

	scoped_guard(mutex, &leg->stream->mutex) {
		scoped_guard(spinlock_bh, &leg->stream->lock)
			own->open = false;
		if (leg->stream->leg == leg)
			stop(own, false);
		leg->state = STRIX_STREAM_NO_PEER;
	}
	cancel_delayed_work_sync(&own->work);
}

static void remove_leg(struct strix_leg *leg)
{
	release_hops(to_upstream(leg));
	advertise(to_upstream(leg));
}

static const struct tb_service_id service_ids[] = {
	STRIX_SERVICE_ID("stream"),
	{}
};

struct strix_carrier strix_upstream_carrier = {
	.service = {
		.driver = {
			.driver = { .owner = THIS_MODULE, .name = KBUILD_MODNAME "_upstream" },
			.id_table = service_ids,
		},
		.uuid = UUID_INIT(0x3a1cb984, 0xc4d9, 0x4469,
				  0xa2, 0x77, 0xce, 0x2f, 0xdf, 0xd1, 0x1f, 0x0d),
	},
	.dialect = &dialect,
	.leg_size = sizeof(struct upstream_leg),
	.longest_name = TB_PROPERTY_KEY_SIZE,
	.add = add_leg,
	.open = open_leg,
	.close = close_leg,
	.remove = remove_leg,
};
