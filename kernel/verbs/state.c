// SPDX-License-Identifier: GPL-2.0
/* What entering each QP state sets in motion. All under the peer's lock, but for quiescing. */
#include "trace.h"
#include "verbs/dispatch.h"

/* Has the QP served in this round or the next. Outside a round, the caller kicks the peer. */
void strix_qp_schedule(struct strix_qp *qp)
{
	lockdep_assert_held(&qp->dev->peer->lock);
	if (list_empty(&qp->ready_node))
		list_add_tail(&qp->ready_node, &qp->dev->ready);
}

void strix_qp_set_timer(struct strix_qp *qp, u64 when)
{
	qp->timer_at = when;
	qp->dev->next_timer = min(qp->dev->next_timer, when);
	/* At the front, behind a walk of the list that may be under way. */
	if (list_empty(&qp->timed_node))
		list_add(&qp->timed_node, &qp->dev->timed);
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
		list_del_init(&qp->timed_node);
		strix_source_withdraw(qp->dev->peer, &qp->req.source);
	}
	if (!strix_qp_receives(qp))
		strix_answerer_give_up(qp);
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
	strix_source_settle(peer, &qp->req.source);
	strix_source_settle(peer, &qp->resp.source);

	scoped_guard(spinlock_bh, &peer->lock) {
		strix_dispatch_collect(qp->dev);
		list_del_init(&qp->ready_node);
	}
	strix_cq_purge(to_cq(qp->ibqp.send_cq), &qp->ibqp);
	strix_cq_purge(to_cq(qp->ibqp.recv_cq), &qp->ibqp);
}
