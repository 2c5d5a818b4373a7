// SPDX-License-Identifier: GPL-2.0
/* Multicast groups. Every multicast datagram reaches both hosts, so joining is a local matter. */
#include <rdma/ib_addr.h>

#include "verbs/qp.h"

struct strix_mcast_group {
	struct list_head node;
	union ib_gid gid;
	u32 count;
	struct strix_qp *members[STRIX_POOL(STRIX_MAX_MCAST_QPS)];
};

static struct strix_mcast_group *find_group(struct strix_verbs *dev, const u8 *gid)
{
	struct strix_mcast_group *group;

	strix_peer_assert_locked(dev->peer);
	list_for_each_entry(group, &dev->mcast_groups, node)
		if (!memcmp(group->gid.raw, gid, sizeof(group->gid)))
			return group;
	return NULL;
}

struct strix_qp *const *strix_mcast_members(struct strix_verbs *dev, const u8 *gid, u32 *count)
{
	struct strix_mcast_group *group = find_group(dev, gid);

	*count = group ? group->count : 0;
	return group ? group->members : NULL;
}

static u32 member_index(const struct strix_mcast_group *group, const struct strix_qp *qp)
{
	u32 i = 0;

	while (i < group->count && group->members[i] != qp)
		i++;
	return i;
}

static u32 members_of_user(const struct strix_mcast_group *group, const struct strix_user *user)
{
	u32 count = 0;

	for (u32 i = 0; i < group->count; i++)
		count += group->members[i]->user == user;
	return count;
}

static int join(struct strix_mcast_group *group, struct strix_qp *qp)
{
	u32 own = members_of_user(group, qp->user);

	if (member_index(group, qp) < group->count)
		return 0;
	if (!strix_share_allows(own + 1, group->count + 1, STRIX_MAX_MCAST_QPS) ||
	    (!own && strix_user_charge(qp->user, STRIX_MCAST_GROUP, 1)))
		return -ENOMEM;
	group->members[group->count++] = qp;
	qp->mcast_groups++;
	return 0;
}

static int leave(struct strix_mcast_group *group, struct strix_qp *qp)
{
	u32 i = member_index(group, qp);

	if (i == group->count)
		return -EINVAL;
	group->members[i] = group->members[--group->count];
	qp->mcast_groups--;
	if (!members_of_user(group, qp->user))
		strix_user_uncharge(qp->user, STRIX_MCAST_GROUP, 1);
	if (!group->count) {
		list_del(&group->node);
		kfree(group);
	}
	return 0;
}

void strix_mcast_leave_all(struct strix_qp *qp)
{
	struct strix_mcast_group *group, *next;

	if (qp->mcast_groups)
		list_for_each_entry_safe(group, next, &qp->dev->mcast_groups, node)
			leave(group, qp);
}

static int attach(struct ib_qp *ibqp, union ib_gid *gid, u16 lid)
{
	struct strix_mcast_group *spare __free(kfree) = kzalloc(sizeof(*spare), GFP_KERNEL_ACCOUNT);
	struct strix_qp *qp = to_qp(ibqp);
	struct strix_verbs *dev = qp->dev;
	struct strix_mcast_group *group;

	guard(strix_peer)(dev->peer);
	group = find_group(dev, gid->raw);
	if (group)
		return join(group, qp);
	if (!spare || join(spare, qp))
		return -ENOMEM;
	group = no_free_ptr(spare);
	group->gid = *gid;
	list_add(&group->node, &dev->mcast_groups);
	return 0;
}

static int detach(struct ib_qp *ibqp, union ib_gid *gid, u16 lid)
{
	struct strix_qp *qp = to_qp(ibqp);
	struct strix_mcast_group *group;

	guard(strix_peer)(qp->dev->peer);
	group = find_group(qp->dev, gid->raw);
	return group ? leave(group, qp) : -EINVAL;
}

const struct ib_device_ops strix_mcast_ops = {
	.attach_mcast = attach,
	.detach_mcast = detach,
};
