// SPDX-License-Identifier: GPL-2.0
#include "link/handshake.h"

#define QUICK_RETRIES	20

void strix_handshake_init(struct strix_handshake *hs, const u8 *host_id, u64 nonce)
{
	memset(hs, 0, sizeof(*hs));
	hs->self.version = cpu_to_le16(STRIX_WIRE_VERSION);
	hs->self.nonce = cpu_to_le64(nonce);
	memcpy(hs->self.host_id, host_id, STRIX_HOST_ID_SIZE);
	strix_handshake_ping(hs);
}

static bool acknowledges(const struct strix_handshake *hs, const struct strix_hello *hello, u32 seq)
{
	return hello->echo == hs->self.nonce && !strix_before(le32_to_cpu(hello->ack), seq);
}

/* Has each host proven itself to this incarnation of the other? */
bool strix_handshake_confirmed(const struct strix_handshake *hs)
{
	return hs->proven && hs->peer.echo == hs->self.nonce &&
	       !(hs->peer.flags & STRIX_HELLO_INTRODUCTION);
}

/* Has the peer acknowledged all that we have stated or asked? */
bool strix_handshake_answered(const struct strix_handshake *hs)
{
	return hs->heard && acknowledges(hs, &hs->peer, hs->wanted_ack);
}

/* Has the peer answered the challenge, but with no proof? */
bool strix_handshake_refused(const struct strix_handshake *hs)
{
	return hs->heard && !hs->proven && acknowledges(hs, &hs->peer, hs->challenge);
}

bool strix_handshake_is_clone(const struct strix_handshake *hs)
{
	return hs->heard && !memcmp(hs->peer.host_id, hs->self.host_id, STRIX_HOST_ID_SIZE);
}

/* Sends a hello now, and repeats it until the peer has acknowledged it. */
static void announce(struct strix_handshake *hs)
{
	hs->wanted_ack = hs->seq + 1;
	hs->send_now = true;
}

/* Asks the peer for a hello now. */
void strix_handshake_ping(struct strix_handshake *hs)
{
	announce(hs);
	hs->ping_seq = hs->wanted_ack;
}

static enum strix_hello_event other_version(struct strix_handshake *hs, u16 version)
{
	bool had_peer = hs->heard;

	hs->peer_version = version;
	hs->heard = false;
	hs->proven = false;
	return had_peer ? STRIX_HELLO_RESTARTED : STRIX_HELLO_IGNORED;
}

/* For a hello with the nonce that we know. */
static bool is_newer(const struct strix_handshake *hs, const struct strix_hello *hello, u64 now)
{
	/* Silence forgets an unproven number, or one that was too high would shut out all others. */
	return strix_before(le32_to_cpu(hs->peer.seq), le32_to_cpu(hello->seq)) ||
	       (!hs->proven && now >= hs->heard_at + STRIX_HELLO_SILENT_NS);
}

static void take_hello(struct strix_handshake *hs, const struct strix_hello *hello, u64 now)
{
	bool introduction = hello->flags & STRIX_HELLO_INTRODUCTION;

	hs->peer = *hello;
	if (introduction)
		memcpy(hs->peer_public_key, hello->private_data + STRIX_NAME_SIZE,
		       STRIX_PUBLIC_KEY_SIZE);
	if (introduction || !hs->proven)
		memset(hs->peer.private_data, 0, STRIX_PRIVATE_SIZE);
	hs->peer_version = STRIX_WIRE_VERSION;
	hs->heard = true;
	hs->heard_at = now;
	if (hs->proven)
		hs->proven_at = now;
	if (hello->flags & STRIX_HELLO_ASK)
		hs->send_now = true;
	if (strix_handshake_answered(hs))
		hs->unanswered = 0;
}

/* It is @authentic if its MAC is right under our secret for the host id that it states. */
enum strix_hello_event strix_handshake_receive(struct strix_handshake *hs, const void *data,
					       size_t length, bool authentic, u64 now)
{
	struct strix_hello hello;
	bool restarted, same_id;

	if (length < offsetof(struct strix_hello, seq))
		return STRIX_HELLO_IGNORED;
	memset(&hello, 0, sizeof(hello));
	memcpy(&hello, data, min_t(size_t, length, sizeof(hello)));

	if (le16_to_cpu(hello.version) != STRIX_WIRE_VERSION)
		return other_version(hs, le16_to_cpu(hello.version));
	if (length < sizeof(hello) || !hello.nonce || hello.rings > STRIX_LINK_LANES ||
	    hello.ready > hello.rings)
		return STRIX_HELLO_IGNORED;

	same_id = !memcmp(hello.host_id, hs->peer.host_id, STRIX_HOST_ID_SIZE);
	restarted = !hs->heard || hello.nonce != hs->peer.nonce || (!hs->proven && !same_id);
	if (restarted) {
		memset(hs->peer_public_key, 0, STRIX_PUBLIC_KEY_SIZE);
		hs->proven = false;
		hs->challenge = hs->seq + 1;
		strix_handshake_ping(hs);
	} else if (!hs->proven && authentic && acknowledges(hs, &hello, hs->challenge)) {
		hs->proven = true;
		strix_handshake_ping(hs);
	} else if (!is_newer(hs, &hello, now) || (hs->proven && !(authentic && same_id))) {
		return STRIX_HELLO_IGNORED;
	}
	take_hello(hs, &hello, now);
	return restarted ? STRIX_HELLO_RESTARTED : STRIX_HELLO_FRESH;
}

/* When the next hello is due, if nothing changes before. */
u64 strix_handshake_deadline(const struct strix_handshake *hs)
{
	if (!strix_handshake_answered(hs))
		return hs->sent_at + (hs->unanswered < QUICK_RETRIES ? STRIX_HELLO_RETRY_NS :
								       STRIX_HELLO_SLOW_RETRY_NS);
	return min_t(u64, hs->sent_at + STRIX_HELLO_KEEPALIVE_NS,
		     hs->heard_at + STRIX_HELLO_OVERDUE_NS);
}

/*
 * A stream states new credit as often as once for each message, and answers would
 * double those hellos. So a change of only its data asks for none until it is repeated.
 */
static bool answer_can_wait(const struct strix_handshake *hs, u64 now)
{
	return hs->self.named && hs->proven && acknowledges(hs, &hs->peer, hs->ping_seq) &&
	       now < hs->heard_at + STRIX_HELLO_OVERDUE_NS &&
	       !memcmp(&hs->self, &hs->stated, offsetof(struct strix_hello, private_data));
}

/*
 * Fills @out and returns true when a hello is due. Call it only once the caller
 * has acted on every hello received: the acknowledgment promises that. The
 * caller then signs it.
 */
bool strix_handshake_compose(struct strix_handshake *hs, u64 now, struct strix_hello *out)
{
	bool changed = memcmp(&hs->self, &hs->stated, sizeof(hs->self));
	bool defer_ask = changed && answer_can_wait(hs, now);

	if (defer_ask)
		announce(hs);
	else if (changed ||
		 (strix_handshake_answered(hs) && now >= hs->heard_at + STRIX_HELLO_OVERDUE_NS))
		strix_handshake_ping(hs);
	if (!hs->send_now && now < strix_handshake_deadline(hs))
		return false;

	hs->stated = hs->self;
	hs->send_now = false;
	hs->sent_at = now;

	*out = hs->self;
	out->seq = cpu_to_le32(++hs->seq);
	if (hs->heard) {
		out->echo = hs->peer.nonce;
		out->ack = hs->peer.seq;
	}
	if (!hs->proven) {
		u32 name = hs->self.named ? STRIX_NAME_SIZE : 0;

		out->flags |= STRIX_HELLO_INTRODUCTION;
		memset(out->private_data + name, 0, STRIX_PRIVATE_SIZE - name);
		memcpy(out->private_data + STRIX_NAME_SIZE, hs->public_key, STRIX_PUBLIC_KEY_SIZE);
	}
	if (!defer_ask && !strix_handshake_answered(hs)) {
		out->flags |= STRIX_HELLO_ASK;
		hs->unanswered++;
	}
	return true;
}

/* Is a paired host there, by a recent hello that was no goodbye? */
bool strix_handshake_present(const struct strix_handshake *hs, u64 now)
{
	return hs->proven && !strix_handshake_is_clone(hs) && !(hs->peer.flags & STRIX_HELLO_BYE) &&
	       now < hs->heard_at + STRIX_HELLO_SILENT_NS;
}

/* How many lanes may carry frames: both hosts have them ready, for each other as they are now. */
u32 strix_handshake_lanes(const struct strix_handshake *hs, u64 now)
{
	if (!strix_handshake_confirmed(hs) || !strix_handshake_present(hs, now) ||
	    (hs->self.flags & STRIX_HELLO_BYE))
		return 0;
	return min_t(u32, hs->self.ready, hs->peer.ready);
}
