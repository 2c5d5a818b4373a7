/* SPDX-License-Identifier: GPL-2.0 */
/* The responder: checks and carries out the requests of an RC or UC connection. */
#ifndef STRIX_VERBS_RESPONDER_H
#define STRIX_VERBS_RESPONDER_H

#include "verbs/qp.h"

void strix_responder_request(struct strix_qp *qp, const struct strix_verbs_header *hdr,
			     struct strix_reader *payload);
struct strix_zc *strix_responder_ddp_resolve(struct strix_qp *qp,
					     const struct strix_verbs_header *hdr, u32 length,
					     struct strix_sge_iter *to);
void strix_responder_ddp_placed(struct strix_qp *qp, struct strix_verbs_header *hdr, u32 placed,
				struct strix_reader *tail);
bool strix_responder_flush(struct strix_qp *qp);

#endif
