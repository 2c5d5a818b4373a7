// SPDX-License-Identifier: GPL-2.0
/*
 * Posting a receive makes no system call, so a queue that has waiters is polled.
 * That is one read of memory here, where asking again from the other host would
 * cost both hosts a frame and an interrupt.
 */
#include "verbs/rnr.h"

/* A receive is noticed within a quarter of the time since the last refusal, kept within these. */
#define MIN_POLL_NS	(20 * NSEC_PER_USEC)
#define MAX_POLL_NS	NSEC_PER_MSEC

/* Queues looked at and waiters woken in one poll, which bounds how long the lock is held. */
#define POLL_STEPS	64

static struct strix_rq *receive_queue(struct strix_qp *qp)
{
	return qp->ibqp.srq ? &to_srq(qp->ibqp.srq)->rq : &qp->resp.rq;
}

void strix_rnr_wait(struct strix_qp *qp)
{
	struct strix_rq *rq = receive_queue(qp);
	struct strix_verbs *dev = qp->dev;

	if (!list_empty(&qp->resp.waiter_node))
		return;
	list_add_tail(&qp->resp.waiter_node, &rq->waiters);
	if (list_empty(&rq->empty_node))
		strix_fair_add(&dev->empty_rqs, &qp->user->empty_rqs, &rq->empty_node);
	dev->refused_at = strix_peer_now(dev->peer);
	dev->rq_poll_at = min(dev->rq_poll_at, dev->refused_at + MIN_POLL_NS);
}

void strix_rnr_stop_waiting(struct strix_qp *qp)
{
	if (list_empty(&qp->resp.waiter_node))
		return;
	list_del_init(&qp->resp.waiter_node);
	if (list_empty(&receive_queue(qp)->waiters))
		list_del_init(&receive_queue(qp)->empty_node);
}

/*
 * Tells the oldest waiter's requester if a receive has been posted for it. That
 * is not set aside until the requester asks again, because it may be gone.
 */
static bool announce(struct strix_rq *rq)
{
	struct strix_qp *qp = list_first_entry(&rq->waiters, struct strix_qp, resp.waiter_node);

	if (rq->announced >= strix_rq_posted(rq))
		return false;
	rq->announced++;
	strix_rnr_stop_waiting(qp);
	qp->resp.ack_due = true;
	strix_responder_tx_wake(qp);
	return true;
}

void strix_rnr_poll(struct strix_verbs *dev)
{
	u64 now = strix_peer_now(dev->peer);
	bool found = false;

	if (now < strix_rnr_deadline(dev))
		return;
	for (u32 step = 0; step < POLL_STEPS; step++) {
		struct strix_fair_group *group = strix_fair_next(&dev->empty_rqs);
		struct strix_rq *rq;

		if (!group)
			break;
		rq = list_first_entry(&group->members, struct strix_rq, empty_node);
		list_move_tail(&rq->empty_node, &group->members);
		strix_fair_end_turn(&dev->empty_rqs, group);
		found |= announce(rq);
	}
	/* A program that has begun to post is likely to have posted more than one poll covers. */
	dev->rq_poll_at = now + clamp_t(u64, found ? 0 : (now - dev->refused_at) / 4, MIN_POLL_NS,
					MAX_POLL_NS);
}

u64 strix_rnr_deadline(struct strix_verbs *dev)
{
	return strix_fair_next(&dev->empty_rqs) ? dev->rq_poll_at : STRIX_NEVER;
}
