/* SPDX-License-Identifier: GPL-2.0 */
/* A QP's send queue. Requests are copied out of it once, and only the copy is used. */
#ifndef STRIX_VERBS_SQ_H
#define STRIX_VERBS_SQ_H

#include "verbs/qp.h"

int strix_sq_create(struct strix_qp *qp, struct ib_qp_cap *cap, struct ib_udata *udata,
		    struct strix_abi_queue *abi);
void strix_sq_destroy(struct strix_qp *qp);
int strix_sq_post(struct strix_qp *qp, const struct ib_send_wr *wr, const struct ib_send_wr **bad);
bool strix_sq_fetch(struct strix_qp *qp);

#endif
