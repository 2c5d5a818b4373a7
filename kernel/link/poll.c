// SPDX-License-Identifier: GPL-2.0
/*
 * The poll loop, which decides when its owner works on the rings. Passes run
 * from NAPI, which interrupts and a timer schedule, on the CPU of whoever has
 * work for them, and on that of whoever busy-polls.
 *
 * A program that waits for a completion busy-polls. For those that wait where we
 * cannot see them, a poller thread does, while their traffic is recent and a CPU
 * is spare. The rings then stay masked. Nobody says when a program has stopped
 * polling or the poller has been preempted, so a watchdog returns to interrupts.
 *
 * Without busy polling, a CPU drains a ring faster than the cable fills it, and
 * would take an interrupt for nearly every frame. So while frames are sure to
 * follow, the rings stay masked and the timer comes back for a batch. The
 * controller's own moderation would delay lone messages as well.
 */
#include <linux/export.h>
#include <linux/pm_qos.h>
#include <linux/rcupdate.h>
#include <linux/sched/stat.h>

#include "compat.h"
#include "link/stock.h"

#define MAX_RINGS	16
#define RUN_PASSES	32

/* Interrupts get lost, so the rings are looked at this often: after traffic, and otherwise. */
#define BUSY_TICK_NS	(4 * NSEC_PER_MSEC)
#define IDLE_TICK_NS	(100 * NSEC_PER_MSEC)

/* Frames of one ring to time before any are waited for, so that no short message ever waits. */
#define SAMPLE_FRAMES	32U

/* How long a demand lasts. The steps of a model come up to about 100 ms apart. */
#define DEMAND_NS	(250 * NSEC_PER_MSEC)
/* It allows the shallowest idle state, and none that powers a core down. */
#define CPU_LATENCY_US	10
/* Each time that the poller has to leave a CPU before its trial ends, it waits twice as long. */
#define POLLER_TRIAL_NS		NSEC_PER_MSEC
#define POLLER_LEAST_PAUSE_NS	(20 * NSEC_PER_USEC)
#define POLLER_LONGEST_PAUSE_NS	(20 * NSEC_PER_MSEC)

/* The watchdog waits for at most this many round trips, each taken to be within these times. */
#define WATCHDOG_ROUND_TRIPS	32
#define LEAST_ROUND_TRIP_NS	(8 * NSEC_PER_USEC)
#define LONGEST_ROUND_TRIP_NS	(BUSY_TICK_NS / WATCHDOG_ROUND_TRIPS)

struct polled_ring {
	struct strix_ring *ring;
	bool is_tx;
	u32 moves;			/* descriptors posted and completed, as of the last pass */
	u32 sampled;			/* those completed when the sample began */
};

struct strix_poll {
	spinlock_t *lock;		/* the owner's; guards all down to @napi */
	const struct strix_poll_ops *ops;
	void *owner;
	struct polled_ring rings[MAX_RINGS];
	u32 ring_count;
	struct strix_pass last;
	u64 active_at;			/* when a frame last came or went */
	u64 due_at;			/* of the next pass, even if no frame comes */
	u64 timer_at;

	/* Interrupt moderation */
	u64 frame_ns;			/* 0 until known */
	u64 sampled_at;
	u64 deferred_at;
	u64 deferred_until;

	/* Demands, and what meets them */
	u64 awake_until;
	u64 poller_until;
	u64 unattended_until;
	u64 poller_pause;
	u64 poller_paused_until;
	u64 round_trip;
	bool awake;			/* @latency_work is queued or running */
	bool has_poller;		/* likewise @poller */
	bool busy;			/* the rings are left to whoever busy-polls */

	struct napi_struct napi;
	struct net_device *napi_dev;
	struct hrtimer timer;
	struct hrtimer watchdog;
	struct workqueue_struct *wq;
	struct work_struct poller;
	struct delayed_work latency_work;
	struct pm_qos_request latency;

	/* Without the lock */
	bool watching;			/* @watchdog is set */
	u64 poller_at;			/* when the poller last looked; 0 unless it runs */
	u64 polled_at ____cacheline_aligned;	/* when a program last did */
	u64 polling_since;		/* without a break */
};

/* The timer is only ever brought forward, so steady traffic programs it once per tick. */
static void arm_timer(struct strix_poll *poll, u64 when)
{
	if (when == STRIX_NEVER || (poll->timer_at > poll->last.now && poll->timer_at <= when))
		return;
	poll->timer_at = when;
	hrtimer_start(&poll->timer, ns_to_ktime(when), HRTIMER_MODE_ABS);
}

static void take_demand(struct strix_poll *poll, const struct strix_pass *pass)
{
	u64 now = pass->now;

	if (pass->demand & STRIX_DEMAND_AWAKE) {
		poll->awake_until = now + DEMAND_NS;
		if (!poll->awake)
			queue_delayed_work(poll->wq, &poll->latency_work, 0);
		poll->awake = true;
	}
	if (pass->demand & STRIX_DEMAND_UNATTENDED)
		WRITE_ONCE(poll->unattended_until, now + DEMAND_NS);
	if (pass->demand & STRIX_DEMAND_POLLER)
		WRITE_ONCE(poll->poller_until, now + DEMAND_NS);
	if (now < poll->poller_until && !poll->has_poller && now >= poll->poller_paused_until &&
	    num_online_cpus() > 1) {
		poll->has_poller = true;
		queue_work(poll->wq, &poll->poller);
	}
	WRITE_ONCE(poll->round_trip, clamp_t(u64, pass->round_trip, LEAST_ROUND_TRIP_NS,
					     LONGEST_ROUND_TRIP_NS));
}

/* Returns true if another pass has work at once. */
static bool run_pass(struct strix_poll *poll, u32 budget)
{
	struct strix_pass pass = { .now = ktime_get_ns(), .budget = budget, .deadline = STRIX_NEVER };

	poll->ops->pass(poll->owner, &pass);
	for (u32 i = 0; i < poll->ring_count; i++) {
		struct polled_ring *polled = &poll->rings[i];
		u32 moves = 2 * strix_ring_completed(polled->ring) + strix_ring_pending(polled->ring);

		if (moves == polled->moves)
			continue;
		strix_ring_notify(polled->ring);
		WRITE_ONCE(poll->active_at, pass.now);
		polled->moves = moves;
	}
	take_demand(poll, &pass);

	if (pass.now - poll->active_at < IDLE_TICK_NS)
		pass.deadline = min(pass.deadline, pass.now + BUSY_TICK_NS);
	else if (poll->ring_count)
		pass.deadline = min(pass.deadline, pass.now + IDLE_TICK_NS);
	pass.more |= pass.deadline <= pass.now;
	poll->last = pass;
	/* What the last whole pass left undone is still due after one that only sends. */
	if (budget || poll->due_at)
		WRITE_ONCE(poll->due_at, pass.more ? 0 : pass.deadline);
	if (!pass.more && !poll->busy)
		arm_timer(poll, pass.deadline);
	return pass.more;
}

static void run_unlocked(struct strix_poll *poll)
{
	if (poll->ops->unlocked)
		poll->ops->unlocked(poll->owner);
}

/* Until when the poller may be counted on. */
static u64 poller_deadline(const struct strix_poll *poll)
{
	u64 at = READ_ONCE(poll->poller_at);

	return at ? at + WATCHDOG_ROUND_TRIPS * READ_ONCE(poll->round_trip) : 0;
}

/*
 * Until when the rings may be left to whoever busy-polls. A program is counted
 * on for about as long as it has polled, so a glance at its CQ delays nobody.
 */
static u64 busy_deadline(const struct strix_poll *poll, u64 now)
{
	u64 round_trip = READ_ONCE(poll->round_trip), at = READ_ONCE(poll->polled_at);
	s64 polled = at - READ_ONCE(poll->polling_since);

	if (polled < (s64)round_trip / 2 || now < READ_ONCE(poll->unattended_until))
		return poller_deadline(poll);
	return max(poller_deadline(poll),
		   at + min(2 * (polled + round_trip), WATCHDOG_ROUND_TRIPS * round_trip));
}

/* How far the busiest ring has moved since the sample began. With @restart, begins another. */
static u32 frames_sampled(struct strix_poll *poll, bool restart)
{
	u32 frames = 0;

	for (u32 i = 0; i < poll->ring_count; i++) {
		struct polled_ring *polled = &poll->rings[i];
		u32 completed = strix_ring_completed(polled->ring);

		frames = max(frames, completed - polled->sampled);
		if (restart)
			polled->sampled = completed;
	}
	if (restart)
		poll->sampled_at = poll->last.now;
	return frames;
}

/* Returns when to come back for a batch, or 0 to wait for an interrupt. */
static u64 moderate(struct strix_poll *poll)
{
	u64 now = poll->last.now, deferred_at = poll->deferred_at, delay;
	u32 ahead = poll->last.frames_ahead;

	if (ahead && now < poll->deferred_until)
		return poll->deferred_until;
	poll->deferred_at = now;

	if (!ahead || (poll->deferred_until && poll->active_at <= deferred_at) ||
	    now - poll->active_at >= BUSY_TICK_NS) {
		poll->sampled_at = 0;
		poll->frame_ns = 0;
	} else if (!poll->sampled_at) {
		frames_sampled(poll, true);
	} else if (frames_sampled(poll, false) >= SAMPLE_FRAMES) {
		u64 elapsed = now - poll->sampled_at;

		poll->frame_ns = div_u64(elapsed, frames_sampled(poll, true));
	}
	/* One stall in a sample must not leave the rings masked for long. */
	delay = min_t(u64, ahead * poll->frame_ns, BUSY_TICK_NS);
	poll->deferred_until = delay ? now + delay : 0;
	return poll->deferred_until;
}

static void mask_rings(struct strix_poll *poll)
{
	for (u32 i = 0; i < poll->ring_count; i++)
		strix_ring_mask(poll->rings[i].ring);
}

/*
 * Leaves the next pass to busy polling, or else to an interrupt or the timer.
 * Returns true if it has to come at once instead. A TX ring stays masked unless
 * its owner waits for it.
 */
static bool rearm(struct strix_poll *poll)
{
	u64 until = busy_deadline(poll, poll->last.now);
	bool again = false;

	WRITE_ONCE(poll->busy, until > poll->last.now);
	if (poll->busy) {
		mask_rings(poll);
		if (!READ_ONCE(poll->watching)) {
			WRITE_ONCE(poll->watching, true);
			hrtimer_start(&poll->watchdog, ns_to_ktime(until), HRTIMER_MODE_ABS);
		}
		return false;
	}
	if (!poll->due_at)
		return true;
	until = moderate(poll);
	arm_timer(poll, min_not_zero(until, poll->due_at));
	if (until)
		return false;
	for (u32 i = 0; i < poll->ring_count; i++) {
		struct strix_ring *ring = poll->rings[i].ring;

		if (!poll->rings[i].is_tx || (poll->last.awaits_tx && strix_ring_pending(ring)))
			again |= strix_ring_unmask(ring);
	}
	return again;
}

static int napi_poll(struct napi_struct *napi, int budget)
{
	struct strix_poll *poll = container_of(napi, struct strix_poll, napi);
	bool more;
	int done;

	if (!budget)
		return 0;
	scoped_guard(spinlock, poll->lock) {
		more = run_pass(poll, budget) && poll->last.now >= poller_deadline(poll);
		done = min_t(int, poll->last.received, budget - 1);
	}
	run_unlocked(poll);
	if (more)
		return budget;

	guard(spinlock)(poll->lock);
	/* If NAPI has been scheduled again meanwhile, that next poll unmasks. */
	if (napi_complete_done(napi, done) && rearm(poll))
		napi_schedule(napi);
	return done;
}

static enum hrtimer_restart timer_fired(struct hrtimer *timer)
{
	napi_schedule(&container_of(timer, struct strix_poll, timer)->napi);
	return HRTIMER_NORESTART;
}

static enum hrtimer_restart watchdog_fired(struct hrtimer *timer)
{
	struct strix_poll *poll = container_of(timer, struct strix_poll, watchdog);
	u64 now = ktime_get_ns(), until = busy_deadline(poll, now);

	if (until > now) {
		hrtimer_start(timer, ns_to_ktime(until), HRTIMER_MODE_ABS);
	} else {
		/* If rearm() has just relied on us, the pass that follows decides again. */
		WRITE_ONCE(poll->watching, false);
		napi_schedule(&poll->napi);
	}
	return HRTIMER_NORESTART;
}

/* Whether the caller may hold a lock of the irqsave kind, which a pass could need too. */
static bool must_defer(void)
{
	return irqs_disabled() || in_hardirq() || strix_may_hold_rt_spinlock();
}

/* Has NAPI run a pass: at once, unless the caller has bottom halves off. */
void strix_poll_schedule(struct strix_poll *poll)
{
	if (must_defer()) {
		napi_schedule(&poll->napi);
		return;
	}
	local_bh_disable();
	napi_schedule(&poll->napi);
	local_bh_enable();
}

/* Runs a pass that only sends, here and now if the lock is free, and otherwise soon. */
void strix_poll_kick(struct strix_poll *poll)
{
	bool more = true;

	if (!must_defer() && spin_trylock_bh(poll->lock)) {
		bool awaited_tx = poll->last.awaits_tx;

		/* A pass that takes nothing in does not unmask, so NAPI has to. */
		more = run_pass(poll, 0) || (poll->last.awaits_tx && !awaited_tx && !poll->busy);
		spin_unlock_bh(poll->lock);
	}
	if (more)
		strix_poll_schedule(poll);
}

/* Runs whole passes now. What is left after a few is NAPI's, so that any caller gets back. */
void strix_poll_run(struct strix_poll *poll)
{
	for (u32 i = 0; i < RUN_PASSES; i++) {
		scoped_guard(spinlock_bh, poll->lock)
			if (!run_pass(poll, NAPI_POLL_WEIGHT) && !rearm(poll))
				return;
		cond_resched();
	}
	strix_poll_schedule(poll);
}
EXPORT_SYMBOL_GPL(strix_poll_run);

/* Reads only what the controller and the last pass wrote, so an idle poll disturbs no other CPU. */
static bool has_work(struct strix_poll *poll, u64 now)
{
	bool awaits_tx = READ_ONCE(poll->last.awaits_tx);

	if (now >= READ_ONCE(poll->due_at) ||
	    (!READ_ONCE(poll->busy) && busy_deadline(poll, now) > now))
		return true;

	guard(rcu)();
	for (u32 i = 0; i < READ_ONCE(poll->ring_count); i++) {
		const struct polled_ring *polled = &poll->rings[i];
		const struct strix_ring *ring = READ_ONCE(polled->ring);

		if (ring && (awaits_tx || !READ_ONCE(polled->is_tx)) &&
		    strix_ring_has_completion(ring))
			return true;
	}
	return false;
}

static void busy_poll(struct strix_poll *poll, u64 now)
{
	local_bh_disable();
	if (has_work(poll, now) && spin_trylock(poll->lock)) {
		/* Or a frame that arrives during the first pass would still interrupt. */
		if (!poll->busy && busy_deadline(poll, now) > now)
			mask_rings(poll);
		run_pass(poll, NAPI_POLL_WEIGHT);
		if (rearm(poll))
			napi_schedule(&poll->napi);
		spin_unlock(poll->lock);
	}
	run_unlocked(poll);
	local_bh_enable();
}

/* A program that waits for a frame looks for it once. */
void strix_poll_busy(struct strix_poll *poll)
{
	u64 now = ktime_get_ns(), round_trip = READ_ONCE(poll->round_trip);
	u64 last = now - min(now, WATCHDOG_ROUND_TRIPS / 4 * round_trip);

	/*
	 * Just after traffic, polling is counted on at once. An answer would otherwise
	 * interrupt within the half round trip that busy_deadline() asks for.
	 */
	if (READ_ONCE(poll->polled_at) < last)
		WRITE_ONCE(poll->polling_since,
			   READ_ONCE(poll->active_at) < last ? now : now - round_trip / 2);
	WRITE_ONCE(poll->polled_at, now);
	busy_poll(poll, now);
}

/* That program is about to sleep, and need not wait for the watchdog. */
void strix_poll_end_busy(struct strix_poll *poll)
{
	WRITE_ONCE(poll->polled_at, 0);
	if (READ_ONCE(poll->busy) && !READ_ONCE(poll->poller_at))
		strix_poll_schedule(poll);
}

/* It takes only a CPU that nothing else wants. Once it has had to leave one, a pass finds another. */
static void poller_work(struct work_struct *work)
{
	struct strix_poll *poll = container_of(work, struct strix_poll, poller);
	u64 began = ktime_get_ns(), now = began;

	for (; now < READ_ONCE(poll->poller_until) && single_task_running(); now = ktime_get_ns()) {
		cond_resched();
		WRITE_ONCE(poll->poller_at, now);
		busy_poll(poll, now);
		cpu_relax();
	}

	guard(spinlock_bh)(poll->lock);
	WRITE_ONCE(poll->poller_at, 0);
	poll->has_poller = false;
	poll->poller_pause = now - began >= POLLER_TRIAL_NS ? 0 :
			     clamp_t(u64, 2 * poll->poller_pause, POLLER_LEAST_PAUSE_NS,
				     POLLER_LONGEST_PAUSE_NS);
	poll->poller_paused_until = now + poll->poller_pause;
	napi_schedule(&poll->napi);
}

static void latency_work(struct work_struct *work)
{
	struct strix_poll *poll = container_of(work, struct strix_poll, latency_work.work);
	u64 now = ktime_get_ns();
	bool awake;

	scoped_guard(spinlock_bh, poll->lock) {
		awake = now < poll->awake_until;
		poll->awake = awake;
		if (awake)
			queue_delayed_work(poll->wq, &poll->latency_work,
					   nsecs_to_jiffies(poll->awake_until - now) + 1);
	}
	if (awake && !cpu_latency_qos_request_active(&poll->latency))
		cpu_latency_qos_add_request(&poll->latency, CPU_LATENCY_US);
	else if (!awake && cpu_latency_qos_request_active(&poll->latency))
		cpu_latency_qos_remove_request(&poll->latency);
}

static void start_ring(struct strix_poll *poll, struct strix_ring *ring, bool is_tx)
{
	strix_ring_start(ring, &poll->napi);

	guard(spinlock_bh)(poll->lock);
	poll->rings[poll->ring_count] = (struct polled_ring){ .is_tx = is_tx };
	/* Pairs with the dependent reads in has_work(). */
	smp_store_release(&poll->rings[poll->ring_count].ring, ring);
	WRITE_ONCE(poll->ring_count, poll->ring_count + 1);
}

/* Returns true if it was a TX ring. */
static bool stop_ring(struct strix_poll *poll, struct strix_ring *ring)
{
	struct polled_ring *polled = poll->rings;
	bool is_tx;

	scoped_guard(spinlock_bh, poll->lock) {
		while (polled->ring != ring)
			polled++;
		is_tx = polled->is_tx;
		WRITE_ONCE(poll->ring_count, poll->ring_count - 1);
		*polled = poll->rings[poll->ring_count];
		WRITE_ONCE(poll->rings[poll->ring_count].ring, NULL);
	}
	strix_ring_stop(ring);
	return is_tx;
}

/* The owner then posts RX buffers. */
void strix_poll_start_lane(struct strix_poll *poll, struct strix_lane *lane)
{
	start_ring(poll, lane->tx, true);
	start_ring(poll, lane->rx, false);
}
EXPORT_SYMBOL_GPL(strix_poll_start_lane);

/* The owner's passes must leave the lane alone by now. On return its rings hold no buffer. */
void strix_poll_stop_lane(struct strix_poll *poll, struct strix_lane *lane)
{
	stop_ring(poll, lane->tx);
	stop_ring(poll, lane->rx);
	/* The rings may be freed next, and has_work() looks at them without the lock. */
	if (poll->wq)
		synchronize_rcu_expedited();
}
EXPORT_SYMBOL_GPL(strix_poll_stop_lane);

/*
 * The only way to withdraw descriptors. It can hang the ring, so it is for
 * stalled ones. The owner's passes must leave the ring alone meanwhile.
 */
void strix_poll_restart_ring(struct strix_poll *poll, struct strix_ring *ring)
{
	start_ring(poll, ring, stop_ring(poll, ring));
}
EXPORT_SYMBOL_GPL(strix_poll_restart_ring);

/* @wq is unbound. Without one, nobody may busy-poll, and the passes may make no demand. */
struct strix_poll *strix_poll_create(spinlock_t *lock, const struct strix_poll_ops *ops,
				     void *owner, struct workqueue_struct *wq)
{
	struct strix_poll *poll = kzalloc(sizeof(*poll), GFP_KERNEL);

	if (!poll)
		return NULL;
	poll->napi_dev = alloc_netdev_dummy(0);
	if (!poll->napi_dev) {
		kfree(poll);
		return NULL;
	}
	poll->lock = lock;
	poll->ops = ops;
	poll->owner = owner;
	poll->wq = wq;
	poll->round_trip = LEAST_ROUND_TRIP_NS;
	poll->due_at = STRIX_NEVER;
	INIT_WORK(&poll->poller, poller_work);
	INIT_DELAYED_WORK(&poll->latency_work, latency_work);
	hrtimer_setup(&poll->watchdog, watchdog_fired, CLOCK_MONOTONIC, HRTIMER_MODE_ABS);
	hrtimer_setup(&poll->timer, timer_fired, CLOCK_MONOTONIC, HRTIMER_MODE_ABS);
	netif_napi_add(poll->napi_dev, &poll->napi, napi_poll);
	napi_enable(&poll->napi);
	return poll;
}
EXPORT_SYMBOL_GPL(strix_poll_create);

/* Its lanes must have stopped, and nothing may kick it any more. @poll may be NULL. */
void strix_poll_destroy(struct strix_poll *poll)
{
	if (!poll)
		return;
	napi_disable(&poll->napi);
	/* The last poll completes under the lock, and may then still set a timer. */
	scoped_guard(spinlock_bh, poll->lock) {
		WRITE_ONCE(poll->poller_until, 0);
		poll->awake_until = 0;
	}
	cancel_work_sync(&poll->poller);
	cancel_delayed_work_sync(&poll->latency_work);
	if (cpu_latency_qos_request_active(&poll->latency))
		cpu_latency_qos_remove_request(&poll->latency);
	hrtimer_cancel(&poll->watchdog);
	hrtimer_cancel(&poll->timer);
	netif_napi_del(&poll->napi);
	free_netdev(poll->napi_dev);
	kfree(poll);
}
EXPORT_SYMBOL_GPL(strix_poll_destroy);
