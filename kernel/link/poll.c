// SPDX-License-Identifier: GPL-2.0
/*
 * The poll loop, which decides when its owner works on the rings. Passes run
 * from NAPI, which interrupts and a timer schedule, and on the CPU of whoever
 * has work for them.
 *
 * A CPU drains a ring faster than the cable fills it, and would take an
 * interrupt for nearly every frame. So while frames are sure to follow, the rings
 * stay masked and the timer comes back for a batch. The controller's own
 * moderation would delay lone messages as well.
 */
#include <linux/export.h>

#include "compat.h"
#include "link/stock.h"

#define MAX_RINGS	8
#define RUN_PASSES	32

/* Interrupts get lost, so the rings are looked at this often: after traffic, and otherwise. */
#define BUSY_TICK_NS	(4 * NSEC_PER_MSEC)
#define IDLE_TICK_NS	(100 * NSEC_PER_MSEC)

/* Frames of one ring to time before any are waited for, so that no short message ever waits. */
#define SAMPLE_FRAMES	32U

struct polled_ring {
	struct strix_ring *ring;
	bool is_tx;
	u32 moves;			/* descriptors posted and completed, as of the last pass */
	u32 sampled;			/* those completed when the sample began */
};

struct strix_poll {
	spinlock_t *lock;		/* the owner's; guards all down to @napi */
	strix_pass_fn *pass;
	void *owner;
	struct polled_ring rings[MAX_RINGS];
	u32 ring_count;
	struct strix_pass last;
	u64 active_at;			/* when a frame last came or went */
	u64 timer_at;

	/* Interrupt moderation */
	u64 frame_ns;			/* 0 until known */
	u64 sampled_at;
	u64 deferred_at;
	u64 deferred_until;

	struct napi_struct napi;
	struct net_device *napi_dev;
	struct hrtimer timer;
};

/* The timer is only ever brought forward, so steady traffic programs it once per tick. */
static void arm_timer(struct strix_poll *poll, u64 when)
{
	if (when == STRIX_NEVER || (poll->timer_at > poll->last.now && poll->timer_at <= when))
		return;
	poll->timer_at = when;
	hrtimer_start(&poll->timer, ns_to_ktime(when), HRTIMER_MODE_ABS);
}

/* Returns true if another pass has work at once. */
static bool run_pass(struct strix_poll *poll, u32 budget)
{
	struct strix_pass *pass = &poll->last;
	u64 tick = STRIX_NEVER;

	*pass = (struct strix_pass){ .now = ktime_get_ns(), .budget = budget, .deadline = tick };
	poll->pass(poll->owner, pass);

	for (u32 i = 0; i < poll->ring_count; i++) {
		struct polled_ring *polled = &poll->rings[i];
		u32 moves = 2 * strix_ring_completed(polled->ring) + strix_ring_pending(polled->ring);

		if (moves != polled->moves)
			poll->active_at = pass->now;
		polled->moves = moves;
		tick = pass->now + IDLE_TICK_NS;
	}
	if (pass->now - poll->active_at < IDLE_TICK_NS)
		tick = pass->now + BUSY_TICK_NS;
	if (pass->more || pass->deadline <= pass->now)
		return true;
	arm_timer(poll, min(pass->deadline, tick));
	return false;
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

/*
 * Arranges for an interrupt or the timer to bring the next pass. Returns true if
 * the rings need one more look first: a completion on a masked ring may raise no
 * interrupt. A TX ring stays masked unless its owner waits for it.
 */
static bool rearm(struct strix_poll *poll)
{
	u64 until = moderate(poll);
	bool unmasked = false;

	if (until) {
		arm_timer(poll, until);
		return false;
	}
	for (u32 i = 0; i < poll->ring_count; i++) {
		struct strix_ring *ring = poll->rings[i].ring;

		if (!poll->rings[i].is_tx || (poll->last.awaits_tx && strix_ring_pending(ring)))
			unmasked |= strix_ring_unmask(ring);
	}
	return unmasked;
}

static int napi_poll(struct napi_struct *napi, int budget)
{
	struct strix_poll *poll = container_of(napi, struct strix_poll, napi);
	int done;

	if (!budget)
		return 0;

	guard(spinlock)(poll->lock);
	if (run_pass(poll, budget))
		return budget;
	done = min_t(int, poll->last.received, budget - 1);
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

/* Has NAPI run a pass: at once, unless the caller has bottom halves off. */
void strix_poll_schedule(struct strix_poll *poll)
{
	if (irqs_disabled() || in_hardirq()) {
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

	if (!irqs_disabled() && !in_hardirq() && spin_trylock_bh(poll->lock)) {
		bool awaited_tx = poll->last.awaits_tx;

		/* A pass that takes nothing in does not unmask, so NAPI has to. */
		more = run_pass(poll, 0) || (poll->last.awaits_tx && !awaited_tx);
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

static void start_ring(struct strix_poll *poll, struct strix_ring *ring, bool is_tx)
{
	strix_ring_start(ring, &poll->napi);

	guard(spinlock_bh)(poll->lock);
	poll->rings[poll->ring_count++] = (struct polled_ring){ ring, is_tx };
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
		*polled = poll->rings[--poll->ring_count];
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

struct strix_poll *strix_poll_create(spinlock_t *lock, strix_pass_fn *pass, void *owner)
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
	poll->pass = pass;
	poll->owner = owner;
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
	/* The last poll completes under the lock, and may then still arm the timer. */
	scoped_guard(spinlock_bh, poll->lock)
		poll->timer_at = 0;
	hrtimer_cancel(&poll->timer);
	netif_napi_del(&poll->napi);
	free_netdev(poll->napi_dev);
	kfree(poll);
}
EXPORT_SYMBOL_GPL(strix_poll_destroy);
