/* SPDX-License-Identifier: GPL-2.0 */
/* Between the QPs and the transport: packets in, and who is served next. */
#ifndef STRIX_VERBS_DISPATCH_H
#define STRIX_VERBS_DISPATCH_H

#include "verbs/qp.h"

void strix_dispatch_start(struct strix_verbs *dev);
void strix_dispatch_stop(struct strix_verbs *dev);
void strix_dispatch_fail_users(struct strix_verbs *dev);
void strix_dispatch_ring(struct strix_qp *qp);
void strix_dispatch_collect(struct strix_verbs *dev);
bool strix_dispatch_serve(struct strix_qp *qp);

#endif
