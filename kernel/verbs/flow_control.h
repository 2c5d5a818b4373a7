/* SPDX-License-Identifier: GPL-2.0 */
/*
 * End-to-end flow control of an RC requester. Pure.
 *
 * A message that finds no receive is discarded, with all that was sent after
 * it. So every ACK says how many receives are waiting, and a message that has
 * such a credit just goes. Credits lag behind the program, and an SRQ cannot
 * give any in advance. Asking first would then cost each message a round trip,
 * so a message without credit may also go if the QP can afford to resend all
 * that is unacknowledged. What it can afford grows with what is accepted, and
 * shrinks by what is discarded. That bounds the waste, whatever the programs do.
 */
#ifndef STRIX_VERBS_FLOW_CONTROL_H
#define STRIX_VERBS_FLOW_CONTROL_H

#include "verbs/request.h"

/* A new QP may waste the first, and then one byte for every so many that are accepted. */
#define STRIX_FC_FIRST_BYTES	(64U * 1024)
#define STRIX_FC_WASTE_RATIO	64U
/* Saving up for more would spare only messages so long that a round trip is nothing to them. */
#define STRIX_FC_MAX_BYTES	(16U * 1024 * 1024)
/* About what a message's headers take on the wire. */
#define STRIX_FC_HEADER_BYTES	64U

/* What all the requests before one add up to. */
struct strix_fc_position {
	u64 bytes;
	u32 receives;
};

struct strix_flow_control {
	struct strix_fc_position end;	/* after the newest request */
	u32 credit_limit;		/* this many receives are known to have been posted */
	s32 earned;			/* what may be wasted, beyond STRIX_FC_FIRST_BYTES */
	bool refused;			/* no message has been accepted since an RNR */
	bool asked;			/* the next message waits for the answer to its query */
};

static inline bool strix_fc_takes_receive(struct strix_request_kind kind)
{
	return kind.op == STRIX_OP_SEND || (kind.packet_flags & STRIX_PACKET_IMM);
}

/* Adds a request, and returns its position. */
static inline struct strix_fc_position strix_fc_add(struct strix_flow_control *fc,
						    struct strix_request_kind kind, u32 length)
{
	struct strix_fc_position position = fc->end;

	if (kind.op)
		fc->end.bytes += STRIX_FC_HEADER_BYTES + (kind.has_response ? 0 : length);
	fc->end.receives += strix_fc_takes_receive(kind);
	return position;
}

/* May a message go that ends at @end, while the responder has accepted all before @accepted? */
static inline bool strix_fc_allows(const struct strix_flow_control *fc,
				   struct strix_fc_position accepted,
				   struct strix_fc_position end)
{
	if (end.receives == accepted.receives || (s32)(fc->credit_limit - end.receives) >= 0)
		return true;
	return !fc->refused && !fc->asked &&
	       end.bytes - accepted.bytes <= (u32)((s32)STRIX_FC_FIRST_BYTES + fc->earned);
}

static inline void strix_fc_credit(struct strix_flow_control *fc, struct strix_fc_position accepted,
				   u32 credits)
{
	fc->credit_limit = accepted.receives + credits;
}

static inline void strix_fc_accepted(struct strix_flow_control *fc, u64 bytes)
{
	fc->earned = (s32)min_t(s64, fc->earned + (s64)(bytes / STRIX_FC_WASTE_RATIO),
				STRIX_FC_MAX_BYTES);
	fc->refused = false;
}

/* The responder had no receive, and has discarded @bytes. */
static inline void strix_fc_refused(struct strix_flow_control *fc, u64 bytes)
{
	fc->earned = (s32)max_t(s64, fc->earned - (s64)bytes, -(s64)STRIX_FC_FIRST_BYTES);
	fc->refused = true;
}

#endif
