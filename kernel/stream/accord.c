// SPDX-License-Identifier: GPL-2.0
/*
 * Descriptors cannot be withdrawn without restarting a ring. So an end with no
 * opening asks, just by having none, for its credit to be spent on fillers, and
 * the next opening starts on an empty ring.
 */
#include "stream/accord.h"

/* A byte stream's reader frees a few buffers at a time, and each statement costs two hellos. */
#define LEAST_BYTE_CREDIT	256U

void strix_accord_init(struct strix_accord *a, u32 seed)
{
	memset(a, 0, sizeof(*a));
	a->last_opening = seed;
}

static void befall(struct strix_accord *a, enum strix_fate fate)
{
	if (strix_stance_open(&a->own) && a->fate <= STRIX_FATE_CLOSING)
		a->fate = fate;
}

static void check_end(struct strix_accord *a)
{
	if (a->fate != STRIX_FATE_CLOSING || strix_before(a->own.taken, a->final))
		return;
	if (a->own.taken != a->final)
		befall(a, STRIX_FATE_LOST);
	else
		befall(a, a->aborted ? STRIX_FATE_ABORTED : STRIX_FATE_ENDED);
}

/* Nothing is sent before the pairing is mutual, so until then an opening can just go on waiting. */
static void lose_partner(struct strix_accord *a)
{
	if (a->mutual || a->own.taken != a->final)
		befall(a, STRIX_FATE_RESET);
	else if (strix_stance_open(&a->own))
		a->own.partner = 0;
}

static void forget_opening(struct strix_accord *a)
{
	a->own.opening = 0;
	a->own.partner = 0;
	a->own.slot_size = 0;
	a->own.flags = 0;
	a->mutual = false;
}

/* The peer has new rings, or we have, and both count from zero. */
void strix_accord_restart(struct strix_accord *a, u32 tx_pending)
{
	strix_accord_allow(a, false);
	if (!strix_stance_open(&a->own))
		forget_opening(a);
	memset(&a->peer, 0, sizeof(a->peer));
	a->heard = false;
	a->proven = false;
	a->urgent = true;
	a->seen = 0;
	a->final = 0;
	a->own.taken = 0;
	a->own.sent = tx_pending;
}

void strix_accord_allow(struct strix_accord *a, bool usable)
{
	if (!usable)
		lose_partner(a);
	a->usable = usable;
}

static void follow_partner(struct strix_accord *a)
{
	const struct strix_stance *peer = &a->peer;
	bool named = peer->partner == a->own.opening;

	if (peer->opening != a->own.partner ||
	    (!named && (a->mutual || peer->partner || !strix_stance_open(peer)))) {
		/* One that has closed, and knows that we know, is free to go on to another. */
		if (!(a->own.flags & STRIX_STANCE_NOTED))
			lose_partner(a);
		return;
	}
	if (!named)
		return;
	if (!a->mutual)
		a->delivered = a->own.sent;
	a->mutual = true;
	if (strix_before(a->delivered, peer->taken))
		a->delivered = peer->taken;
	if (peer->slot_size != a->own.slot_size)
		befall(a, STRIX_FATE_MISMATCH);
	if (strix_stance_open(peer) || (a->own.flags & STRIX_STANCE_NOTED))
		return;
	a->own.flags |= STRIX_STANCE_NOTED;
	a->final = peer->sent;
	a->aborted = peer->flags & STRIX_STANCE_ABORTED;
	befall(a, peer->flags & STRIX_STANCE_FAILED ? STRIX_FATE_RESET : STRIX_FATE_CLOSING);
	check_end(a);
}

static u32 next_opening(struct strix_accord *a)
{
	a->last_opening += 1 + (a->last_opening + 1 == 0);
	return a->last_opening;
}

static void settle(struct strix_accord *a)
{
	const struct strix_stance *peer = &a->peer;
	bool free = strix_stance_open(peer) && !peer->partner;

	if (strix_stance_open(&a->own)) {
		if (a->own.partner)
			follow_partner(a);
		if (!a->own.partner && a->fate == STRIX_FATE_OPEN &&
		    (free || (peer->opening && peer->partner == a->own.opening))) {
			a->own.partner = peer->opening;
			follow_partner(a);
		}
		return;
	}
	/* A closing is stated until the partner has noted it, or has closed or gone too. */
	if (peer->opening != a->own.partner || !strix_stance_open(peer) ||
	    (peer->partner == a->own.opening ? peer->flags & STRIX_STANCE_NOTED : peer->partner))
		forget_opening(a);
	if (!a->own.opening && a->owes_end && free) {
		a->owes_end = false;
		a->own.opening = next_opening(a);
		a->own.partner = peer->opening;
		a->own.flags = STRIX_STANCE_CLOSED;
	}
}

/* The note must come from a hello that answers this handshake. */
void strix_accord_hear(struct strix_accord *a, const struct strix_note *note)
{
	u32 words[STRIX_STANCE_WORDS];

	for (u32 i = 0; i < STRIX_STANCE_WORDS; i++)
		words[i] = le32_to_cpu(note->words[i]);
	memcpy(&a->peer, words, sizeof(a->peer));
	a->heard = true;
	/* No ring holds that many, so the counts have parted. Filling the ring joins them again. */
	if (strix_before(a->own.sent + STRIX_STREAM_RX_RING, a->peer.limit)) {
		a->own.sent = a->peer.limit - STRIX_STREAM_RX_RING;
		if (a->mutual)
			befall(a, STRIX_FATE_LOST);
	}
	settle(a);
}

/* Call it once the rings have been harvested, and again once they have been stocked. */
void strix_accord_update(struct strix_accord *a, u32 tx_pending, u32 rx_pending, u64 now)
{
	if (!a->usable || !a->heard || !strix_before(a->seen, a->peer.left)) {
		a->on_time_at = now;
	} else if (now - a->on_time_at >= STRIX_ACCORD_LOST_NS) {
		/* Their buffers are still in the ring, and so become credit again. */
		a->seen = a->peer.left;
		befall(a, STRIX_FATE_LOST);
	}
	/* A partner that has closed no longer reports that its ring has stalled. */
	if (a->fate != STRIX_FATE_CLOSING)
		a->moved_at = now;
	else if (now - a->moved_at >= STRIX_ACCORD_STALLED_NS)
		befall(a, STRIX_FATE_RESET);
	a->own.limit = a->seen + rx_pending;
	a->own.left = a->own.sent - tx_pending;
	a->proven |= a->heard && !rx_pending && !tx_pending && a->seen && a->own.sent;
}

static bool credit_is_due(const struct strix_accord *a)
{
	u32 fresh = a->own.limit - a->stated.limit;
	s32 unspent = (s32)(a->stated.limit - a->seen);

	if (!fresh || !strix_stance_open(&a->own))
		return fresh;
	return (s32)fresh >= unspent && (a->own.slot_size || fresh >= LEAST_BYTE_CREDIT);
}

/* Counts move with every frame, so they are stated only when the peer needs them. */
bool strix_accord_due(const struct strix_accord *a, u64 now)
{
	const struct strix_stance *own = &a->own, *stated = &a->stated;

	if (a->urgent || memcmp(own, stated, offsetof(struct strix_stance, limit)) ||
	    credit_is_due(a))
		return true;
	if (own->taken != stated->taken && own->taken == a->peer.sent)
		return true;
	if (own->left != stated->left && own->left == a->peer.limit && !strix_stance_open(&a->peer))
		return true;
	return now - a->stated_at >= STRIX_ACCORD_RESTATE_NS && memcmp(own, stated, sizeof(*own));
}

void strix_accord_state(struct strix_accord *a, struct strix_note *note, u64 now)
{
	u32 words[STRIX_STANCE_WORDS];

	a->stated = a->own;
	a->stated_at = now;
	a->urgent = false;
	memcpy(words, &a->own, sizeof(words));
	for (u32 i = 0; i < STRIX_STANCE_WORDS; i++)
		note->words[i] = cpu_to_le32(words[i]);
}

/* May an opening begin? The RX ring is empty then, and nothing is on its way to it. */
bool strix_accord_idle(const struct strix_accord *a)
{
	return a->usable && a->heard && !a->own.opening && a->own.limit == a->seen &&
	       a->stated.limit == a->seen && a->peer.left == a->seen;
}

void strix_accord_open(struct strix_accord *a, u32 slot_size)
{
	a->own.opening = next_opening(a);
	a->own.slot_size = slot_size;
	a->own.taken = a->seen;
	a->final = a->seen;
	a->fate = STRIX_FATE_OPEN;
	a->owes_end = false;
	settle(a);
}

static void close_with(struct strix_accord *a, u32 flags)
{
	if (!strix_stance_open(&a->own))
		return;
	if (a->own.partner)
		a->own.flags |= STRIX_STANCE_CLOSED | flags;
	else
		forget_opening(a);
}

void strix_accord_close(struct strix_accord *a, bool failed)
{
	close_with(a, failed ? STRIX_STANCE_FAILED : 0);
}

/* Unlike a failure, this lets the partner take the frames that are still on their way. */
void strix_accord_abort(struct strix_accord *a)
{
	close_with(a, STRIX_STANCE_ABORTED);
}

static u32 unspent(const struct strix_accord *a)
{
	if (!a->usable || !a->heard || !strix_before(a->own.sent, a->peer.limit))
		return 0;
	return a->peer.limit - a->own.sent;
}

/* How many frames the opening may send. The caller counts each in @own.sent. */
u32 strix_accord_credit(const struct strix_accord *a)
{
	return strix_stance_open(&a->own) && a->mutual && a->fate == STRIX_FATE_OPEN ? unspent(a) : 0;
}

/* How many fillers the peer wants. They are counted likewise. */
u32 strix_accord_fillers(const struct strix_accord *a)
{
	return strix_stance_open(&a->peer) ? 0 : unspent(a);
}

/* For the frame that is sent next. */
struct strix_trailer strix_accord_trailer(const struct strix_accord *a, u32 length, u64 tag)
{
	return (struct strix_trailer){
		.opening = cpu_to_le32(a->own.partner),
		.count = cpu_to_le32(a->own.sent),
		.length = cpu_to_le32(length),
		.tag = cpu_to_le64(tag),
	};
}

static bool read_trailer(const struct strix_accord *a, const struct strix_frame *frame,
			 struct strix_trailer *trailer)
{
	u32 length, inline_length = frame->length - (u32)sizeof(*trailer);

	if (frame->kind != STRIX_FRAME_HEADER || frame->length < sizeof(*trailer))
		return false;
	memcpy(trailer, frame->data, sizeof(*trailer));
	length = le32_to_cpu(trailer->length);
	if (le32_to_cpu(trailer->opening) != a->own.opening || le32_to_cpu(trailer->count) != a->seen)
		return false;
	if (a->own.slot_size)
		return !inline_length && length <= a->own.slot_size;
	return length && length == inline_length;
}

/*
 * Counts a frame, and returns true if it belongs to the opening. @trailer is
 * NULL if its buffer is a page of a slot. Loss moves a trailer to such a page,
 * or to the buffer of an earlier one.
 */
bool strix_accord_take(struct strix_accord *a, const struct strix_frame *frame,
		       struct strix_trailer *trailer, u64 now)
{
	bool good = strix_stance_open(&a->own) && a->fate <= STRIX_FATE_CLOSING && a->own.partner &&
		    (trailer ? read_trailer(a, frame, trailer) : frame->kind == STRIX_FRAME_BARE);

	a->seen++;
	a->on_time_at = now;
	a->moved_at = now;
	if (!good) {
		befall(a, STRIX_FATE_LOST);
		return false;
	}
	a->own.taken = a->seen;
	check_end(a);
	return true;
}
