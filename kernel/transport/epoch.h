/* SPDX-License-Identifier: GPL-2.0 */
/*
 * How two hosts agree on a session, over any number of links. Both keep an
 * epoch number. A host that ends a session raises it, and a host that sees a
 * higher one follows. So neither ever starts afresh in an epoch in which the
 * other might still hold sequence numbers.
 */
#ifndef STRIX_TRANSPORT_EPOCH_H
#define STRIX_TRANSPORT_EPOCH_H

#include "transport/wire.h"

struct strix_epoch {
	u64 nonce;		/* nonzero, and new whenever @number is forgotten */
	u64 peer_nonce;
	u32 number;
};

/* Takes in a fresh hello. Returns true if any running session is over. */
static inline bool strix_epoch_observe(struct strix_epoch *epoch,
				       const struct strix_peer_data *peer)
{
	u32 before = epoch->number;

	if (!peer->nonce)
		return false;
	if (le64_to_cpu(peer->nonce) != epoch->peer_nonce) {
		epoch->peer_nonce = le64_to_cpu(peer->nonce);
		epoch->number++;
	}
	/* Until the peer has seen our nonce, its number may be that of a session with another. */
	if (le64_to_cpu(peer->echo) == epoch->nonce &&
	    strix_before(epoch->number, le32_to_cpu(peer->epoch)))
		epoch->number = le32_to_cpu(peer->epoch);
	return epoch->number != before;
}

static inline bool strix_epoch_agreed(const struct strix_epoch *epoch,
				      const struct strix_peer_data *peer)
{
	return le64_to_cpu(peer->nonce) == epoch->peer_nonce &&
	       le64_to_cpu(peer->echo) == epoch->nonce && le32_to_cpu(peer->epoch) == epoch->number;
}

static inline void strix_epoch_state(const struct strix_epoch *epoch, struct strix_peer_data *self)
{
	self->nonce = cpu_to_le64(epoch->nonce);
	self->echo = cpu_to_le64(epoch->peer_nonce);
	self->epoch = cpu_to_le32(epoch->number);
}

/* What every header of the session carries. It is also the first run's number. */
static inline u32 strix_epoch_tag(const struct strix_epoch *epoch)
{
	return (u32)((epoch->nonce ^ epoch->peer_nonce) >> 32) + epoch->number;
}

#endif
