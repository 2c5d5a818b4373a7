// SPDX-License-Identifier: GPL-2.0
/*
 * Decides when the data path runs. A round retires sent frames, takes in
 * received ones, lets the channels work and sends. Rounds run from NAPI, which
 * interrupts and a timer schedule, and on the CPU of whoever posts work.
 */
#include <linux/sched/stat.h>

#include "compat.h"
#include "transport/peer.h"

/* Frames per round and direction, which bounds how long the lock is held. */
#define ROUND_FRAMES	64U
#define LANE_FRAMES	(ROUND_FRAMES / STRIX_LINK_LANES)
#define RING_ROUNDS	(STRIX_RX_RING / LANE_FRAMES)

/* Outlasts the 128 us for which Linux 6.12 holds the next interrupt back. */
#define SPIN_NS		(160 * NSEC_PER_USEC)
#define SPIN_WORTH_NS	(4 * SPIN_NS)

/* Interrupts get lost, so the rings are looked at this often: after traffic, and otherwise. */
#define BUSY_TICK_NS	(4 * NSEC_PER_MSEC)
#define IDLE_TICK_NS	(100 * NSEC_PER_MSEC)

#define STALL_NS	NSEC_PER_SEC

struct round {
	bool moved;	/* a frame came or went */
	bool more;	/* another round has work at once */
};

u64 strix_peer_now(const struct strix_peer *peer)
{
	return peer->now;
}

bool strix_peer_caught_up(const struct strix_peer *peer)
{
	return peer->caught_up;
}

/* Does another round follow this one at once? */
bool strix_peer_is_spinning(const struct strix_peer *peer)
{
	return peer->spinning;
}

/* While a kick is expected before the caller's deadline, the rings' interrupts stay masked. */
void strix_peer_expect_kick(struct strix_peer *peer, bool expected)
{
	peer->post_expected = expected;
}

/* A frame is expected before @when, so even a program's CPU is best spent looking for it. */
void strix_peer_spin_until(struct strix_peer *peer, u64 when)
{
	peer->answer_due = when;
}

/* This round has raised another softirq, which spinning would keep from running. */
void strix_peer_yield(struct strix_peer *peer)
{
	peer->yield = true;
}

void strix_peer_kick_links(struct strix_peer *peer, bool ping)
{
	lockdep_assert_held(&peer->lock);
	for (u32 i = 0; i < STRIX_LINKS; i++)
		if (peer->links[i])
			strix_link_kick(peer->links[i], ping);
}

static void reap(struct strix_peer *peer, struct round *round)
{
	for (u32 i = 0; i < STRIX_LANES; i++) {
		struct strix_berth *berth = &peer->berths[i];

		if (!berth->lane || berth->stalled)
			continue;
		round->moved |= strix_berth_reap(peer, berth);
		if (berth->tx_pausing && !strix_ring_pending(&berth->lane->tx)) {
			berth->tx_pausing = false;
			strix_peer_kick_links(peer, false);
		}
		/* Somebody waits for those pages. A stall that holds none may pass by itself. */
		if (berth->tx_claims && peer->now - berth->tx_moved_at > STALL_NS) {
			berth->stalled = true;
			strix_peer_kick_links(peer, false);
		}
	}
}

static bool receiving(const struct strix_berth *berth)
{
	return berth->lane && !berth->rx_stalled;
}

static void harvest(struct strix_peer *peer, struct round *round)
{
	for (u32 i = 0; i < STRIX_LANES; i++) {
		u32 count;

		if (!receiving(&peer->berths[i]))
			continue;
		count = strix_berth_harvest(peer, i, LANE_FRAMES);
		round->moved |= count > 0;
		round->more |= count == LANE_FRAMES;
	}
}

/* Only after the harvest: a frame on one lane can release the buffers of another. */
static void stock(struct strix_peer *peer, struct round *round)
{
	for (u32 i = 0; i < STRIX_LANES; i++)
		if (receiving(&peer->berths[i]))
			round->more |= strix_berth_stock(peer, i);
}

/* What the session cannot do itself needs process context, which the links have. */
static void pass_events(struct strix_peer *peer)
{
	u8 events = peer->session.events;

	if (!events)
		return;
	peer->session.events = 0;
	peer->hung |= !!(events & STRIX_EVENT_HUNG);
	strix_peer_kick_links(peer, events & STRIX_EVENT_ASK);
}

/* Returns true if that has given a source something to send, and there may be room for it. */
static bool poll_local(struct strix_peer *peer)
{
	for (u32 id = 0; id < STRIX_CHANNELS; id++)
		if (peer->channels[id] && peer->channels[id]->poll_local)
			peer->channels[id]->poll_local(peer->channels[id]);
	return !peer->blocked && strix_fair_next(&peer->fresh);
}

static u64 channels_deadline(struct strix_peer *peer)
{
	u64 deadline = STRIX_NEVER;

	for (u32 id = 0; id < STRIX_CHANNELS; id++)
		if (peer->channels[id] && peer->channels[id]->deadline)
			deadline = min(deadline, peer->channels[id]->deadline(peer->channels[id]));
	return deadline;
}

/* The timer is only ever brought forward, so steady traffic programs it once per tick. */
static void arm_timer(struct strix_peer *peer, u64 wanted)
{
	u64 when = min(strix_session_deadline(&peer->session), strix_landing_deadline(peer));

	if (wanted > peer->now)
		when = min(when, wanted);
	if (peer->session.running)
		when = min(when, peer->now + (peer->now - peer->active_at < IDLE_TICK_NS ?
					      BUSY_TICK_NS : IDLE_TICK_NS));
	else if (peer->links[0] || peer->links[1])
		when = min(when, peer->now + IDLE_TICK_NS);

	if (when == STRIX_NEVER || (peer->timer_at > peer->now && peer->timer_at <= when))
		return;
	peer->timer_at = when;
	hrtimer_start(&peer->timer, ns_to_ktime(when), HRTIMER_MODE_ABS);
}

static struct round run_round(struct strix_peer *peer, bool receive)
{
	struct round round = {};
	u64 sent = peer->session.stats.tx_frames, wanted;

	peer->now = ktime_get_ns();

	reap(peer, &round);
	if (receive)
		harvest(peer, &round);
	/* Under a stream that never pauses, all that was in the rings some rounds ago will do. */
	peer->caught_up = receive && (!round.more || ++peer->busy_rounds % RING_ROUNDS == 0);
	if (strix_landing_poll(peer) || receive)
		stock(peer, &round);
	if (peer->caught_up)
		strix_session_tick(&peer->session, peer->now);
	for (u32 id = 0; id < STRIX_CHANNELS; id++)
		if (peer->channels[id])
			peer->channels[id]->poll(peer->channels[id]);
	round.more |= strix_scheduler_run(peer, ROUND_FRAMES);
	round.more |= strix_offer_send(peer, LANE_FRAMES);
	strix_session_flush(&peer->session, peer->now);
	round.more |= poll_local(peer);

	round.moved |= peer->session.stats.tx_frames != sent;
	if (round.moved) {
		/* Spin only while traffic is dense enough for a spin to meet it. */
		peer->spin_ns = peer->now - peer->active_at < SPIN_WORTH_NS ? SPIN_NS : 0;
		peer->active_at = peer->now;
	}
	wanted = channels_deadline(peer);
	round.more |= wanted <= peer->now;
	pass_events(peer);
	arm_timer(peer, wanted);
	return round;
}

/*
 * Returns true if it unmasked any ring. TX interrupts stay masked unless
 * something waits for room in that ring.
 */
static bool unmask(struct strix_peer *peer)
{
	bool unmasked = false;

	for (u32 i = 0; i < STRIX_LANES; i++) {
		struct strix_berth *berth = &peer->berths[i];

		if (!berth->lane)
			continue;
		if (!berth->rx_stalled)
			unmasked |= strix_ring_unmask(&berth->lane->rx);
		if (peer->blocked && !berth->stalled && strix_ring_pending(&berth->lane->tx))
			unmasked |= strix_ring_unmask(&berth->lane->tx);
	}
	return unmasked;
}

static bool cpu_is_wanted(void)
{
	return need_resched() || local_softirq_pending();
}

/*
 * Spinning takes only time that nobody wants. Beside an application that polls
 * its queue on this CPU, it would delay the very reply that it waits for.
 */
static bool cpu_is_spare(void)
{
	if (cpu_is_wanted())
		return false;
	if (is_idle_task(current))
		return true;
	/* ksoftirqd, with nothing else to run. */
	return (current->flags & (PF_KTHREAD | PF_WQ_WORKER)) == PF_KTHREAD && is_percpu_thread() &&
	       single_task_running();
}

/* Arranges for the next round. Returns true if the rings need one more look first. */
static bool rest(struct strix_peer *peer)
{
	u64 until = strix_pace_rest(peer);

	peer->yield = false;
	peer->answer_due = 0;
	/* Unmasking reads a register, which the reply should not wait for. */
	peer->left_masked = peer->post_expected;
	if (until)
		arm_timer(peer, until);
	return !until && !peer->left_masked && unmask(peer);
}

static int engine_poll(struct napi_struct *napi, int budget)
{
	struct strix_peer *peer = container_of(napi, struct strix_peer, napi);
	u64 start = 0;

	for (;;) {
		struct round round;
		bool spare, spin, again = false;

		spin_lock(&peer->lock);
		spare = cpu_is_spare();
		peer->spinning = spare && peer->spin_ns;
		round = run_round(peer, true);
		start = start ?: peer->now;
		spin = spare && peer->now - peer->active_at < peer->spin_ns;
		spin |= peer->now < peer->answer_due && !cpu_is_wanted();
		spin &= !peer->yield;
		if (!spin && !round.more)
			again = rest(peer);
		/* Others on this CPU's poll list get their turn. */
		round.more |= (spin || again) && peer->now - start > SPIN_NS;
		spin_unlock(&peer->lock);

		if (round.more)
			return budget;
		if (!spin && !again)
			break;
		cpu_relax();
	}
	napi_complete_done(napi, 0);
	return 0;
}

static enum hrtimer_restart timer_fired(struct hrtimer *timer)
{
	napi_schedule(&container_of(timer, struct strix_peer, timer)->napi);
	return HRTIMER_NORESTART;
}

/* Has NAPI run a round: at once, unless the caller has bottom halves off. Any context. */
void strix_peer_schedule(struct strix_peer *peer)
{
	if (irqs_disabled() || in_hardirq()) {
		napi_schedule(&peer->napi);
		return;
	}
	local_bh_disable();
	napi_schedule(&peer->napi);
	local_bh_enable();
}

/* Runs a round here and now if it can, and otherwise soon. Any context, even under the lock. */
void strix_peer_kick(struct strix_peer *peer)
{
	bool more = true;

	if (irqs_disabled() || in_hardirq()) {
		napi_schedule(&peer->napi);
		return;
	}

	local_bh_disable();
	if (spin_trylock(&peer->lock)) {
		bool was_blocked = peer->blocked;

		more = run_round(peer, false).more;
		/* Only NAPI unmasks. A blocked source needs the TX interrupt. */
		more |= peer->left_masked || (peer->blocked && !was_blocked);
		spin_unlock(&peer->lock);
	}
	if (more)
		napi_schedule(&peer->napi);
	local_bh_enable();
}

int strix_engine_init(struct strix_peer *peer)
{
	peer->napi_dev = alloc_netdev_dummy(0);
	if (!peer->napi_dev)
		return -ENOMEM;
	hrtimer_setup(&peer->timer, timer_fired, CLOCK_MONOTONIC, HRTIMER_MODE_ABS);
	netif_napi_add(peer->napi_dev, &peer->napi, engine_poll);
	napi_enable(&peer->napi);
	return 0;
}

/* Nothing may kick the peer any more. */
void strix_engine_destroy(struct strix_peer *peer)
{
	napi_disable(&peer->napi);
	hrtimer_cancel(&peer->timer);
	netif_napi_del(&peer->napi);
	free_netdev(peer->napi_dev);
}
