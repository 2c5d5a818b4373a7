// SPDX-License-Identifier: GPL-2.0
/* Streams between two of our ends. Each leg is a named link, whose hellos carry the accord. */
#include <linux/module.h>

#include "link/post.h"
#include "stream/carrier.h"

/* Stocked before the paths are enabled, as the hardware wants. Filling them proves the lane. */
#define FIRST_SINKS	16
#define FILLER_BATCH	64U

#define STALL_NS	(5ULL * NSEC_PER_SEC)

struct native_leg {
	struct strix_leg leg;
	struct strix_link link;
	u64 trusted_at;		/* when the lane last was proven, or had no chance to be */
};

static struct native_leg *to_native(struct strix_leg *leg)
{
	return container_of(leg, struct native_leg, leg);
}

static struct native_leg *leg_of(struct strix_link *link)
{
	return container_of(link, struct native_leg, link);
}

static void kick(struct strix_stream *stream)
{
	if (stream->leg && !stream->kicked)
		strix_link_kick(&to_native(stream->leg)->link, false);
	stream->kicked = stream->leg;
}

static u32 credit(struct strix_stream *stream)
{
	return strix_accord_credit(&stream->accord);
}

static void sending(struct strix_stream *stream, const struct strix_stream_message *message,
		    void *frame)
{
	if (message)
		*(struct strix_trailer *)frame =
			strix_accord_trailer(&stream->accord, message->length, message->tag);
	stream->accord.own.sent++;
	stream->rider->sent_to = stream->accord.own.sent;
	stream->rider->undelivered = true;
}

static bool received(struct strix_stream *stream, const struct strix_frame *frame,
		     struct strix_stream_message *message)
{
	struct strix_trailer trailer;

	if (!strix_accord_take(&stream->accord, frame, message ? &trailer : NULL, stream->now))
		return false;
	if (message) {
		message->length = le32_to_cpu(trailer.length);
		message->tag = le64_to_cpu(trailer.tag);
	}
	return true;
}

static bool is_stalled(const struct strix_stream *stream)
{
	return stream->lane && strix_ring_pending(&stream->lane->tx) &&
	       stream->now - stream->tx_moved_at > STALL_NS;
}

static void tell_rider(struct strix_stream *stream)
{
	static const int errors[] = {
		[STRIX_FATE_LOST] = -EIO,
		[STRIX_FATE_RESET] = -ECONNRESET,
		[STRIX_FATE_MISMATCH] = -EPROTOTYPE,
	};
	struct strix_opening *rider = stream->rider;
	struct strix_accord *accord = &stream->accord;
	enum strix_fate fate = accord->fate;
	bool ended = fate == STRIX_FATE_ENDED || fate == STRIX_FATE_ABORTED;

	if (!rider || !strix_stance_open(&accord->own))
		return;
	if (rider->undelivered && !strix_before(accord->delivered, rider->sent_to)) {
		rider->undelivered = false;
		stream->news = true;
	}
	if (errors[fate] || is_stalled(stream))
		strix_pump_fail(stream, rider, errors[fate] ?: -ETIMEDOUT);
	else if (ended && rider->rx.done_frames)
		strix_pump_fail(stream, rider, -ECONNRESET);
	else if (fate != STRIX_FATE_OPEN && !rider->ended)
		stream->news = true;
	rider->unheard = fate != STRIX_FATE_OPEN;
	rider->ended = ended && !rider->error;
	if (rider->ended && fate == STRIX_FATE_ABORTED && !rider->cut_short) {
		rider->cut_short = true;
		stream->stats.failures++;
	}

	if (rider->error == STRIX_OPENING_ABORTED)
		strix_accord_abort(accord);
	else if (strix_opening_over(rider))
		strix_accord_close(accord, rider->error || rider->tx.posted != rider->tx.added);
}

static void update(struct strix_stream *stream)
{
	bool revoked = stream->rider && stream->rider->credit_revoked;

	strix_accord_update(&stream->accord, strix_ring_pending(&stream->lane->tx),
			    revoked ? 0 : strix_ring_pending(&stream->lane->rx), stream->now);
}

static bool tend(struct strix_stream *stream)
{
	struct strix_accord *accord = &stream->accord;
	u32 count = 0, wanted = min(strix_accord_fillers(accord), FILLER_BATCH);

	for (; count < wanted && strix_pump_has_room(stream); count++) {
		strix_pump_send_filler(stream, 1, STRIX_FRAME_BARE);
		accord->own.sent++;
	}
	update(stream);
	tell_rider(stream);
	if (strix_accord_due(accord, stream->now) || strix_ride_finished(stream) ||
	    (strix_ride_wanted(stream) && strix_accord_idle(accord)))
		kick(stream);
	return count == FILLER_BATCH;
}

static void closed(struct strix_stream *stream, bool silent)
{
	struct strix_accord *accord = &stream->accord;
	bool has_partner = strix_stance_open(&accord->own) && accord->own.partner;

	accord->owes_end |= silent && !has_partner;
	tell_rider(stream);
	kick(stream);
}

static void hasten(struct strix_stream *stream)
{
	stream->accord.urgent = true;
	kick(stream);
}

static const struct strix_dialect dialect = {
	.name = "native",
	.header_size = sizeof(struct strix_trailer),
	.credit = credit,
	.sending = sending,
	.received = received,
	.tend = tend,
	.closed = closed,
	.hasten = hasten,
	.kick = kick,
};

static void choose_leg(struct strix_leg *leg, bool chosen)
{
	struct strix_stream *stream = leg->stream;

	guard(spinlock_bh)(&stream->lock);
	if (chosen || stream->leg == leg)
		stream->leg = chosen ? leg : NULL;
}

/*
 * Rings are scarce, so none is taken until the peer has the same name. With two
 * cables both hosts must take the same one: the lower host id leads.
 */
static u32 lanes_wanted(struct strix_link *link)
{
	struct strix_leg *leg = &leg_of(link)->leg;
	struct strix_handshake *hs = &link->handshake;
	struct strix_stream *stream = leg->stream;
	int order = memcmp(hs->self.host_id, hs->peer.host_id, STRIX_HOST_ID_SIZE);
	bool present = hs->heard && order && !(hs->peer.flags & STRIX_HELLO_BYE) &&
		       ktime_get_ns() < hs->heard_at + STRIX_HELLO_SILENT_NS;
	bool peer_has_room = hs->peer.note.words[STRIX_NOTE_HAS_ROOM];
	bool room, wanted;

	guard(mutex)(&stream->mutex);
	room = (!stream->leg || stream->leg == leg) &&
	       (link->paths.count || strix_lane_available(link->paths.xd->tb->nhi));
	wanted = link->owner || (room && present && (hs->peer.rings || (order < 0 && peer_has_room)));
	choose_leg(leg, wanted);
	hs->self.note.words[STRIX_NOTE_HAS_ROOM] = cpu_to_le32(room);

	if (!present)
		leg->state = STRIX_STREAM_NO_PEER;
	else if (!room)
		leg->state = STRIX_STREAM_NO_RINGS;
	else if (!peer_has_room)
		leg->state = STRIX_STREAM_PEER_NO_RINGS;
	else if (!link->owner || leg->state < STRIX_STREAM_DEAD)
		leg->state = STRIX_STREAM_CONNECTING;
	return wanted;
}

/* Starting a ring is not undone lightly, so it waits until the peer has one too. */
static int bind_link(struct strix_link *link, const u8 *peer_id)
{
	struct strix_stream *stream = leg_of(link)->leg.stream;
	int err;

	if (!link->handshake.peer.rings)
		return -EAGAIN;

	guard(mutex)(&stream->mutex);
	scoped_guard(spinlock_bh, &stream->lock)
		strix_accord_restart(&stream->accord, 0);
	err = strix_ride_begin(stream, link->paths.lanes[0], FIRST_SINKS);
	if (!err)
		link->owner = stream;
	return err;
}

static void listen(struct strix_stream *stream, struct strix_link *link,
		   const struct strix_link_sync *sync)
{
	struct strix_handshake *hs = &link->handshake;
	struct strix_accord *accord = &stream->accord;
	u32 before;

	guard(spinlock_bh)(&stream->lock);
	before = strix_accord_credit(accord);
	/* Until the end of this sync, which looks at all that a kick could be about. */
	stream->kicked = true;
	if (sync->restarted)
		strix_accord_restart(accord, strix_ring_pending(&stream->lane->tx));
	else if (hs->heard && hs->peer.echo == hs->self.nonce)
		strix_accord_hear(accord, &hs->peer.note);
	strix_accord_allow(accord, sync->lanes);
	stream->news |= strix_accord_credit(accord) != before;
}

static void change_riders(struct strix_stream *stream)
{
	struct strix_opening *rider;
	bool finished, wanted;

	scoped_guard(spinlock_bh, &stream->lock)
		finished = strix_ride_finished(stream);
	if (finished)
		strix_ride_alight(stream);

	scoped_guard(spinlock_bh, &stream->lock)
		wanted = strix_ride_wanted(stream) && strix_accord_idle(&stream->accord);
	rider = wanted ? strix_ride_board(stream) : NULL;
	if (!rider)
		return;
	scoped_guard(spinlock_bh, &stream->lock) {
		stream->rider = rider;
		strix_accord_open(&stream->accord, rider->slot_frames * STRIX_FRAME_SIZE);
		stream->news = true;
	}
	strix_pump_run(stream);
}

static enum strix_stream_state state_of(struct native_leg *own, const struct strix_accord *accord)
{
	struct strix_stream *stream = own->leg.stream;

	if (accord->proven || !accord->usable)
		own->trusted_at = stream->now;
	if (is_stalled(stream) || stream->now - own->trusted_at > STALL_NS)
		return STRIX_STREAM_DEAD;
	return accord->proven && accord->usable ? STRIX_STREAM_READY : STRIX_STREAM_CONNECTING;
}

static void sync_link(struct strix_link *link, struct strix_link_sync *sync)
{
	struct strix_stream *stream = link->owner;
	struct strix_accord *accord = &stream->accord;
	struct native_leg *own = leg_of(link);
	enum strix_stream_state state;

	guard(mutex)(&stream->mutex);
	listen(stream, link, sync);
	strix_pump_run(stream);
	change_riders(stream);

	guard(spinlock_bh)(&stream->lock);
	if (strix_accord_due(accord, stream->now))
		strix_accord_state(accord, &link->handshake.self.note, stream->now);
	stream->kicked = false;
	if (strix_ride_finished(stream) || (strix_ride_wanted(stream) && strix_accord_idle(accord)))
		kick(stream);
	state = state_of(own, accord);
	if (own->leg.state >= STRIX_STREAM_DEAD)
		own->leg.state = state;
}

/* The last sync allowed no lane, and so has told a rider that had a partner. */
static void unbind_link(struct strix_link *link)
{
	struct strix_stream *stream = link->owner;

	guard(mutex)(&stream->mutex);
	strix_ride_end(stream);
	guard(spinlock_bh)(&stream->lock);
	strix_accord_close(&stream->accord, true);
}

static const struct strix_link_ops link_ops = {
	.shape = { .tx_size = STRIX_STREAM_TX_RING, .rx_size = STRIX_STREAM_RX_RING },
	.lanes_wanted = lanes_wanted,
	.bind = bind_link,
	.sync = sync_link,
	.unbind = unbind_link,
};

static void add_leg(struct strix_leg *leg)
{
	struct strix_link *link = &to_native(leg)->link;

	link->service = leg->cable;
	link->ops = &link_ops;
	memcpy(link->name, leg->stream->name, sizeof(link->name));
	strix_post_add(link);
}

static void open_leg(struct strix_leg *leg)
{
	strix_link_open(&to_native(leg)->link);
}

static void close_leg(struct strix_leg *leg)
{
	strix_link_close(&to_native(leg)->link);
	guard(mutex)(&leg->stream->mutex);
	choose_leg(leg, false);
	leg->state = STRIX_STREAM_NO_PEER;
}

static void remove_leg(struct strix_leg *leg)
{
	strix_post_remove(&to_native(leg)->link);
}

static const struct tb_service_id service_ids[] = {
	STRIX_SERVICE_ID("strixstm"),
	{}
};

struct strix_carrier strix_native_carrier = {
	.service = {
		.driver = {
			.driver = { .owner = THIS_MODULE, .name = KBUILD_MODNAME },
			.id_table = service_ids,
		},
		.uuid = UUID_INIT(0x4c9a71de, 0x63b2, 0x4d08,
				  0x8e, 0x57, 0xa1, 0x3f, 0x06, 0xcb, 0x92, 0x74),
		.revision = 1,
	},
	.dialect = &dialect,
	.leg_size = sizeof(struct native_leg),
	.longest_name = STRIX_NAME_SIZE - 1,
	.add = add_leg,
	.open = open_leg,
	.close = close_leg,
	.remove = remove_leg,
};
