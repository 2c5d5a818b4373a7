/* SPDX-License-Identifier: GPL-2.0 */
/* The port's GIDs, each with its VLAN. They decide what is loopback, and what is ours. */
#ifndef STRIX_VERBS_GID_H
#define STRIX_VERBS_GID_H

#include "verbs/verbs.h"

int strix_gid_add(const struct ib_gid_attr *attr, void **context);
int strix_gid_del(const struct ib_gid_attr *attr, void **context);
bool strix_gid_is_destination(struct strix_verbs *dev, const struct strix_route *route);
bool strix_gid_on_vlan(struct strix_verbs *dev, u16 vlan);

#endif
