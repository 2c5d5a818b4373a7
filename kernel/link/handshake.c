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

/* Has the peer seen this incarnation of ours? */
bool strix_handshake_confirmed(const struct strix_handshake *hs)
{
	return hs->heard && hs->peer.echo == hs->self.nonce;
}

/* Has the peer acknowledged all that we have stated or asked? */
bool strix_handshake_answered(const struct strix_handshake *hs)
{
	return strix_handshake_confirmed(hs) &&
	       !strix_before(le32_to_cpu(hs->peer.ack), hs->wanted_ack);
}

bool strix_handshake_is_clone(const struct strix_handshake *hs)
{
	return hs->heard && !memcmp(hs->peer.host_id, hs->self.host_id, STRIX_HOST_ID_SIZE);
}

/* Asks the peer for a hello now. */
void strix_handshake_ping(struct strix_handshake *hs)
{
	hs->wanted_ack = hs->seq + 1;
	hs->send_now = true;
}

static enum strix_hello_event other_version(struct strix_handshake *hs, u16 version)
{
	bool had_peer = hs->heard;

	hs->peer_version = version;
	hs->heard = false;
	return had_peer ? STRIX_HELLO_RESTARTED : STRIX_HELLO_IGNORED;
}

enum strix_hello_event strix_handshake_receive(struct strix_handshake *hs, const void *data,
					       size_t length, u64 now)
{
	struct strix_hello hello;
	bool restarted;

	if (length < offsetof(struct strix_hello, seq))
		return STRIX_HELLO_IGNORED;
	memset(&hello, 0, sizeof(hello));
	memcpy(&hello, data, min_t(size_t, length, sizeof(hello)));

	if (le16_to_cpu(hello.version) != STRIX_WIRE_VERSION)
		return other_version(hs, le16_to_cpu(hello.version));
	if (length < sizeof(hello) || !hello.nonce || hello.rings > STRIX_LINK_LANES ||
	    hello.ready > hello.rings)
		return STRIX_HELLO_IGNORED;

	restarted = !hs->heard || hello.nonce != hs->peer.nonce;
	/* Silence forgets the last number, or one that was too high would shut out all others. */
	if (!restarted && now < hs->heard_at + STRIX_HELLO_SILENT_NS &&
	    !strix_before(le32_to_cpu(hs->peer.seq), le32_to_cpu(hello.seq)))
		return STRIX_HELLO_IGNORED;

	hs->peer = hello;
	hs->peer_version = STRIX_WIRE_VERSION;
	hs->heard = true;
	hs->heard_at = now;
	if (hello.flags & STRIX_HELLO_ASK)
		hs->send_now = true;
	if (restarted)
		strix_handshake_ping(hs);
	if (strix_handshake_answered(hs))
		hs->unanswered = 0;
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
 * Fills @out and returns true when a hello is due. Call it only once the caller
 * has acted on every hello received: the acknowledgment promises that.
 */
bool strix_handshake_compose(struct strix_handshake *hs, u64 now, struct strix_hello *out)
{
	if (memcmp(&hs->self, &hs->stated, sizeof(hs->self)) ||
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
	if (!strix_handshake_answered(hs)) {
		out->flags |= STRIX_HELLO_ASK;
		hs->unanswered++;
	}
	return true;
}

/* Is another host there, by a recent hello that was no goodbye? */
bool strix_handshake_present(const struct strix_handshake *hs, u64 now)
{
	return hs->heard && !strix_handshake_is_clone(hs) && !(hs->peer.flags & STRIX_HELLO_BYE) &&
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
