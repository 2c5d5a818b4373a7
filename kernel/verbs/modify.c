// SPDX-License-Identifier: GPL-2.0
/* Modifying a queue pair: check everything, then change everything. */
#include "verbs/dispatch.h"

#define MAX_TIMER_CODE	31
#define MAX_RETRIES	7

static bool values_valid(const struct ib_qp_attr *attr, int mask)
{
	return !((mask & IB_QP_PORT) && attr->port_num != STRIX_PORT) &&
	       !((mask & IB_QP_PKEY_INDEX) && attr->pkey_index) &&
	       !((mask & IB_QP_PATH_MTU) && ib_mtu_enum_to_int(attr->path_mtu) < 0) &&
	       !((mask & IB_QP_DEST_QPN) && attr->dest_qp_num > STRIX_QPN_MASK) &&
	       !((mask & IB_QP_TIMEOUT) && attr->timeout > MAX_TIMER_CODE) &&
	       !((mask & IB_QP_MIN_RNR_TIMER) && attr->min_rnr_timer > MAX_TIMER_CODE) &&
	       !((mask & IB_QP_RETRY_CNT) && attr->retry_cnt > MAX_RETRIES) &&
	       !((mask & IB_QP_RNR_RETRY) && attr->rnr_retry > MAX_RETRIES) &&
	       !((mask & IB_QP_MAX_QP_RD_ATOMIC) && attr->max_rd_atomic > STRIX_MAX_READS) &&
	       !((mask & IB_QP_MAX_DEST_RD_ATOMIC) && attr->max_dest_rd_atomic > STRIX_MAX_READS);
}

static void store_values(struct strix_qp *qp, const struct ib_qp_attr *attr, int mask)
{
	struct ib_qp_attr *own = &qp->attr;

	if (mask & IB_QP_ACCESS_FLAGS)
		own->qp_access_flags = attr->qp_access_flags;
	if (mask & IB_QP_QKEY)
		own->qkey = attr->qkey;
	if (mask & IB_QP_PATH_MTU)
		own->path_mtu = attr->path_mtu;
	if (mask & IB_QP_DEST_QPN)
		own->dest_qp_num = attr->dest_qp_num;
	if (mask & IB_QP_TIMEOUT)
		own->timeout = attr->timeout;
	if (mask & IB_QP_MIN_RNR_TIMER)
		own->min_rnr_timer = attr->min_rnr_timer;
	if (mask & IB_QP_RETRY_CNT)
		own->retry_cnt = attr->retry_cnt;
	if (mask & IB_QP_RNR_RETRY)
		own->rnr_retry = attr->rnr_retry;
	if (mask & IB_QP_MAX_QP_RD_ATOMIC)
		own->max_rd_atomic = attr->max_rd_atomic;
	if (mask & IB_QP_MAX_DEST_RD_ATOMIC)
		own->max_dest_rd_atomic = attr->max_dest_rd_atomic;
	if (mask & IB_QP_RQ_PSN)
		qp->resp.psn = attr->rq_psn & STRIX_PSN_MASK;
	if (mask & IB_QP_SQ_PSN)
		qp->req.next_psn = attr->sq_psn & STRIX_PSN_MASK;
	if (mask & IB_QP_AV) {
		own->ah_attr = attr->ah_attr;
		own->ah_attr.grh.sgid_attr = NULL;
	}
	if (mask & IB_QP_STATE)
		own->en_sqd_async_notify = (mask & IB_QP_EN_SQD_ASYNC_NOTIFY) &&
					   attr->en_sqd_async_notify;
}

static int transition(struct strix_qp *qp, const struct ib_qp_attr *attr, int mask,
		      const struct strix_address *address)
{
	enum ib_qp_state from, to;

	guard(strix_peer)(qp->dev->peer);
	from = qp->state;
	to = mask & IB_QP_STATE ? attr->qp_state : from;
	if ((u32)to > IB_QPS_ERR || !ib_modify_qp_is_ok(from, to, qp->ibqp.qp_type, mask) ||
	    ((mask & IB_QP_CUR_STATE) && attr->cur_qp_state != from))
		return -EINVAL;
	/* A connection cannot move to the other side of the cable, nor change while it drains. */
	if (from == IB_QPS_SQD && to == IB_QPS_SQD &&
	    (qp->draining || ((mask & IB_QP_AV) && address->local != qp->address.local)))
		return -EBUSY;

	store_values(qp, attr, mask);
	if (mask & IB_QP_AV)
		qp->address = *address;
	if (from == IB_QPS_SQE && to == IB_QPS_RTS) {
		/* What was posted before is still to be flushed, not sent. */
		if (strix_completer_retire(qp) || qp->req.tail != qp->req.head)
			return -EBUSY;
		qp->req.flushing = false;
	}
	strix_qp_set_state(qp, to);
	/* A program expects its flushed requests to be there once this call returns. */
	if (to == IB_QPS_ERR)
		strix_dispatch_serve(qp);
	return 0;
}

/* Whatever is in the queues is dropped. The indices carry on, so the provider need do nothing. */
static void reset(struct strix_qp *qp)
{
	struct strix_requester *req = &qp->req;
	struct strix_rq *rq = &qp->resp.rq;
	u32 index;

	strix_qp_quiesce(qp);

	guard(strix_peer)(qp->dev->peer);
	qp->attr = (struct ib_qp_attr){ .cap = qp->attr.cap, .port_num = STRIX_PORT };
	memset(&req->progress, 0, sizeof(req->progress));
	memset(&qp->resp.progress, 0, sizeof(qp->resp.progress));

	index = strix_queue_producer(&req->queue);
	req->tail = index;
	req->acked = index;
	req->next = index;
	req->head = index;
	strix_queue_free_up_to(&req->queue, index);
	strix_queue_want_doorbell(&req->queue);

	if (rq->queue.ring) {
		rq->consumer = strix_queue_producer(&rq->queue);
		rq->announced = 0;
		strix_queue_free_up_to(&rq->queue, rq->consumer);
		WRITE_ONCE(rq->queue.ring->signal, 0);
	}
}

static int modify_qp(struct ib_qp *ibqp, struct ib_qp_attr *attr, int mask, struct ib_udata *udata)
{
	struct strix_qp *qp = to_qp(ibqp);
	struct strix_address address = {};
	int err;

	if ((mask & ~IB_QP_ATTR_STANDARD_BITS) || (mask & IB_QP_ALT_PATH))
		return -EOPNOTSUPP;
	if (!values_valid(attr, mask))
		return -EINVAL;
	err = strix_udata_check(udata, 0);
	if (!err && (mask & IB_QP_AV))
		err = strix_address_resolve(qp->dev, &attr->ah_attr, &address);
	if (err)
		return err;
	if (address.multicast)
		return -EINVAL;

	guard(mutex)(&qp->modify_mutex);
	err = transition(qp, attr, mask, &address);
	if (!err && (mask & IB_QP_STATE) && attr->qp_state == IB_QPS_RESET)
		reset(qp);
	strix_peer_schedule(qp->dev->peer);
	return err;
}

const struct ib_device_ops strix_modify_ops = { .modify_qp = modify_qp };
