// SPDX-License-Identifier: GPL-2.0
/*
 * Decides which messages go by direct placement. An RTS carries the header that
 * the first packet would have had. It changes nothing at the receiver, which
 * declines whatever is amiss: the packets that follow then meet the usual
 * checks and get the usual NAK.
 */
#include "verbs/dispatch.h"
#include "verbs/mr.h"

/* On a 10 Gb/s lane this takes 100 us, which is several times the round trip of RTS and CTS. */
#define DIRECT_MIN	SZ_128K

/* A receiver that keeps declining is asked about one message in 64. */
#define MAX_MISSES	6U

static_assert(sizeof(struct strix_verbs_header) == STRIX_DDP_ULP_HEADER_SIZE);

bool strix_rendezvous_wanted(const struct strix_qp *qp, const struct strix_ddp_backoff *backoff,
			     u32 left)
{
	return left >= DIRECT_MIN && !backoff->bytes && strix_qp_service(qp) == STRIX_RC &&
	       !qp->address.local;
}

/* The iterator's current span, if it is in pages that the controller may be given. */
static bool extent_of(const struct strix_sge_iter *iter, struct strix_zc *zc,
		      struct strix_extent *extent)
{
	const struct strix_span *span = &iter->spans[iter->index];

	if (!span->mr || !span->mr->zero_copy)
		return false;
	*extent = (struct strix_extent){
		.ref = { .zc = zc, .region = &span->mr->region },
		.offset = span->offset,
		.length = min(span->length, extent->length),
	};
	return true;
}

/* Sends an RTS for the start of @out's payload. Returns STRIX_STEP_IDLE if it cannot go direct. */
enum strix_step strix_rendezvous_start(struct strix_builder *builder,
				       const struct strix_outgoing *out)
{
	struct strix_extent from = { .length = U32_MAX };

	if (!extent_of(out->payload, out->zc, &from) || from.length < DIRECT_MIN)
		return STRIX_STEP_IDLE;
	return strix_ddp_tx_start(builder, from, &out->hdr) ? STRIX_STEP_DONE : STRIX_STEP_FULL;
}

/* An RTS that was sent ahead is not at the sender's position if the transfer before it failed. */
bool strix_rendezvous_is_at(const void *ulp_header, u32 psn, u32 offset)
{
	struct strix_verbs_header hdr;

	memcpy(&hdr, ulp_header, sizeof(hdr));
	return le32_to_cpu(hdr.psn) == psn && le32_to_cpu(hdr.offset) == offset;
}

/*
 * The transfer at the sender's position has ended, with @placed of the
 * message's @left bytes sent.
 */
void strix_rendezvous_done(struct strix_verbs *dev, struct strix_ddp_backoff *backoff, u32 placed,
			   u32 left)
{
	if (placed) {
		dev->stats.tx_packets++;
		dev->stats.tx_bytes += placed;
		backoff->misses = 0;
		return;
	}
	backoff->bytes = min(left, STRIX_DDP_MAX) << backoff->misses;
	backoff->misses = min(backoff->misses + 1, MAX_MISSES);
}

bool strix_rendezvous_resolve(struct strix_ulp *ulp, const void *ulp_header,
			      struct strix_extent *to)
{
	struct strix_verbs *dev = strix_ulp_verbs(ulp);
	struct strix_zc *zc = NULL;
	struct strix_verbs_header hdr;
	struct strix_qp *qp;

	memcpy(&hdr, ulp_header, sizeof(hdr));
	if (!to->length || !strix_verbs_header_valid(&hdr, to->length) ||
	    (hdr.flags & STRIX_PACKET_UNRELIABLE))
		return false;
	qp = strix_dispatch_connection(dev, &hdr, false);
	if (!qp)
		return false;

	if (hdr.op == STRIX_OP_SEND || hdr.op == STRIX_OP_WRITE)
		zc = strix_responder_ddp_resolve(qp, &hdr, to->length);
	else if (hdr.op == STRIX_OP_RESPONSE && strix_qp_sends(qp))
		zc = strix_completer_ddp_resolve(qp, &hdr, to->length);
	return zc && extent_of(&dev->to, zc, to);
}

/* Moves past what was placed. The rest is an ordinary packet, which may end the message. */
void strix_rendezvous_placed(struct strix_ulp *ulp, const void *ulp_header, u32 placed,
			     struct strix_reader *tail)
{
	struct strix_verbs *dev = strix_ulp_verbs(ulp);
	struct strix_verbs_header hdr;
	struct strix_qp *qp;

	memcpy(&hdr, ulp_header, sizeof(hdr));
	dev->stats.rx_packets++;
	dev->stats.rx_bytes += placed + tail->left;
	qp = strix_dispatch_connection(dev, &hdr, false);
	if (!qp)
		return;
	if (hdr.op == STRIX_OP_RESPONSE)
		strix_completer_ddp_placed(qp, &hdr, placed, tail);
	else
		strix_responder_ddp_placed(qp, &hdr, placed, tail);
}
