// SPDX-License-Identifier: GPL-2.0
/* Creating, querying and destroying queue pairs. */
#include "verbs/dispatch.h"

#define GSI_QPN		1
#define FIRST_QPN	16

static int service_of(enum ib_qp_type type, bool kernel)
{
	switch (type) {
	case IB_QPT_RC:
		return STRIX_RC;
	case IB_QPT_UC:
		return STRIX_UC;
	case IB_QPT_UD:
		return STRIX_UD;
	case IB_QPT_GSI:
		return kernel ? STRIX_UD : -EOPNOTSUPP;
	default:
		return -EOPNOTSUPP;
	}
}

static size_t wqes_size(const struct strix_requester *req)
{
	return (size_t)(req->queue.mask + 1) * req->wqe_size;
}

static int requester_create(struct strix_qp *qp, struct ib_qp_cap *cap, struct ib_udata *udata,
			    struct strix_abi_queue *abi)
{
	struct strix_requester *req = &qp->req;
	u32 sges = cap->max_send_sge * sizeof(struct strix_abi_sge);
	int err;

	if (cap->max_send_wr > STRIX_MAX_WR || cap->max_send_sge > STRIX_MAX_SGE ||
	    cap->max_inline_data > STRIX_MAX_INLINE)
		return -EINVAL;
	err = strix_queue_create(&req->queue, qp->user, cap->max_send_wr,
				 sizeof(struct strix_abi_send) + max(sges, cap->max_inline_data),
				 udata, abi);
	if (err)
		return err;
	req->queue.ring->signal = 1;

	/* Inline bytes take the place of the SGEs, so there is always that much room for them. */
	cap->max_inline_data = req->queue.stride - sizeof(struct strix_abi_send);
	req->limits.max_sge = cap->max_send_sge;
	req->limits.max_inline = cap->max_inline_data;
	req->wqe_size = sizeof(struct strix_wqe) + sges;
	req->wqes = strix_user_vzalloc(qp->user, wqes_size(req));
	return req->wqes ? 0 : -ENOMEM;
}

static int queues_create(struct strix_qp *qp, struct ib_qp_init_attr *init, struct ib_udata *udata)
{
	struct strix_abi_qp_resp resp = {};
	struct ib_qp_cap *cap = &init->cap;
	int err = requester_create(qp, cap, udata, &resp.send);

	if (init->srq) {
		cap->max_recv_wr = 0;
		cap->max_recv_sge = 0;
	} else if (!err) {
		err = strix_rq_create(&qp->resp.rq, qp->user, cap->max_recv_wr, cap->max_recv_sge,
				      udata, &resp.recv);
	}
	qp->attr.cap = *cap;
	return err ?: strix_udata_respond(udata, &resp, sizeof(resp));
}

static int publish(struct strix_qp *qp)
{
	struct strix_verbs *dev = qp->dev;
	int err;

	if (qp->ibqp.qp_type == IB_QPT_GSI) {
		qp->ibqp.qp_num = GSI_QPN;
		return xa_insert_bh(&dev->qps, GSI_QPN, qp, GFP_KERNEL);
	}
	/* The highest number stands for a multicast group. */
	err = xa_alloc_cyclic_bh(&dev->qps, &qp->ibqp.qp_num, qp,
				 XA_LIMIT(FIRST_QPN, STRIX_QPN_MASK - 1), &dev->next_qpn,
				 GFP_KERNEL);
	return min(err, 0);
}

static void qp_release(struct strix_qp *qp)
{
	strix_user_vfree(qp->user, qp->req.wqes, wqes_size(&qp->req));
	strix_queue_destroy(&qp->req.queue);
	strix_queue_destroy(&qp->resp.rq.queue);
	mutex_destroy(&qp->modify_mutex);
	strix_user_uncharge(qp->user, STRIX_QP, 1);
}

static int create_qp(struct ib_qp *ibqp, struct ib_qp_init_attr *init, struct ib_udata *udata)
{
	int err, service = service_of(init->qp_type, !udata);
	struct strix_qp *qp = to_qp(ibqp);

	if (service < 0 || init->create_flags || init->rwq_ind_tbl)
		return -EOPNOTSUPP;
	if (!init->send_cq || !init->recv_cq)
		return -EINVAL;
	qp->dev = to_verbs(ibqp->device);
	qp->user = strix_udata_user(ibqp->device, udata);
	err = strix_udata_check(udata, sizeof(struct strix_abi_qp_resp)) ?:
	      strix_user_charge(qp->user, STRIX_QP, 1);
	if (err)
		return err;

	mutex_init(&qp->modify_mutex);
	INIT_LIST_HEAD(&qp->ready_node);
	INIT_LIST_HEAD(&qp->resp.waiter_node);
	timerqueue_init(&qp->timer);
	spin_lock_init(&qp->req.post_lock);
	strix_flow_init(&qp->req.flow, &strix_requester_ops);
	strix_flow_init(&qp->resp.flow, &strix_responder_tx_ops);
	qp->req.flow.group = &qp->user->flows;
	qp->resp.flow.group = &qp->user->flows;
	qp->resp.zc.flow = &qp->resp.flow;
	qp->resp.ddp_zc.flow = &qp->resp.flow;
	qp->req.limits.service = service;
	qp->req.limits.kernel = !udata;
	qp->signal_all = init->sq_sig_type == IB_SIGNAL_ALL_WR;
	qp->attr.port_num = STRIX_PORT;

	err = queues_create(qp, init, udata) ?: publish(qp);
	if (err)
		qp_release(qp);
	return err;
}

static int destroy_qp(struct ib_qp *ibqp, struct ib_udata *udata)
{
	struct strix_qp *qp = to_qp(ibqp);

	scoped_guard(strix_peer, qp->dev->peer) {
		xa_erase(&qp->dev->qps, ibqp->qp_num);
		strix_mcast_leave_all(qp);
		strix_qp_set_state(qp, IB_QPS_RESET);
	}
	strix_qp_quiesce(qp);
	qp_release(qp);
	return 0;
}

static int query_qp(struct ib_qp *ibqp, struct ib_qp_attr *attr, int mask,
		    struct ib_qp_init_attr *init)
{
	struct strix_qp *qp = to_qp(ibqp);

	guard(strix_peer)(qp->dev->peer);
	*attr = qp->attr;
	attr->qp_state = qp->state;
	attr->cur_qp_state = qp->state;
	attr->sq_draining = qp->draining;
	attr->sq_psn = qp->req.next_psn;
	attr->rq_psn = qp->resp.psn;
	*init = (struct ib_qp_init_attr){
		.event_handler = ibqp->registered_event_handler,
		.qp_context = ibqp->qp_context,
		.send_cq = ibqp->send_cq,
		.recv_cq = ibqp->recv_cq,
		.srq = ibqp->srq,
		.cap = qp->attr.cap,
		.sq_sig_type = qp->signal_all ? IB_SIGNAL_ALL_WR : IB_SIGNAL_REQ_WR,
		.qp_type = ibqp->qp_type,
		.port_num = STRIX_PORT,
	};
	return 0;
}

const struct ib_device_ops strix_qp_ops = {
	.create_qp = create_qp,
	.destroy_qp = destroy_qp,
	.query_qp = query_qp,
	INIT_RDMA_OBJ_SIZE(ib_qp, strix_qp, ibqp),
};
