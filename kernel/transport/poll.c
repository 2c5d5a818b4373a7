// SPDX-License-Identifier: GPL-2.0
/*
 * Decides when the data path runs. One pass retires sent frames, takes in
 * received ones, lets the ULPs work and sends. Passes run from NAPI, which
 * interrupts and a timer schedule, and on the CPU of whoever posts work.
 */
#include <linux/sched/stat.h>

#include "compat.h"
#include "transport/peer.h"

/* Frames per pass and direction, which bounds how long the lock is held. */
#define PASS_FRAMES	64U
#define LANE_FRAMES	(PASS_FRAMES / STRIX_LINK_LANES)
#define RING_PASSES	(STRIX_RX_RING / LANE_FRAMES)

/* Outlasts the 128 us for which Linux 6.12 holds the next interrupt back. */
#define SPIN_NS		(160 * NSEC_PER_USEC)
#define SPIN_WORTH_NS	(4 * SPIN_NS)

/* Interrupts get lost, so the rings are looked at this often: after traffic, and otherwise. */
#define BUSY_TICK_NS	(4 * NSEC_PER_MSEC)
#define IDLE_TICK_NS	(100 * NSEC_PER_MSEC)

#define STALL_NS	NSEC_PER_SEC

struct pass {
	bool moved;	/* a frame came or went */
	bool more;	/* another pass has work at once */
};

u64 strix_peer_now(const struct strix_peer *peer)
{
	return peer->now;
}

bool strix_peer_caught_up(const struct strix_peer *peer)
{
	return peer->caught_up;
}

/* Does another pass follow this one at once? */
bool strix_peer_is_spinning(const struct strix_peer *peer)
{
	return peer->spinning;
}

/* While a kick is expected before the caller's deadline, the rings' interrupts stay masked. */
void strix_peer_expect_kick(struct strix_peer *peer, bool expected)
{
	peer->kick_expected = expected;
}

/* A frame is expected before @when, so even a program's CPU is best spent looking for it. */
void strix_peer_spin_until(struct strix_peer *peer, u64 when)
{
	peer->spin_until = when;
}

/* This pass has raised another softirq, which spinning would keep from running. */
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

static void clean_tx(struct strix_peer *peer, struct pass *pass)
{
	for (u32 i = 0; i < STRIX_LANES; i++) {
		struct strix_lane_io *io = &peer->lane_io[i];

		if (!io->lane || io->stalled)
			continue;
		pass->moved |= strix_lane_io_clean_tx(peer, io);
		if (io->tx_pausing && !strix_ring_pending(&io->lane->tx)) {
			io->tx_pausing = false;
			strix_peer_kick_links(peer, false);
		}
		/* Somebody waits for those pages. A stall that holds none may pass by itself. */
		if (io->tx_refs && peer->now - io->tx_moved_at > STALL_NS) {
			io->stalled = true;
			strix_peer_kick_links(peer, false);
		}
	}
}

static bool receiving(const struct strix_lane_io *io)
{
	return io->lane && !io->rx_stalled;
}

static void clean_rx(struct strix_peer *peer, struct pass *pass)
{
	for (u32 i = 0; i < STRIX_LANES; i++) {
		u32 count;

		if (!receiving(&peer->lane_io[i]))
			continue;
		count = strix_lane_io_clean_rx(peer, i, LANE_FRAMES);
		pass->moved |= count > 0;
		pass->more |= count == LANE_FRAMES;
	}
}

/* Only after all lanes are cleaned: a frame on one can release the buffers of another. */
static void refill_rx(struct strix_peer *peer, struct pass *pass)
{
	for (u32 i = 0; i < STRIX_LANES; i++)
		if (receiving(&peer->lane_io[i]))
			pass->more |= strix_lane_io_refill_rx(peer, i);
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

/* Returns true if that has given a flow something to send, and there may be room for it. */
static bool poll_local(struct strix_peer *peer)
{
	for (u32 id = 0; id < STRIX_ULPS; id++)
		if (peer->ulps[id] && peer->ulps[id]->poll_local)
			peer->ulps[id]->poll_local(peer->ulps[id]);
	return !peer->blocked && strix_fair_next(&peer->fresh);
}

static u64 ulps_deadline(struct strix_peer *peer)
{
	u64 deadline = STRIX_NEVER;

	for (u32 id = 0; id < STRIX_ULPS; id++)
		if (peer->ulps[id] && peer->ulps[id]->deadline)
			deadline = min(deadline, peer->ulps[id]->deadline(peer->ulps[id]));
	return deadline;
}

/* The timer is only ever brought forward, so steady traffic programs it once per tick. */
static void arm_timer(struct strix_peer *peer, u64 wanted)
{
	u64 when = min(strix_session_deadline(&peer->session), strix_ddp_rx_deadline(peer));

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

static struct pass poll_pass(struct strix_peer *peer, bool receive)
{
	struct pass pass = {};
	u64 sent = peer->session.stats.tx_frames, wanted;

	peer->now = ktime_get_ns();

	clean_tx(peer, &pass);
	if (receive)
		clean_rx(peer, &pass);
	/* Under a stream that never pauses, all that was in the rings some passes ago will do. */
	peer->caught_up = receive && (!pass.more || ++peer->busy_passes % RING_PASSES == 0);
	if (strix_ddp_rx_poll(peer) || receive)
		refill_rx(peer, &pass);
	if (peer->caught_up)
		strix_session_tick(&peer->session, peer->now);
	for (u32 id = 0; id < STRIX_ULPS; id++)
		if (peer->ulps[id])
			peer->ulps[id]->poll(peer->ulps[id]);
	pass.more |= strix_scheduler_run(peer, PASS_FRAMES);
	pass.more |= strix_ddp_tx_send(peer, LANE_FRAMES);
	strix_session_flush(&peer->session, peer->now);
	pass.more |= poll_local(peer);

	pass.moved |= peer->session.stats.tx_frames != sent;
	if (pass.moved) {
		/* Spin only while traffic is dense enough for a spin to meet it. */
		peer->spin_ns = peer->now - peer->active_at < SPIN_WORTH_NS ? SPIN_NS : 0;
		peer->active_at = peer->now;
	}
	wanted = ulps_deadline(peer);
	pass.more |= wanted <= peer->now;
	pass_events(peer);
	arm_timer(peer, wanted);
	return pass;
}

/*
 * Returns true if it unmasked any ring. TX interrupts stay masked unless
 * something waits for room in that ring.
 */
static bool unmask(struct strix_peer *peer)
{
	bool unmasked = false;

	for (u32 i = 0; i < STRIX_LANES; i++) {
		struct strix_lane_io *io = &peer->lane_io[i];

		if (!io->lane)
			continue;
		if (!io->rx_stalled)
			unmasked |= strix_ring_unmask(&io->lane->rx);
		if (peer->blocked && !io->stalled && strix_ring_pending(&io->lane->tx))
			unmasked |= strix_ring_unmask(&io->lane->tx);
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

/* Arranges for the next pass. Returns true if the rings need one more look first. */
static bool rearm(struct strix_peer *peer)
{
	u64 until = strix_moderation_deadline(peer);

	peer->yield = false;
	peer->spin_until = 0;
	/* Unmasking reads a register, which the reply should not wait for. */
	peer->left_masked = peer->kick_expected;
	if (until)
		arm_timer(peer, until);
	return !until && !peer->left_masked && unmask(peer);
}

static int napi_poll(struct napi_struct *napi, int budget)
{
	struct strix_peer *peer = container_of(napi, struct strix_peer, napi);
	u64 start = 0;

	for (;;) {
		struct pass pass;
		bool spare, spin, again = false;

		spin_lock(&peer->lock);
		spare = cpu_is_spare();
		peer->spinning = spare && peer->spin_ns;
		pass = poll_pass(peer, true);
		start = start ?: peer->now;
		spin = spare && peer->now - peer->active_at < peer->spin_ns;
		spin |= peer->now < peer->spin_until && !cpu_is_wanted();
		spin &= !peer->yield;
		if (!spin && !pass.more)
			again = rearm(peer);
		/* Others on this CPU's poll list get their turn. */
		pass.more |= (spin || again) && peer->now - start > SPIN_NS;
		spin_unlock(&peer->lock);

		if (pass.more)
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

/* Has NAPI run a pass: at once, unless the caller has bottom halves off. Any context. */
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

/* Runs a pass here and now if it can, and otherwise soon. Any context, even under the lock. */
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

		more = poll_pass(peer, false).more;
		/* Only NAPI unmasks. A blocked flow needs the TX interrupt. */
		more |= peer->left_masked || (peer->blocked && !was_blocked);
		spin_unlock(&peer->lock);
	}
	if (more)
		napi_schedule(&peer->napi);
	local_bh_enable();
}

int strix_poll_init(struct strix_peer *peer)
{
	peer->napi_dev = alloc_netdev_dummy(0);
	if (!peer->napi_dev)
		return -ENOMEM;
	hrtimer_setup(&peer->timer, timer_fired, CLOCK_MONOTONIC, HRTIMER_MODE_ABS);
	netif_napi_add(peer->napi_dev, &peer->napi, napi_poll);
	napi_enable(&peer->napi);
	return 0;
}

/* Nothing may kick the peer any more. */
void strix_poll_destroy(struct strix_peer *peer)
{
	napi_disable(&peer->napi);
	hrtimer_cancel(&peer->timer);
	netif_napi_del(&peer->napi);
	free_netdev(peer->napi_dev);
}
