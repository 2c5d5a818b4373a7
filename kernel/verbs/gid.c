// SPDX-License-Identifier: GPL-2.0
/* A copy of the core's GID table, which drivers cannot search by VLAN. */
#include <rdma/ib_cache.h>

#include "verbs/gid.h"

int strix_gid_add(const struct ib_gid_attr *attr, void **context)
{
	struct strix_gid entry = { .gid = attr->gid, .type = attr->gid_type, .valid = true };
	struct strix_verbs *dev = to_verbs(attr->device);
	int err = rdma_read_gid_l2_fields(attr, &entry.vlan, NULL);

	if (err)
		return err;

	guard(spinlock_irqsave)(&dev->port_lock);
	dev->gids[attr->index] = entry;
	return 0;
}

int strix_gid_del(const struct ib_gid_attr *attr, void **context)
{
	struct strix_verbs *dev = to_verbs(attr->device);

	guard(spinlock_irqsave)(&dev->port_lock);
	dev->gids[attr->index].valid = false;
	return 0;
}

/* Each VLAN is a network of its own, so the same GID on another one may be the peer's. */
bool strix_gid_is_destination(struct strix_verbs *dev, const struct strix_route *route)
{
	u8 type = route->network == STRIX_NETWORK_ROCE_V1 ? IB_GID_TYPE_ROCE :
							    IB_GID_TYPE_ROCE_UDP_ENCAP;
	u16 vlan = le16_to_cpu(route->vlan);

	guard(spinlock_irqsave)(&dev->port_lock);
	for (u32 i = 0; i < STRIX_MAX_GIDS; i++) {
		const struct strix_gid *entry = &dev->gids[i];

		if (entry->valid && entry->type == type && entry->vlan == vlan &&
		    !memcmp(entry->gid.raw, route->dgid, sizeof(route->dgid)))
			return true;
	}
	return false;
}

bool strix_gid_on_vlan(struct strix_verbs *dev, u16 vlan)
{
	guard(spinlock_irqsave)(&dev->port_lock);
	for (u32 i = 0; i < STRIX_MAX_GIDS; i++)
		if (dev->gids[i].valid && dev->gids[i].vlan == vlan)
			return true;
	return false;
}
