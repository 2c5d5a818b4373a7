// SPDX-License-Identifier: GPL-2.0
/*
 * Streams between two hosts that both run this module. Each binding is a named
 * link, whose hellos carry the connection's state.
 */
#include <linux/module.h>

#include "stream/protocol.h"

/* Posted before the paths are enabled, as the hardware wants. Filling them proves the lane. */
#define FIRST_SINKS	16
#define FILLER_BATCH	64U

#define STALL_NS	(5ULL * NSEC_PER_SEC)

struct native_binding {
	struct strix_binding binding;
	struct strix_link *link;
	u64 trusted_at;		/* when the lane last was proven, or had no chance to be */
};

static struct native_binding *to_native(struct strix_binding *binding)
{
	return container_of(binding, struct native_binding, binding);
}

static void native_kick(struct strix_stream *stream)
{
	if (stream->binding && !stream->kicked)
		strix_link_kick(to_native(stream->binding)->link, false);
	stream->kicked = stream->binding;
}

static u32 native_credit(struct strix_stream *stream)
{
	return strix_conn_credit(&stream->conn);
}

static void native_sending(struct strix_stream *stream,
			   const struct strix_stream_message *message, void *frame)
{
	if (message)
		*(struct strix_trailer *)frame =
			strix_conn_trailer(&stream->conn, message->length, message->tag);
	stream->conn.own.sent++;
	stream->attached->sent_to = stream->conn.own.sent;
	stream->attached->undelivered = true;
}

static bool native_received(struct strix_stream *stream,
			    const struct strix_frame *frame, struct strix_stream_message *message)
{
	struct strix_trailer trailer;

	if (!strix_conn_take(&stream->conn, frame, message ? &trailer : NULL, stream->now))
		return false;
	if (message) {
		message->length = le32_to_cpu(trailer.length);
		message->tag = le64_to_cpu(trailer.tag);
	}
	return true;
}

static bool is_stalled(const struct strix_stream *stream)
{
	return stream->lane && strix_ring_pending(stream->lane->tx) &&
	       stream->now - stream->tx_moved_at > STALL_NS;
}

static void update_attached(struct strix_stream *stream)
{
	static const int errors[] = {
		[STRIX_STATUS_LOST] = -EIO,
		[STRIX_STATUS_RESET] = -ECONNRESET,
		[STRIX_STATUS_MISMATCH] = -EPROTOTYPE,
	};
	struct strix_ctx *attached = stream->attached;
	struct strix_conn *conn = &stream->conn;
	enum strix_conn_status status = conn->status;
	bool ended = status == STRIX_STATUS_ENDED || status == STRIX_STATUS_ABORTED;

	if (!attached || !strix_conn_is_open(&conn->own))
		return;
	if (attached->undelivered && !strix_before(conn->delivered, attached->sent_to)) {
		attached->undelivered = false;
		stream->wake_due = true;
	}
	if (errors[status] || is_stalled(stream))
		strix_stream_fail(stream, attached, errors[status] ?: -ETIMEDOUT);
	else if (ended && attached->rx.done_frames)
		strix_stream_fail(stream, attached, -ECONNRESET);
	else if (status != STRIX_STATUS_OPEN && !attached->ended)
		stream->wake_due = true;
	attached->peer_closed = status != STRIX_STATUS_OPEN;
	attached->ended = ended && !attached->error;
	if (attached->ended && status == STRIX_STATUS_ABORTED && !attached->cut_short) {
		attached->cut_short = true;
		stream->stats.failures++;
	}

	if (attached->error == STRIX_CTX_ABORTED)
		strix_conn_abort(conn);
	else if (strix_ctx_over(attached))
		strix_conn_close(conn,
				 attached->error || attached->tx.posted != attached->tx.added);
}

static void update(struct strix_stream *stream)
{
	bool revoked = stream->attached && stream->attached->credit_revoked;

	strix_conn_update(&stream->conn, strix_ring_pending(stream->lane->tx),
			  revoked ? 0 : strix_ring_pending(stream->lane->rx), stream->now);
}

static bool native_poll(struct strix_stream *stream)
{
	struct strix_conn *conn = &stream->conn;
	u32 count = 0, wanted = min(strix_conn_fillers(conn), FILLER_BATCH);

	for (; count < wanted && strix_stream_has_room(stream); count++) {
		strix_stream_send_filler(stream, 1, STRIX_FRAME_DATA);
		conn->own.sent++;
	}
	update(stream);
	update_attached(stream);
	if (strix_conn_due(conn, stream->now) || strix_stream_can_detach(stream) ||
	    (strix_stream_wants_attach(stream) && strix_conn_idle(conn)))
		native_kick(stream);
	return count == FILLER_BATCH;
}

static void native_closed(struct strix_stream *stream, bool silent)
{
	struct strix_conn *conn = &stream->conn;
	bool has_peer_ctx = strix_conn_is_open(&conn->own) && conn->own.peer_ctx;

	conn->owes_end |= silent && !has_peer_ctx;
	update_attached(stream);
	native_kick(stream);
}

static void native_request_ack(struct strix_stream *stream)
{
	stream->conn.urgent = true;
	native_kick(stream);
}

static const struct strix_protocol_ops ops = {
	.name = "native",
	.header_size = sizeof(struct strix_trailer),
	.credit = native_credit,
	.sending = native_sending,
	.received = native_received,
	.poll = native_poll,
	.closed = native_closed,
	.request_ack = native_request_ack,
	.kick = native_kick,
};

static void choose_binding(struct strix_binding *binding, bool chosen)
{
	struct strix_stream *stream = binding->stream;

	guard(spinlock_bh)(&stream->lock);
	if (chosen || stream->binding == binding)
		stream->binding = chosen ? binding : NULL;
}

/*
 * Rings are scarce, so none is taken until the peer has the same name. With two
 * cables both hosts must take the same one: the lower host id leads.
 */
static u32 lanes_wanted(struct strix_link_view *link)
{
	const struct strix_stream_data *theirs = link->peer_data;
	struct strix_stream_data *ours = link->own_data;
	struct strix_binding *binding = link->owner;
	struct strix_stream *stream = binding->stream;
	bool leads = memcmp(link->host_id, link->peer_id, STRIX_HOST_ID_SIZE) < 0;
	bool peer_has_room = theirs->words[STRIX_CONN_HAS_ROOM];
	bool bound, room, wanted;

	guard(mutex)(&stream->mutex);
	bound = stream->lane == link->lanes;
	room = (!stream->binding || stream->binding == binding) &&
	       (link->rings || strix_lane_available(tb_service_parent(link->cable)));
	wanted = bound || (room && link->present && (link->peer_rings || (leads && peer_has_room)));
	choose_binding(binding, wanted);
	ours->words[STRIX_CONN_HAS_ROOM] = cpu_to_le32(room);

	if (!link->present)
		binding->state = STRIX_STREAM_NO_PEER;
	else if (!room)
		binding->state = STRIX_STREAM_NO_RINGS;
	else if (!peer_has_room)
		binding->state = STRIX_STREAM_PEER_NO_RINGS;
	else if (!bound || binding->state < STRIX_STREAM_DEAD)
		binding->state = STRIX_STREAM_CONNECTING;
	return wanted;
}

static struct strix_stream *stream_of(const struct strix_link_view *link)
{
	return ((struct strix_binding *)link->owner)->stream;
}

/* Starting a ring is not undone lightly, so it waits until the peer has one too. */
static int bind_link(struct strix_link_view *link)
{
	struct strix_stream *stream = stream_of(link);

	if (!link->peer_rings)
		return -EAGAIN;

	guard(mutex)(&stream->mutex);
	scoped_guard(spinlock_bh, &stream->lock)
		strix_conn_restart(&stream->conn, 0);
	return strix_stream_start_lane(stream, link->lanes, FIRST_SINKS);
}

static void receive_hello(struct strix_stream *stream, const struct strix_link_view *link)
{
	struct strix_conn *conn = &stream->conn;
	u32 before;

	guard(spinlock_bh)(&stream->lock);
	before = strix_conn_credit(conn);
	/* Until the end of this sync, which looks at all that a kick could be about. */
	stream->kicked = true;
	if (link->restarted)
		strix_conn_restart(conn, strix_ring_pending(stream->lane->tx));
	else if (link->confirmed)
		strix_conn_receive(conn, link->peer_data);
	strix_conn_allow(conn, link->usable);
	stream->wake_due |= strix_conn_credit(conn) != before;
}

static void update_attachment(struct strix_stream *stream)
{
	struct strix_ctx *attached;
	bool finished, wanted;

	scoped_guard(spinlock_bh, &stream->lock)
		finished = strix_stream_can_detach(stream);
	if (finished)
		strix_stream_detach(stream);

	scoped_guard(spinlock_bh, &stream->lock)
		wanted = strix_stream_wants_attach(stream) && strix_conn_idle(&stream->conn);
	attached = wanted ? strix_stream_map_ctx(stream) : NULL;
	if (!attached)
		return;
	scoped_guard(spinlock_bh, &stream->lock) {
		stream->attached = attached;
		strix_conn_open(&stream->conn, attached->slot_frames * STRIX_FRAME_SIZE);
		stream->wake_due = true;
	}
	strix_poll_run(stream->poll);
}

static enum strix_stream_state state_of(struct native_binding *own, const struct strix_conn *conn)
{
	struct strix_stream *stream = own->binding.stream;

	if (conn->proven || !conn->usable)
		own->trusted_at = stream->now;
	if (is_stalled(stream) || stream->now - own->trusted_at > STALL_NS)
		return STRIX_STREAM_DEAD;
	return conn->proven && conn->usable ? STRIX_STREAM_READY : STRIX_STREAM_CONNECTING;
}

static void sync_link(struct strix_link_view *link)
{
	struct strix_stream *stream = stream_of(link);
	struct strix_conn *conn = &stream->conn;
	struct native_binding *own = to_native(link->owner);
	enum strix_stream_state state;

	guard(mutex)(&stream->mutex);
	receive_hello(stream, link);
	strix_poll_run(stream->poll);
	update_attachment(stream);

	guard(spinlock_bh)(&stream->lock);
	if (strix_conn_due(conn, stream->now))
		strix_conn_advertise(conn, link->own_data, stream->now);
	stream->kicked = false;
	if (strix_stream_can_detach(stream) ||
	    (strix_stream_wants_attach(stream) && strix_conn_idle(conn)))
		native_kick(stream);
	state = state_of(own, conn);
	if (own->binding.state >= STRIX_STREAM_DEAD)
		own->binding.state = state;
}

/* The last sync allowed no lane, which has already failed a context that was paired. */
static void unbind_link(struct strix_link_view *link)
{
	struct strix_stream *stream = stream_of(link);

	guard(mutex)(&stream->mutex);
	strix_stream_stop_lane(stream);
	guard(spinlock_bh)(&stream->lock);
	strix_conn_close(&stream->conn, true);
}

static const struct strix_link_ops link_ops = {
	.lane = { .tx_size = STRIX_STREAM_TX_RING, .rx_size = STRIX_STREAM_RX_RING },
	.lanes_wanted = lanes_wanted,
	.bind = bind_link,
	.sync = sync_link,
	.unbind = unbind_link,
};

static bool add_binding(struct strix_binding *binding)
{
	to_native(binding)->link =
		strix_link_create(binding->cable, &link_ops, binding->stream->name, binding);
	return to_native(binding)->link;
}

static void open_binding(struct strix_binding *binding)
{
	strix_link_open(to_native(binding)->link);
}

static void close_binding(struct strix_binding *binding)
{
	strix_link_close(to_native(binding)->link);
	guard(mutex)(&binding->stream->mutex);
	choose_binding(binding, false);
	binding->state = STRIX_STREAM_NO_PEER;
}

static void remove_binding(struct strix_binding *binding)
{
	strix_link_destroy(to_native(binding)->link);
}

static const struct tb_service_id service_ids[] = {
	STRIX_SERVICE_ID("strixstm"),
	{}
};

struct strix_protocol strix_native_protocol = {
	.service = {
		.driver = {
			.driver = { .owner = THIS_MODULE, .name = KBUILD_MODNAME },
			.id_table = service_ids,
		},
		.uuid = UUID_INIT(0x4c9a71de, 0x63b2, 0x4d08,
				  0x8e, 0x57, 0xa1, 0x3f, 0x06, 0xcb, 0x92, 0x74),
		.revision = 1,
	},
	.ops = &ops,
	.binding_size = sizeof(struct native_binding),
	.longest_name = STRIX_NAME_SIZE - 1,
	.add = add_binding,
	.open = open_binding,
	.close = close_binding,
	.remove = remove_binding,
};
