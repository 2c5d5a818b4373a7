// SPDX-License-Identifier: GPL-2.0
/*
 * ACKs that have no QP to wait on: NOT_READY, and the last ACK of a QP that is
 * going. Each requester has a place for one of each, so no number of other
 * requesters can crowd its own out. If memory runs out one is dropped, and the
 * requester's next query asks again.
 */
#include <linux/bitfield.h>

#include "verbs/dispatch.h"

/* A reply is an xarray value. Its index is the requester's QP number, then this bit. */
#define INDEX_NOT_READY		1UL
#define REPLY_SRC_QPN		GENMASK(23, 0)
#define REPLY_PSN		GENMASK(47, 24)
#define REPLY_GENERATION	GENMASK(55, 48)
#define REPLY_SYNDROME		GENMASK(62, 56)

/* Only a peer that makes up QP numbers can pass this. */
#define MAX_REPLIES		(2 * STRIX_POOL(STRIX_MAX_QPS))

static struct strix_replies *replies_for(struct strix_verbs *dev, bool local)
{
	return local ? &dev->local_replies : &dev->remote_replies;
}

void strix_reply(struct strix_verbs *dev, const struct strix_verbs_header *ack, bool local)
{
	struct strix_replies *replies = replies_for(dev, local);
	unsigned long index = (unsigned long)le32_to_cpu(ack->dest_qpn) << 1;
	unsigned long value = FIELD_PREP(REPLY_SRC_QPN, le32_to_cpu(ack->src_qpn)) |
			      FIELD_PREP(REPLY_PSN, le32_to_cpu(ack->psn)) |
			      FIELD_PREP(REPLY_GENERATION, ack->generation) |
			      FIELD_PREP(REPLY_SYNDROME, ack->syndrome);

	if ((!local && !strix_peer_has_session(dev->peer)) || replies->count == MAX_REPLIES)
		return;
	if (ack->syndrome == STRIX_SYNDROME_NOT_READY)
		index |= INDEX_NOT_READY;
	if (!xa_store(&replies->pending, index, xa_mk_value(value), GFP_ATOMIC | __GFP_NOWARN))
		replies->count++;
	if (!local)
		strix_flow_wake(dev->peer, &dev->reply_flow);
}

void strix_reply_not_ready(struct strix_verbs *dev, const struct strix_verbs_header *request,
			   bool local)
{
	struct strix_verbs_header ack = {
		.op = STRIX_OP_ACK,
		.syndrome = STRIX_SYNDROME_NOT_READY,
		.generation = request->generation,
		.dest_qpn = request->src_qpn,
		.src_qpn = request->dest_qpn,
	};

	strix_reply(dev, &ack, local);
}

/* Goes round the requesters in the order of their numbers. One reply must be pending. */
static struct strix_verbs_header take_reply(struct strix_replies *replies)
{
	/* A last ACK goes before the NOT_READY for the same requester, which would undo it. */
	unsigned long index = replies->next & ~INDEX_NOT_READY, value;

	if (!xa_find(&replies->pending, &index, ULONG_MAX, XA_PRESENT)) {
		index = 0;
		xa_find(&replies->pending, &index, ULONG_MAX, XA_PRESENT);
	}
	value = xa_to_value(xa_erase(&replies->pending, index));
	replies->count--;
	replies->next = index + 1;
	return (struct strix_verbs_header){
		.op = STRIX_OP_ACK,
		.syndrome = FIELD_GET(REPLY_SYNDROME, value),
		.generation = FIELD_GET(REPLY_GENERATION, value),
		.dest_qpn = cpu_to_le32(index >> 1),
		.src_qpn = cpu_to_le32(FIELD_GET(REPLY_SRC_QPN, value)),
		.psn = cpu_to_le32(FIELD_GET(REPLY_PSN, value)),
	};
}

static void send_reply(struct strix_verbs *dev, struct strix_builder *builder)
{
	struct strix_outgoing out = { .hdr = take_reply(replies_for(dev, !builder)) };

	strix_emit(dev, builder, &out);
}

void strix_replies_deliver_local(struct strix_verbs *dev)
{
	while (dev->local_replies.count)
		send_reply(dev, NULL);
}

void strix_replies_drop_remote(struct strix_verbs *dev)
{
	xa_destroy(&dev->remote_replies.pending);
	dev->remote_replies.count = 0;
	strix_flow_withdraw(dev->peer, &dev->reply_flow);
}

static bool reply_fill(struct strix_flow *flow, struct strix_builder *builder)
{
	struct strix_verbs *dev = container_of(flow, struct strix_verbs, reply_flow);

	while (dev->remote_replies.count &&
	       strix_builder_room(builder) >= sizeof(struct strix_verbs_header))
		send_reply(dev, builder);
	return dev->remote_replies.count;
}

const struct strix_flow_ops strix_reply_ops = { .fill = reply_fill };
