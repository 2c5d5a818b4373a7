/* SPDX-License-Identifier: GPL-2.0 */
/* The requester: turns the work requests of the send queue into packets. */
#ifndef STRIX_VERBS_REQUESTER_H
#define STRIX_VERBS_REQUESTER_H

#include "verbs/qp.h"

extern const struct strix_flow_ops strix_requester_ops;

enum strix_step strix_requester_step(struct strix_qp *qp, const struct strix_sink *sink);
void strix_requester_ddp_sent(struct strix_flow *flow, const struct strix_verbs_header *hdr,
			      u32 placed);

#endif
