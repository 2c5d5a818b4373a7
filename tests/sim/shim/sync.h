// SPDX-License-Identifier: GPL-2.0
// Contexts, locks and waiting. kernel/sync.cpp has the model.
#pragma once

#include "shim/types.h"

SIM_C_BEGIN

#define PF_KTHREAD 0x1U
#define PF_WQ_WORKER 0x2U
#define PF_IDLE 0x4U

struct mm_struct;

struct task_struct {
    unsigned flags;
    struct mm_struct* mm;
};

const struct task_struct* sim_current(void);
kuid_t current_uid(void);
bool is_percpu_thread(void);
bool single_task_running(void);
bool need_resched(void);
bool local_softirq_pending(void);
bool irqs_disabled(void);
bool in_hardirq(void);
unsigned num_possible_cpus(void);

// Where another CPU's accesses may come in between.
void sim_barrier(void);
void cpu_relax(void);
void cond_resched(void);
void might_sleep(void);
void preempt_disable(void);
void preempt_enable(void);
void rcu_read_lock(void);
void rcu_read_unlock(void);
void synchronize_rcu_expedited(void);
void local_bh_disable(void);
void local_bh_enable(void);
void sim_irq_disable(void);
void sim_irq_enable(void);

struct pm_qos_request {
    bool active;
};

void cpu_latency_qos_add_request(struct pm_qos_request* request, s32 microseconds);
void cpu_latency_qos_remove_request(struct pm_qos_request* request);

// All locks that are initialized in one place are of one class, and @name says where that is.
struct sim_lock {
    const char* name;
    int lock_class;
    const void* owner;
    const void* last_cpu;
    u32 next_ticket;
    u32 serving;
};

typedef struct {
    struct sim_lock base;
} spinlock_t, raw_spinlock_t;

struct mutex {
    struct sim_lock base;
};

void spin_lock(spinlock_t* lock);
bool spin_trylock(spinlock_t* lock);
void spin_unlock(spinlock_t* lock);
void spin_lock_bh(spinlock_t* lock);
void spin_unlock_bh(spinlock_t* lock);
void spin_lock_irq(spinlock_t* lock);
void spin_unlock_irq(spinlock_t* lock);
void mutex_lock(struct mutex* lock);
void mutex_unlock(struct mutex* lock);
void mutex_destroy(struct mutex* lock);
void sim_assert_held(const struct sim_lock* lock);

typedef struct {
    u32 waiters;
    u32 wakeups;
} wait_queue_head_t;

void wake_up_all(wait_queue_head_t* queue);
// Sleeps until @queue's count of wake-ups is no longer @seen, or until that jiffy unless it is 0.
void sim_wait(wait_queue_head_t* queue, u32 seen, unsigned long until);

SIM_C_END
