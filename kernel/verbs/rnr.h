/* SPDX-License-Identifier: GPL-2.0 */
/* Responders that have sent an RNR, and wait to announce a receive. All under the peer's lock. */
#ifndef STRIX_VERBS_RNR_H
#define STRIX_VERBS_RNR_H

#include "verbs/qp.h"

void strix_rnr_wait(struct strix_qp *qp);
void strix_rnr_stop_waiting(struct strix_qp *qp);
void strix_rnr_poll(struct strix_verbs *dev);
u64 strix_rnr_deadline(struct strix_verbs *dev);

#endif
