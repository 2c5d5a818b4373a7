// SPDX-License-Identifier: GPL-2.0
/*
 * ACKs that need no QP: refusals, and the last word of a QP that is going. One
 * that finds the queue full is dropped, and the requester's query repeats the
 * question.
 */
#include "verbs/dispatch.h"

static struct strix_replies *replies_for(struct strix_verbs *dev, bool local)
{
	return local ? &dev->local_replies : &dev->remote_replies;
}

void strix_reply(struct strix_verbs *dev, const struct strix_verbs_header *ack, bool local)
{
	struct strix_replies *replies = replies_for(dev, local);

	if (!local && !dev->peer->session.running)
		return;
	replies->last = *ack;
	kfifo_put(&replies->fifo, *ack);
	if (!local)
		strix_source_wake(dev->peer, &dev->reply_source);
}

void strix_reply_not_ready(struct strix_verbs *dev, const struct strix_verbs_header *request,
			   bool local)
{
	struct strix_replies *replies = replies_for(dev, local);
	struct strix_verbs_header ack = {
		.op = STRIX_OP_ACK,
		.verdict = STRIX_VERDICT_NOT_READY,
		.attempt = request->attempt,
		.dest_qpn = request->src_qpn,
		.src_qpn = request->dest_qpn,
	};

	/* One answers a whole burst of requests. */
	if (kfifo_is_empty(&replies->fifo) || memcmp(&ack, &replies->last, sizeof(ack)))
		strix_reply(dev, &ack, local);
}

static void send_replies(struct strix_verbs *dev, struct strix_builder *builder)
{
	struct strix_replies *replies = replies_for(dev, !builder);
	struct strix_outgoing out = {};

	while (kfifo_peek(&replies->fifo, &out.hdr) && strix_emit(dev, builder, &out) >= 0)
		kfifo_skip(&replies->fifo);
}

void strix_replies_deliver_local(struct strix_verbs *dev)
{
	if (!kfifo_is_empty(&dev->local_replies.fifo))
		send_replies(dev, NULL);
}

void strix_replies_drop_remote(struct strix_verbs *dev)
{
	kfifo_reset(&dev->remote_replies.fifo);
	strix_source_withdraw(dev->peer, &dev->reply_source);
}

static bool fill(struct strix_source *source, struct strix_builder *builder)
{
	struct strix_verbs *dev = container_of(source, struct strix_verbs, reply_source);

	send_replies(dev, builder);
	return !kfifo_is_empty(&dev->remote_replies.fifo);
}

const struct strix_source_ops strix_reply_ops = { .fill = fill };
