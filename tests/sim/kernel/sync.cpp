// SPDX-License-Identifier: GPL-2.0
#include "shim/sync.h"

#include "engine/scheduler.h"
#include "kernel/lockdep.h"
#include "kernel/memory.h"

using namespace sim;

namespace {

constexpr Nanos kLockupAfter = kSecond;
constexpr Nanos kHungAfter = 120 * kSecond;

void pay_for(sim_lock& lock) {
    const void* cpu = &this_cpu();
    const bool moves = lock.last_cpu != nullptr && lock.last_cpu != cpu;
    lock.last_cpu = cpu;
    spend(moves ? costs().cache_line_move : costs().lock);
}

void release_spinlock(sim_lock& lock) {
    spend();
    note_release(lock);
    if (++lock.serving != lock.next_ticket) {
        stop_spinning(this_host(), &lock);
    }
    note_store(this_host());
    --this_cpu().preempt_off;
}

}  // namespace

const task_struct* sim_current() {
    constexpr unsigned kFlags[] = {0, PF_KTHREAD | PF_WQ_WORKER, PF_KTHREAD, PF_KTHREAD | PF_IDLE};
    Task& task = this_task();
    if (!task.kernel_view) {
        task.kernel_view = std::make_shared<task_struct>();
    }
    auto* view = static_cast<task_struct*>(task.kernel_view.get());
    *view = {kFlags[static_cast<int>(task.kind)], static_cast<mm_struct*>(task.process)};
    return view;
}

kuid_t current_uid() {
    const mm_struct* process = sim_current()->mm;
    return process != nullptr ? process->uid : kuid_t{0};
}

bool is_percpu_thread() {
    return this_task().pinned && this_task().kind != Task::Kind::kProgram;
}

bool single_task_running() {
    return this_cpu().runnable.empty();
}

bool need_resched() {
    return this_cpu().need_resched;
}

bool local_softirq_pending() {
    return !this_cpu().softirqs.empty();
}

bool irqs_disabled() {
    return this_cpu().interrupts_off != 0;
}

bool in_hardirq() {
    return this_cpu().in_hardirq;
}

unsigned num_possible_cpus() {
    return this_host().cpus.size();
}

void sim_barrier() {
    spend();
    note_store(this_host());
}

void cpu_relax() {
    skip_idle_rounds();
}

void preempt_disable() {
    ++this_cpu().preempt_off;
}

void preempt_enable() {
    --this_cpu().preempt_off;
    spend();
}

void rcu_read_lock() {
    preempt_disable();
    ++this_cpu().rcu_depth;
}

void rcu_read_unlock() {
    this_cpu().rcu_exits += --this_cpu().rcu_depth == 0 ? 1 : 0;
    --this_cpu().preempt_off;
}

void synchronize_rcu_expedited() {
    might_sleep();
    for (const Cpu& cpu : this_host().cpus) {
        for (const uint64_t exits = cpu.rcu_exits; cpu.rcu_depth != 0 && cpu.rcu_exits == exits;) {
            sleep_for(kMicro);
        }
    }
}

void cpu_latency_qos_add_request(pm_qos_request* request, s32 /*microseconds*/) {
    might_sleep();
    track(request, "a CPU latency request");
    request->active = true;
    ++this_host().latency_requests;
}

void cpu_latency_qos_remove_request(pm_qos_request* request) {
    might_sleep();
    untrack(request, "a CPU latency request");
    request->active = false;
    --this_host().latency_requests;
}

void might_sleep() {
    check_may_sleep("this call");
}

void cond_resched() {
    might_sleep();
    spend();
}

void local_bh_disable() {
    ++this_cpu().softirqs_off;
}

void local_bh_enable() {
    enable_softirqs();
}

void sim_irq_disable() {
    ++this_cpu().interrupts_off;
}

void sim_irq_enable() {
    --this_cpu().interrupts_off;
    spend();
}

// Tickets, because Linux's spinlocks are fair too.
void spin_lock(spinlock_t* lock) {
    sim_lock& base = lock->base;
    ++this_cpu().preempt_off;
    note_acquire(base);
    const Nanos deadline = now() + kLockupAfter;
    for (const u32 ticket = base.next_ticket++; base.serving != ticket;) {
        if (now() >= deadline) {
            fail("lockup: %s has been held for a second", base.name);
        }
        spin_on(&base, deadline);
    }
    pay_for(base);
}

bool spin_trylock(spinlock_t* lock) {
    sim_lock& base = lock->base;
    spend();
    if (base.serving != base.next_ticket) {
        return false;
    }
    ++base.next_ticket;
    ++this_cpu().preempt_off;
    note_acquire(base, true);
    pay_for(base);
    return true;
}

void spin_unlock(spinlock_t* lock) {
    release_spinlock(lock->base);
    spend();
}

void spin_lock_bh(spinlock_t* lock) {
    local_bh_disable();
    spin_lock(lock);
}

void spin_unlock_bh(spinlock_t* lock) {
    release_spinlock(lock->base);
    local_bh_enable();
}

void spin_lock_irq(spinlock_t* lock) {
    sim_irq_disable();
    spin_lock(lock);
}

void spin_unlock_irq(spinlock_t* lock) {
    release_spinlock(lock->base);
    sim_irq_enable();
}

void mutex_lock(mutex* lock) {
    sim_lock& base = lock->base;
    check_may_sleep("mutex_lock()");
    note_acquire(base);
    const Nanos deadline = now() + kHungAfter;
    while (base.owner != nullptr) {
        if (now() >= deadline) {
            fail("hung task: %s has been held for two minutes", base.name);
        }
        sleep_on(&base, deadline);
    }
    base.owner = &this_task();
    pay_for(base);
}

void mutex_unlock(mutex* lock) {
    note_release(lock->base);
    lock->base.owner = nullptr;
    wake(&lock->base);
    spend();
}

void mutex_destroy(mutex* lock) {
    if (lock->base.owner != nullptr) {
        fail("%s is destroyed while it is held", lock->base.name);
    }
    lock->base.name = nullptr;
}

void wake_up_all(wait_queue_head_t* queue) {
    ++queue->wakeups;
    wake(queue);
}

void sim_wait(wait_queue_head_t* queue, u32 seen, unsigned long until) {
    if (queue->wakeups != seen) {
        return;
    }
    sleep_on(queue, until != 0 ? until * (kSecond / HZ) : now() + kHungAfter);
    if (until == 0 && queue->wakeups == seen) {
        fail("hung task: no wake-up has come for two minutes");
    }
}
