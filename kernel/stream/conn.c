// SPDX-License-Identifier: GPL-2.0
/*
 * Descriptors cannot be withdrawn without restarting a ring. So a host whose
 * peer has no open context spends the peer's remaining credit on filler frames,
 * and the peer's next context starts on an empty ring.
 */
#include "stream/conn.h"

/* A byte stream's reader frees a few buffers at a time, and each statement costs a hello. */
#define LEAST_BYTE_CREDIT	256U

void strix_conn_init(struct strix_conn *c, u32 seed)
{
	memset(c, 0, sizeof(*c));
	c->last_ctx = seed;
}

static void set_status(struct strix_conn *c, enum strix_conn_status status)
{
	if (strix_conn_is_open(&c->own) && c->status <= STRIX_STATUS_CLOSING)
		c->status = status;
}

static void check_end(struct strix_conn *c)
{
	if (c->status != STRIX_STATUS_CLOSING || strix_before(c->own.taken, c->final))
		return;
	if (c->own.taken != c->final)
		set_status(c, STRIX_STATUS_LOST);
	else
		set_status(c, c->aborted ? STRIX_STATUS_ABORTED : STRIX_STATUS_ENDED);
}

/* Nothing is sent before the pairing is mutual, so until then a context can just go on waiting. */
static void lose_peer_ctx(struct strix_conn *c)
{
	if (c->mutual || c->own.taken != c->final)
		set_status(c, STRIX_STATUS_RESET);
	else if (strix_conn_is_open(&c->own))
		c->own.peer_ctx = 0;
}

static void forget_ctx(struct strix_conn *c)
{
	c->own.ctx = 0;
	c->own.peer_ctx = 0;
	c->own.slot_size = 0;
	c->own.flags = 0;
	c->mutual = false;
}

/* The peer has new rings, or we have, and both count from zero. */
void strix_conn_restart(struct strix_conn *c, u32 tx_pending)
{
	strix_conn_allow(c, false);
	if (!strix_conn_is_open(&c->own))
		forget_ctx(c);
	memset(&c->peer, 0, sizeof(c->peer));
	c->heard = false;
	c->proven = false;
	c->urgent = true;
	c->seen = 0;
	c->final = 0;
	c->own.taken = 0;
	c->own.sent = tx_pending;
}

void strix_conn_allow(struct strix_conn *c, bool usable)
{
	if (!usable)
		lose_peer_ctx(c);
	c->usable = usable;
}

static void follow_peer_ctx(struct strix_conn *c)
{
	const struct strix_conn_state *peer = &c->peer;
	bool named = peer->peer_ctx == c->own.ctx;

	if (peer->ctx != c->own.peer_ctx ||
	    (!named && (c->mutual || peer->peer_ctx || !strix_conn_is_open(peer)))) {
		/* One that has closed, and knows that we know, is free to go on to another. */
		if (!(c->own.flags & STRIX_CONN_CLOSE_ACKED))
			lose_peer_ctx(c);
		return;
	}
	if (!named)
		return;
	if (!c->mutual)
		c->delivered = c->own.sent;
	c->mutual = true;
	if (strix_before(c->delivered, peer->taken))
		c->delivered = peer->taken;
	if (peer->slot_size != c->own.slot_size)
		set_status(c, STRIX_STATUS_MISMATCH);
	if (strix_conn_is_open(peer) || (c->own.flags & STRIX_CONN_CLOSE_ACKED))
		return;
	c->own.flags |= STRIX_CONN_CLOSE_ACKED;
	c->final = peer->sent;
	c->aborted = peer->flags & STRIX_CONN_ABORTED;
	set_status(c, peer->flags & STRIX_CONN_FAILED ? STRIX_STATUS_RESET : STRIX_STATUS_CLOSING);
	check_end(c);
}

static u32 next_ctx(struct strix_conn *c)
{
	c->last_ctx += 1 + (c->last_ctx + 1 == 0);
	return c->last_ctx;
}

static void update_pairing(struct strix_conn *c)
{
	const struct strix_conn_state *peer = &c->peer;
	bool free = strix_conn_is_open(peer) && !peer->peer_ctx;

	if (strix_conn_is_open(&c->own)) {
		if (c->own.peer_ctx)
			follow_peer_ctx(c);
		if (!c->own.peer_ctx && c->status == STRIX_STATUS_OPEN &&
		    (free || (peer->ctx && peer->peer_ctx == c->own.ctx))) {
			c->own.peer_ctx = peer->ctx;
			follow_peer_ctx(c);
		}
		return;
	}
	/* A close is advertised until the peer has acknowledged it, or has closed or gone too. */
	if (peer->ctx != c->own.peer_ctx || !strix_conn_is_open(peer) ||
	    (peer->peer_ctx == c->own.ctx ? peer->flags & STRIX_CONN_CLOSE_ACKED : peer->peer_ctx))
		forget_ctx(c);
	if (!c->own.ctx && c->owes_end && free) {
		c->owes_end = false;
		c->own.ctx = next_ctx(c);
		c->own.peer_ctx = peer->ctx;
		c->own.flags = STRIX_CONN_CLOSED;
	}
}

/* @stream_data must come from a hello that answers this handshake. */
void strix_conn_receive(struct strix_conn *c, const struct strix_stream_data *stream_data)
{
	u32 words[STRIX_CONN_STATE_WORDS];

	for (u32 i = 0; i < STRIX_CONN_STATE_WORDS; i++)
		words[i] = le32_to_cpu(stream_data->words[i]);
	memcpy(&c->peer, words, sizeof(c->peer));
	c->heard = true;
	/* No ring holds that many, so the counts have parted. Filling the ring joins them again. */
	if (strix_before(c->own.sent + STRIX_STREAM_RX_RING, c->peer.limit)) {
		c->own.sent = c->peer.limit - STRIX_STREAM_RX_RING;
		if (c->mutual)
			set_status(c, STRIX_STATUS_LOST);
	}
	update_pairing(c);
}

/* Call it once received frames have been taken, and again once the RX ring is refilled. */
void strix_conn_update(struct strix_conn *c, u32 tx_pending, u32 rx_pending, u64 now)
{
	if (!c->usable || !c->heard || !strix_before(c->seen, c->peer.left)) {
		c->on_time_at = now;
	} else if (now - c->on_time_at >= STRIX_CONN_LOST_NS) {
		/* Their buffers are still in the ring, and so become credit again. */
		c->seen = c->peer.left;
		set_status(c, STRIX_STATUS_LOST);
	}
	/* A peer that has closed no longer reports that its ring has stalled. */
	if (c->status != STRIX_STATUS_CLOSING)
		c->moved_at = now;
	else if (now - c->moved_at >= STRIX_CONN_STALLED_NS)
		set_status(c, STRIX_STATUS_RESET);
	c->own.limit = c->seen + rx_pending;
	c->own.left = c->own.sent - tx_pending;
	c->proven |= c->heard && !rx_pending && !tx_pending && c->seen && c->own.sent;
}

static bool credit_is_due(const struct strix_conn *c)
{
	u32 fresh = c->own.limit - c->stated.limit;
	s32 unspent = (s32)(c->stated.limit - c->seen);

	if (!fresh || !strix_conn_is_open(&c->own))
		return fresh;
	return (s32)fresh >= unspent && (c->own.slot_size || fresh >= LEAST_BYTE_CREDIT);
}

/* Counts move with every frame, so they are stated only when the peer needs them. */
bool strix_conn_due(const struct strix_conn *c, u64 now)
{
	const struct strix_conn_state *own = &c->own, *stated = &c->stated;

	if (c->urgent || memcmp(own, stated, offsetof(struct strix_conn_state, limit)) ||
	    credit_is_due(c))
		return true;
	if (own->taken != stated->taken && own->taken == c->peer.sent)
		return true;
	if (own->left != stated->left && own->left == c->peer.limit &&
	    !strix_conn_is_open(&c->peer))
		return true;
	return now - c->stated_at >= STRIX_CONN_ADVERTISE_NS && memcmp(own, stated, sizeof(*own));
}

void strix_conn_advertise(struct strix_conn *c, struct strix_stream_data *stream_data, u64 now)
{
	u32 words[STRIX_CONN_STATE_WORDS];

	c->stated = c->own;
	c->stated_at = now;
	c->urgent = false;
	memcpy(words, &c->own, sizeof(words));
	for (u32 i = 0; i < STRIX_CONN_STATE_WORDS; i++)
		stream_data->words[i] = cpu_to_le32(words[i]);
}

/* May a context begin? The RX ring is empty then, and nothing is on its way to it. */
bool strix_conn_idle(const struct strix_conn *c)
{
	return c->usable && c->heard && !c->own.ctx && c->own.limit == c->seen &&
	       c->stated.limit == c->seen && c->peer.left == c->seen;
}

void strix_conn_open(struct strix_conn *c, u32 slot_size)
{
	c->own.ctx = next_ctx(c);
	c->own.slot_size = slot_size;
	c->own.taken = c->seen;
	c->final = c->seen;
	c->status = STRIX_STATUS_OPEN;
	c->owes_end = false;
	update_pairing(c);
}

static void close_with(struct strix_conn *c, u32 flags)
{
	if (!strix_conn_is_open(&c->own))
		return;
	if (c->own.peer_ctx)
		c->own.flags |= STRIX_CONN_CLOSED | flags;
	else
		forget_ctx(c);
}

void strix_conn_close(struct strix_conn *c, bool failed)
{
	close_with(c, failed ? STRIX_CONN_FAILED : 0);
}

/* Unlike a failure, this lets the peer take the frames that are still on their way. */
void strix_conn_abort(struct strix_conn *c)
{
	close_with(c, STRIX_CONN_ABORTED);
}

static u32 unspent(const struct strix_conn *c)
{
	if (!c->usable || !c->heard || !strix_before(c->own.sent, c->peer.limit))
		return 0;
	return c->peer.limit - c->own.sent;
}

/* How many frames the context may send. The caller counts each in @own.sent. */
u32 strix_conn_credit(const struct strix_conn *c)
{
	if (!strix_conn_is_open(&c->own) || !c->mutual || c->status != STRIX_STATUS_OPEN)
		return 0;
	return unspent(c);
}

/* How many fillers the peer wants. They are counted likewise. */
u32 strix_conn_fillers(const struct strix_conn *c)
{
	return strix_conn_is_open(&c->peer) ? 0 : unspent(c);
}

/* For the frame that is sent next. */
struct strix_trailer strix_conn_trailer(const struct strix_conn *c, u32 length, u64 tag)
{
	return (struct strix_trailer){
		.ctx = cpu_to_le32(c->own.peer_ctx),
		.count = cpu_to_le32(c->own.sent),
		.length = cpu_to_le32(length),
		.tag = cpu_to_le64(tag),
	};
}

static bool read_trailer(const struct strix_conn *c, const struct strix_frame *frame,
			 struct strix_trailer *trailer)
{
	u32 length, inline_length = frame->length - (u32)sizeof(*trailer);

	if (frame->kind != STRIX_FRAME_HEADER || frame->length < sizeof(*trailer))
		return false;
	memcpy(trailer, frame->data, sizeof(*trailer));
	length = le32_to_cpu(trailer->length);
	if (le32_to_cpu(trailer->ctx) != c->own.ctx || le32_to_cpu(trailer->count) != c->seen)
		return false;
	if (c->own.slot_size)
		return !inline_length && length <= c->own.slot_size;
	return length && length == inline_length;
}

/*
 * Counts a frame, and returns true if it belongs to the context. @trailer is
 * NULL if its buffer is a page of a slot. Loss moves a trailer to such a page,
 * or to the buffer of an earlier one.
 */
bool strix_conn_take(struct strix_conn *c, const struct strix_frame *frame,
		     struct strix_trailer *trailer, u64 now)
{
	bool good = strix_conn_is_open(&c->own) && c->status <= STRIX_STATUS_CLOSING &&
		    c->own.peer_ctx &&
		    (trailer ? read_trailer(c, frame, trailer) : frame->kind == STRIX_FRAME_DATA);

	c->seen++;
	c->on_time_at = now;
	c->moved_at = now;
	if (!good) {
		set_status(c, STRIX_STATUS_LOST);
		return false;
	}
	c->own.taken = c->seen;
	check_end(c);
	return true;
}
