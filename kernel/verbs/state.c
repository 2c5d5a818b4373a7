// SPDX-License-Identifier: GPL-2.0
/* What entering each QP state sets in motion. All under the peer's lock, but for quiescing. */
#include "trace.h"
#include "verbs/dispatch.h"

/* Has the QP served in this pass or the next. Outside a pass, the caller kicks the peer. */
void strix_qp_schedule(struct strix_qp *qp)
{
	strix_peer_assert_locked(qp->dev->peer);
	if (!list_empty(&qp->ready_node))
		return;
	if (qp->address.local)
		strix_fair_add(&qp->dev->loopback, &qp->user->loopback, &qp->ready_node);
	else
		strix_fair_add(&qp->dev->ready, &qp->user->ready, &qp->ready_node);
}

void strix_qp_stop_timer(struct strix_qp *qp)
{
	if (timerqueue_node_queued(&qp->timer))
		timerqueue_del(&qp->dev->timers, &qp->timer);
}

void strix_qp_set_timer(struct strix_qp *qp, u64 when)
{
	strix_qp_stop_timer(qp);
	qp->timer.expires = ns_to_ktime(when);
	timerqueue_add(&qp->dev->timers, &qp->timer);
}

void strix_qp_event(struct strix_qp *qp, enum ib_event_type type)
{
	struct ib_event event = {
		.device = qp->ibqp.device,
		.element.qp = &qp->ibqp,
		.event = type,
	};

	if (qp->ibqp.event_handler)
		qp->ibqp.event_handler(&event, qp->ibqp.qp_context);
}

void strix_qp_set_state(struct strix_qp *qp, enum ib_qp_state state)
{
	enum ib_qp_state old = qp->state;

	if (state == old)
		return;
	trace_strix_qp_state(qp->ibqp.qp_num, old, state);
	WRITE_ONCE(qp->state, state);
	qp->draining = state == IB_QPS_SQD;
	qp->last_wqe_due = state == IB_QPS_ERR && qp->ibqp.srq;

	if (!strix_qp_sends(qp)) {
		strix_qp_stop_timer(qp);
		strix_flow_withdraw(qp->dev->peer, &qp->req.flow);
	}
	if (!strix_qp_receives(qp))
		strix_responder_tx_give_up(qp);
	strix_qp_schedule(qp);
}

/* An error that no completion reports. */
void strix_qp_fail(struct strix_qp *qp, enum ib_event_type why)
{
	if (qp->state == IB_QPS_ERR)
		return;
	strix_qp_set_state(qp, IB_QPS_ERR);
	strix_qp_event(qp, why);
}

/* For a QP in RESET. Sleeps until no descriptor points at what it sent, then unlists it. */
void strix_qp_quiesce(struct strix_qp *qp)
{
	struct strix_peer *peer = qp->dev->peer;

	strix_peer_schedule(peer);
	strix_flow_drain(peer, &qp->req.flow);
	strix_flow_drain(peer, &qp->resp.flow);

	scoped_guard(strix_peer, peer) {
		strix_dispatch_collect(qp->dev);
		list_del_init(&qp->ready_node);
	}
	strix_cq_purge(to_cq(qp->ibqp.send_cq), &qp->ibqp);
	strix_cq_purge(to_cq(qp->ibqp.recv_cq), &qp->ibqp);
}
