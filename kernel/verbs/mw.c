// SPDX-License-Identifier: GPL-2.0
/* Memory windows: a key of their own on part of an MR. Type 2 is the 2B of the specification. */
#include "verbs/mr.h"

struct strix_mw {
	struct ib_mw ibmw;
	struct strix_key key;
};

static struct strix_mw *to_mw(struct ib_mw *ibmw)
{
	return container_of(ibmw, struct strix_mw, ibmw);
}

static int alloc_mw(struct ib_mw *ibmw, struct ib_udata *udata)
{
	struct strix_verbs *dev = to_verbs(ibmw->device);
	struct strix_key *key = &to_mw(ibmw)->key;
	int err = strix_udata_check(udata, 0) ?:
		  strix_user_charge(strix_pd_user(ibmw->pd), STRIX_MW, 1);

	if (err)
		return err;
	key->kind = ibmw->type == IB_MW_TYPE_1 ? STRIX_KEY_WINDOW_1 : STRIX_KEY_WINDOW_2;
	key->pd = ibmw->pd;
	err = strix_key_publish(dev, key);
	if (err)
		strix_user_uncharge(strix_pd_user(ibmw->pd), STRIX_MW, 1);
	ibmw->rkey = key->value;
	return err;
}

static int dealloc_mw(struct ib_mw *ibmw)
{
	struct strix_verbs *dev = to_verbs(ibmw->device);

	guard(strix_peer)(dev->peer);
	strix_key_unbind(&to_mw(ibmw)->key);
	strix_key_withdraw(dev, &to_mw(ibmw)->key);
	strix_user_uncharge(strix_pd_user(ibmw->pd), STRIX_MW, 1);
	return 0;
}

static bool may_bind_to(const struct strix_key *target, const struct strix_abi_send *wr)
{
	u32 needed = IB_ACCESS_MW_BIND;

	if (wr->bind.access & (IB_ACCESS_REMOTE_WRITE | IB_ACCESS_REMOTE_ATOMIC))
		needed |= IB_ACCESS_LOCAL_WRITE;
	return target && target->kind == STRIX_KEY_USER && target->value == wr->bind.lkey &&
	       (target->access & needed) == needed &&
	       strix_key_covers(target, wr->remote_addr, wr->bind.length);
}

bool strix_mw_bind(struct ib_qp *qp, const struct strix_abi_send *wr)
{
	struct strix_verbs *dev = to_verbs(qp->device);
	struct strix_key *key = strix_key_find(dev, qp->pd, wr->rkey);
	const struct strix_key *target = strix_key_find(dev, qp->pd, wr->bind.lkey);
	bool zero_based = wr->bind.access & IB_ZERO_BASED;

	if (!key)
		return false;
	if (key->kind == STRIX_KEY_WINDOW_1 ? zero_based :
	    key->kind != STRIX_KEY_WINDOW_2 || key->valid || !wr->bind.length)
		return false;
	if (wr->bind.length && !may_bind_to(target, wr))
		return false;

	strix_key_unbind(key);
	key->value = (key->value & ~STRIX_KEY_VARIANT) | (wr->bind.new_rkey & STRIX_KEY_VARIANT);
	/* Binding nothing is how a type 1 window is invalidated. */
	if (!wr->bind.length)
		return true;

	key->access = wr->bind.access & STRIX_REMOTE_ACCESS;
	key->qpn = qp->qp_num;
	key->iova = zero_based ? 0 : wr->remote_addr;
	key->length = wr->bind.length;
	key->mr = target->mr;
	key->offset = target->offset + (wr->remote_addr - target->iova);
	key->valid = true;
	key->mr->windows++;
	return true;
}

const struct ib_device_ops strix_mw_ops = {
	.alloc_mw = alloc_mw,
	.dealloc_mw = dealloc_mw,
	INIT_RDMA_OBJ_SIZE(ib_mw, strix_mw, ibmw),
};
