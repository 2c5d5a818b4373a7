/* SPDX-License-Identifier: GPL-2.0 */
/* The performance management agent, from which the core reads ports/1/counters/ in sysfs. */
#ifndef STRIX_VERBS_PMA_H
#define STRIX_VERBS_PMA_H

#include "verbs/verbs.h"

int strix_pma_process_mad(struct ib_device *ibdev, int flags, u32 port_num, const struct ib_wc *wc,
			  const struct ib_grh *grh, const struct ib_mad *in, struct ib_mad *out,
			  size_t *out_size, u16 *out_pkey_index);

#endif
