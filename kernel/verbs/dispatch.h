/* SPDX-License-Identifier: GPL-2.0 */
/* Between the QPs and the transport: packets in, packets out, and who is served next. */
#ifndef STRIX_VERBS_DISPATCH_H
#define STRIX_VERBS_DISPATCH_H

#include "verbs/qp.h"

/* dispatch.c */
void strix_dispatch_start(struct strix_verbs *dev);
void strix_dispatch_stop(struct strix_verbs *dev);
void strix_dispatch_fail_users(struct strix_verbs *dev);
struct strix_qp *strix_dispatch_connection(struct strix_verbs *dev,
					   const struct strix_verbs_header *hdr, bool local);
void strix_dispatch_packet(struct strix_verbs *dev, struct strix_reader *packet, bool local);
void strix_dispatch_collect(struct strix_verbs *dev);
void strix_dispatch_ring(struct strix_qp *qp);
bool strix_dispatch_serve(struct strix_qp *qp);

/* emit.c */
struct strix_outgoing {
	struct strix_verbs_header hdr;
	/* What follows the header, before the payload. */
	union {
		struct strix_route route;
		struct strix_atomic_operands operands;
	};
	u32 extra;			/* how much of that there is */
	struct strix_sge_iter *payload;	/* may be NULL */
	struct strix_zc *zc;		/* if the payload may go without a copy */
	bool whole;			/* the payload cannot be split into packets */
};

int strix_emit(struct strix_verbs *dev, struct strix_builder *builder, struct strix_outgoing *out);
struct strix_zc *strix_zc_if_worthwhile(struct strix_verbs *dev, struct strix_zc *zc,
					u32 message_length);

/* rendezvous.c */
bool strix_rendezvous_wanted(const struct strix_qp *qp, const struct strix_ddp_backoff *backoff,
			     u32 left);
enum strix_step strix_rendezvous_start(struct strix_builder *builder,
				       const struct strix_outgoing *out);
bool strix_rendezvous_is_at(const void *ulp_header, u32 psn, u32 offset);
void strix_rendezvous_done(struct strix_verbs *dev, struct strix_ddp_backoff *backoff, u32 placed,
			   u32 left);
bool strix_rendezvous_resolve(struct strix_ulp *ulp, const void *ulp_header,
			      struct strix_extent *to);
void strix_rendezvous_placed(struct strix_ulp *ulp, const void *ulp_header, u32 placed,
			     struct strix_reader *tail);

/* reply.c */
extern const struct strix_flow_ops strix_reply_ops;
void strix_reply(struct strix_verbs *dev, const struct strix_verbs_header *ack, bool local);
void strix_reply_not_ready(struct strix_verbs *dev, const struct strix_verbs_header *request,
			   bool local);
void strix_replies_deliver_local(struct strix_verbs *dev);
void strix_replies_drop_remote(struct strix_verbs *dev);

#endif
