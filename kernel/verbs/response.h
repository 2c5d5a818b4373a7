/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The responder's send side: its ACKs, and the responses to READs and atomics.
 * It has its own turn on the wire, so it never waits behind the QP's requests.
 */
#ifndef STRIX_VERBS_RESPONSE_H
#define STRIX_VERBS_RESPONSE_H

#include "verbs/qp.h"

extern const struct strix_flow_ops strix_response_ops;

void strix_response_wake(struct strix_qp *qp);
enum strix_step strix_response_step(struct strix_qp *qp, const struct strix_sink *sink);
void strix_response_end_if_fatal(struct strix_qp *qp);
void strix_response_ddp_sent(struct strix_flow *flow, const struct strix_verbs_header *hdr,
			     u32 placed);

void strix_rnr_wait(struct strix_qp *qp);
void strix_rnr_poll(struct strix_verbs *dev);
u64 strix_rnr_deadline(struct strix_verbs *dev);

#endif
