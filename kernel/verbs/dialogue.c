// SPDX-License-Identifier: GPL-2.0
/*
 * Spots a QP that replies to each message at once, and sends its ACK in the
 * same frame as the reply. That halves the interrupts of a request and response
 * exchange. It is done only where interrupts are what the exchange costs: on a
 * CPU that has no time to spin. A wrong guess delays one ACK by a few round
 * trips.
 *
 * If the peer answers each reply as promptly, and the program posts nothing
 * else meanwhile, it is only waiting. The doorbell then looks for the answer
 * itself, and the exchange needs no interrupt at all: Linux 6.12 would hold
 * each back for 128 us. A wrong guess costs the program the same few round
 * trips.
 */
#include "verbs/dispatch.h"

#define FIRST_STREAK	4U
#define MAX_MISSES	8U

/* This many right guesses save more than a wrong one costs. */
#define HITS_TO_FORGIVE	16U

/* A short round trip leaves out the two interrupts and the system call of a reply. */
static u64 hold_time(const struct strix_dialogue *dialogue)
{
	return min_t(u64, 3 * dialogue->round_trip, 2 * NSEC_PER_MSEC);
}

static void release(struct strix_verbs *dev)
{
	struct strix_qp *qp = dev->held_ack;

	dev->held_ack = NULL;
	strix_peer_expect_kick(dev->peer, false);
	strix_flow_wake(dev->peer, &qp->resp.flow);
}

static void distrust(struct strix_dialogue *dialogue)
{
	dialogue->misses = min(dialogue->misses + 1, MAX_MISSES);
	dialogue->hits = 0;
}

static void miss(struct strix_qp *qp)
{
	struct strix_dialogue *dialogue = &qp->dialogue;

	dialogue->streak = 0;
	if (qp->dev->held_ack != qp)
		return;
	distrust(dialogue);
	release(qp->dev);
}

static void count_exchange(struct strix_qp *qp)
{
	struct strix_dialogue *dialogue = &qp->dialogue;
	struct strix_verbs *dev = qp->dev;
	bool prompt = dev->last_poster == qp->ibqp.qp_num &&
		      strix_peer_now(dev->peer) - dialogue->posted_at <= hold_time(dialogue);

	if (dialogue->awaited && !prompt)
		distrust(dialogue);
	dialogue->awaited = false;
	dialogue->exchanges = prompt ? min(dialogue->exchanges + 1, FIRST_STREAK << MAX_MISSES) : 0;
	strix_peer_spin_until(dev->peer, 0);
}

/* A message from the peer wants its ACK. Returns true if that is held back for now. */
bool strix_dialogue_heard(struct strix_qp *qp)
{
	struct strix_dialogue *dialogue = &qp->dialogue;
	struct strix_verbs *dev = qp->dev;

	count_exchange(qp);
	if (dialogue->heard_at)
		miss(qp);
	dialogue->heard_at = strix_peer_now(dev->peer);

	/* A program that waits for its own completion first would wait for a held ACK too. */
	if (dialogue->streak < FIRST_STREAK << dialogue->misses || qp->req.acked != qp->req.head ||
	    strix_peer_is_spinning(dev->peer) || dev->held_ack)
		return false;
	dev->held_ack = qp;
	dev->held_until = strix_peer_now(dev->peer) + hold_time(dialogue);
	strix_peer_expect_kick(dev->peer, true);
	return true;
}

/* The requester has taken a request. */
void strix_dialogue_posted(struct strix_qp *qp)
{
	struct strix_dialogue *dialogue = &qp->dialogue;
	u64 now = strix_qp_now(qp);

	if (dialogue->heard_at && now - dialogue->heard_at <= hold_time(dialogue))
		dialogue->streak = min(dialogue->streak + 1, FIRST_STREAK << MAX_MISSES);
	else if (dialogue->heard_at)
		dialogue->streak = 0;
	else if (now != dialogue->posted_at)
		dialogue->exchanges = 0;
	dialogue->heard_at = 0;
	dialogue->posted_at = now;
	qp->dev->last_poster = qp->ibqp.qp_num;
	if (qp->dev->held_ack != qp)
		return;

	release(qp->dev);
	if (++dialogue->hits == HITS_TO_FORGIVE)
		dialogue->misses = 0;
	dialogue->awaited = dialogue->exchanges >= FIRST_STREAK << dialogue->misses;
	if (dialogue->awaited)
		strix_peer_spin_until(qp->dev->peer, now + hold_time(dialogue));
}

/* Everything that was posted has been acknowledged. */
void strix_dialogue_acked(struct strix_qp *qp)
{
	struct strix_dialogue *dialogue = &qp->dialogue;

	/* One that took no interrupt would make those that do look too slow to qualify. */
	if (!dialogue->awaited)
		dialogue->round_trip = min_not_zero(dialogue->round_trip + dialogue->round_trip / 8,
						    strix_qp_now(qp) - dialogue->posted_at);
}

void strix_dialogue_expire(struct strix_verbs *dev)
{
	if (dev->held_ack && strix_peer_now(dev->peer) >= dev->held_until)
		miss(dev->held_ack);
}

/* The QP stops responding, and sends its last ACK by other means. */
void strix_dialogue_end(struct strix_qp *qp)
{
	if (qp->dev->held_ack == qp)
		release(qp->dev);
	qp->dialogue = (struct strix_dialogue){};
}
