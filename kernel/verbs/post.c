// SPDX-License-Identifier: GPL-2.0
/* The doorbell for programs, and posting for kernel clients, from any context. */
#include "verbs/dispatch.h"

static int describe(struct strix_qp *qp, const struct ib_send_wr *wr, struct strix_abi_send *entry)
{
	*entry = (struct strix_abi_send){
		.wr_id = wr->wr_id,
		.opcode = wr->opcode,
		.flags = wr->send_flags & STRIX_SEND_FLAGS,
		.imm_data = wr->ex.imm_data,
	};

	switch (wr->opcode) {
	case IB_WR_SEND:
	case IB_WR_SEND_WITH_IMM:
		if (strix_qp_service(qp) == STRIX_UD) {
			entry->ud.ah = strix_ah_number(ud_wr(wr)->ah);
			entry->ud.qpn = ud_wr(wr)->remote_qpn;
			entry->ud.qkey = ud_wr(wr)->remote_qkey;
		}
		return 0;
	case IB_WR_SEND_WITH_INV:
	case IB_WR_LOCAL_INV:
		return 0;
	case IB_WR_RDMA_WRITE:
	case IB_WR_RDMA_WRITE_WITH_IMM:
	case IB_WR_RDMA_READ:
		entry->remote_addr = rdma_wr(wr)->remote_addr;
		entry->rkey = rdma_wr(wr)->rkey;
		return 0;
	case IB_WR_ATOMIC_CMP_AND_SWP:
	case IB_WR_ATOMIC_FETCH_AND_ADD:
		entry->remote_addr = atomic_wr(wr)->remote_addr;
		entry->rkey = atomic_wr(wr)->rkey;
		entry->atomic.compare_add = atomic_wr(wr)->compare_add;
		entry->atomic.swap = atomic_wr(wr)->swap;
		return 0;
	case IB_WR_REG_MR:
		/* Clients change these after mapping, and again once the request is posted. */
		entry->remote_addr = reg_wr(wr)->mr->iova;
		entry->bind.length = reg_wr(wr)->mr->length;
		entry->bind.new_rkey = reg_wr(wr)->key;
		entry->bind.access = reg_wr(wr)->access;
		return 0;
	default:
		return -EOPNOTSUPP;
	}
}

static int add_data(const struct strix_send_limits *limits, const struct ib_send_wr *wr,
		    struct strix_abi_send *entry)
{
	void *data = entry + 1;

	/* Clients leave the count unset in requests that carry nothing. */
	if (!strix_request_kind(entry->opcode).op)
		return 0;
	if (!(entry->flags & STRIX_SEND_INLINE)) {
		if ((u32)wr->num_sge > limits->max_sge)
			return -EINVAL;
		entry->num_sge = wr->num_sge;
		memcpy(data, wr->sg_list, wr->num_sge * sizeof(struct ib_sge));
		return 0;
	}
	for (int i = 0; i < wr->num_sge; i++) {
		const struct ib_sge *sge = &wr->sg_list[i];

		if (sge->length > limits->max_inline - entry->inline_length)
			return -EINVAL;
		memcpy(data + entry->inline_length, ib_virt_dma_to_ptr(sge->addr), sge->length);
		entry->inline_length += sge->length;
	}
	return 0;
}

/* A QP in error takes requests too, and flushes them: draining waits for that. */
static int enqueue(struct strix_qp *qp, const struct ib_send_wr *wr, const struct ib_send_wr **bad)
{
	struct strix_requester *req = &qp->req;

	guard(spinlock_irqsave)(&req->post_lock);
	for (; wr; wr = wr->next) {
		u32 producer = req->queue.ring->producer;
		struct strix_abi_send *entry = strix_queue_slot(&req->queue, producer);
		int err;

		*bad = wr;
		if (READ_ONCE(qp->state) < IB_QPS_RTS)
			return -EINVAL;
		if (strix_queue_full(&req->queue))
			return -ENOMEM;
		err = describe(qp, wr, entry) ?: add_data(&req->limits, wr, entry);
		if (err)
			return err;
		strix_queue_publish(&req->queue, producer + 1);
	}
	return 0;
}

/* A kernel client may hold a lock that its own handlers take, so its pass is left to NAPI. */
static void ring_if_needed(struct strix_qp *qp, const struct strix_queue *queue)
{
	if (!strix_queue_needs_doorbell(queue))
		return;
	strix_dispatch_ring(qp);
	strix_peer_schedule(qp->dev->peer);
}

static int post_send(struct ib_qp *ibqp, const struct ib_send_wr *wr, const struct ib_send_wr **bad)
{
	struct strix_qp *qp = to_qp(ibqp);
	int err;

	if (qp->req.limits.kernel) {
		err = enqueue(qp, wr, bad);
		ring_if_needed(qp, &qp->req.queue);
		return err;
	}

	/* A program's requests come only through its mapped queue. */
	if (wr) {
		*bad = wr;
		return -EINVAL;
	}
	strix_dispatch_ring(qp);
	strix_peer_kick(qp->dev->peer);
	return 0;
}

/* Programs cannot get here: the command is not in the device's mask. */
static int post_recv(struct ib_qp *ibqp, const struct ib_recv_wr *wr, const struct ib_recv_wr **bad)
{
	struct strix_qp *qp = to_qp(ibqp);
	int err;

	if (ibqp->srq || READ_ONCE(qp->state) == IB_QPS_RESET) {
		*bad = wr;
		return -EINVAL;
	}
	err = strix_rq_post(&qp->resp.rq, wr, bad);
	ring_if_needed(qp, &qp->resp.rq.queue);
	return err;
}

const struct ib_device_ops strix_post_ops = {
	.post_send = post_send,
	.post_recv = post_recv,
};
