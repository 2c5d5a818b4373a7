/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The completer: takes ACKs and responses, keeps the time, and retires
 * requests.
 *
 * The session loses nothing, so a request is resent only when the responder has
 * said that it discarded it. A timeout only asks whether the responder is
 * there, and gives up once the whole session has been silent for the QP's retry
 * timeout.
 */
#ifndef STRIX_VERBS_COMPLETER_H
#define STRIX_VERBS_COMPLETER_H

#include "verbs/qp.h"

void strix_completer_ack(struct strix_qp *qp, const struct strix_verbs_header *hdr);
void strix_completer_response(struct strix_qp *qp, const struct strix_verbs_header *hdr,
			      struct strix_reader *payload);
struct strix_zc *strix_completer_ddp_resolve(struct strix_qp *qp,
					     const struct strix_verbs_header *hdr, u32 length,
					     struct strix_sge_iter *to);
bool strix_completer_ddp_ready(struct strix_qp *qp, const struct strix_verbs_header *hdr);
void strix_completer_ddp_placed(struct strix_qp *qp, struct strix_verbs_header *hdr, u32 placed,
				struct strix_reader *tail);
void strix_completer_heard(struct strix_qp *qp);
void strix_completer_timer(struct strix_qp *qp);
void strix_completer_abort(struct strix_qp *qp, enum ib_wc_status status);
bool strix_completer_retire(struct strix_qp *qp);

#endif
