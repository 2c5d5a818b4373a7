// SPDX-License-Identifier: GPL-2.0
/*
 * Which messages go by direct placement. The label of a transfer is the header
 * that its first packet would have had. An offer changes nothing at the
 * receiver, which declines whatever is amiss: the packets that follow then meet
 * the usual checks and get the usual verdict.
 */
#include "verbs/dispatch.h"
#include "verbs/mr.h"

/* On a 10 Gb/s lane this takes 100 us, which is some times the round trip that a grant costs. */
#define DIRECT_MIN	SZ_128K

/* A receiver that keeps declining is asked about one message in 64. */
#define MAX_MISSES	6U

static_assert(sizeof(struct strix_verbs_header) == STRIX_LABEL_SIZE);

bool strix_direct_wanted(const struct strix_qp *qp, const struct strix_detour *detour, u32 left)
{
	return left >= DIRECT_MIN && !detour->bytes && strix_qp_service(qp) == STRIX_RC &&
	       !qp->address.local;
}

/* The cursor's current span, if it is in pages that the controller may be given. */
static bool extent_of(const struct strix_cursor *cursor, struct strix_loan *loan,
		      struct strix_extent *extent)
{
	const struct strix_span *span = &cursor->spans[cursor->index];

	if (!span->mr || !span->mr->lendable)
		return false;
	*extent = (struct strix_extent){
		.claim = { .loan = loan, .region = &span->mr->region },
		.offset = span->offset,
		.length = min(span->length, extent->length),
	};
	return true;
}

/* Offers the start of @out's payload. Returns STRIX_STEP_IDLE if that cannot go direct. */
enum strix_step strix_direct_offer(struct strix_builder *builder, const struct strix_outgoing *out)
{
	struct strix_extent from = { .length = U32_MAX };

	if (!extent_of(out->payload, out->loan, &from) || from.length < DIRECT_MIN)
		return STRIX_STEP_IDLE;
	return strix_offer_make(builder, from, &out->hdr) ? STRIX_STEP_DONE : STRIX_STEP_FULL;
}

/* An offer made ahead is not at the sender's position if the one before it has failed. */
bool strix_direct_is_at(const void *label, u32 psn, u32 offset)
{
	struct strix_verbs_header hdr;

	memcpy(&hdr, label, sizeof(hdr));
	return le32_to_cpu(hdr.psn) == psn && le32_to_cpu(hdr.offset) == offset;
}

/* The offer at the sender's position has ended, with @placed of the message's @left bytes sent. */
void strix_direct_settled(struct strix_verbs *dev, struct strix_detour *detour, u32 placed,
			  u32 left)
{
	if (placed) {
		dev->stats.tx_packets++;
		dev->stats.tx_bytes += placed;
		detour->misses = 0;
		return;
	}
	detour->bytes = min(left, STRIX_CUT_MAX) << detour->misses;
	detour->misses = min(detour->misses + 1, MAX_MISSES);
}

bool strix_direct_aim(struct strix_channel *channel, const void *label, struct strix_extent *to)
{
	struct strix_verbs *dev = strix_channel_verbs(channel);
	struct strix_loan *loan = NULL;
	struct strix_verbs_header hdr;
	struct strix_qp *qp;

	memcpy(&hdr, label, sizeof(hdr));
	if (!to->length || !strix_verbs_header_valid(&hdr, to->length) ||
	    (hdr.flags & STRIX_PACKET_UNRELIABLE))
		return false;
	qp = strix_dispatch_connection(dev, &hdr, false);
	if (!qp)
		return false;

	if (hdr.op == STRIX_OP_SEND || hdr.op == STRIX_OP_WRITE)
		loan = strix_responder_aim(qp, &hdr, to->length);
	else if (hdr.op == STRIX_OP_RESPONSE && strix_qp_sends(qp))
		loan = strix_completer_aim(qp, &hdr, to->length);
	return loan && extent_of(&dev->to, loan, to);
}

/* Moves past what was placed. The rest is an ordinary packet, which may end the message. */
void strix_direct_landed(struct strix_channel *channel, const void *label, u32 placed,
			 struct strix_reader *tail)
{
	struct strix_verbs *dev = strix_channel_verbs(channel);
	struct strix_verbs_header hdr;
	struct strix_qp *qp;

	memcpy(&hdr, label, sizeof(hdr));
	dev->stats.rx_packets++;
	dev->stats.rx_bytes += placed + tail->left;
	qp = strix_dispatch_connection(dev, &hdr, false);
	if (!qp)
		return;
	if (hdr.op == STRIX_OP_RESPONSE)
		strix_completer_landed(qp, &hdr, placed, tail);
	else
		strix_responder_landed(qp, &hdr, placed, tail);
}
