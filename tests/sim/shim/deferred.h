// SPDX-License-Identifier: GPL-2.0
// Clocks, timers, workqueues and NAPI. kernel/deferred.cpp has the model.
#pragma once

#include "shim/types.h"

SIM_C_BEGIN

u64 ktime_get_ns(void);
unsigned long sim_jiffies(void);
void msleep(unsigned milliseconds);

enum hrtimer_restart { HRTIMER_NORESTART };
enum hrtimer_mode { HRTIMER_MODE_ABS };

struct hrtimer {
    enum hrtimer_restart (*function)(struct hrtimer*);
    unsigned running;
};

void hrtimer_setup(struct hrtimer* timer, enum hrtimer_restart (*function)(struct hrtimer*),
                   clockid_t clock, enum hrtimer_mode mode);
void hrtimer_start(struct hrtimer* timer, ktime_t when, enum hrtimer_mode mode);
int hrtimer_cancel(struct hrtimer* timer);

#define WQ_UNBOUND 0U
#define WQ_HIGHPRI 0U

enum { WORK_BUSY_PENDING = 1, WORK_BUSY_RUNNING };

struct workqueue_struct;

struct work_struct {
    void (*func)(struct work_struct*);
    const char* name;  // its class for the lock checker
};

struct delayed_work {
    struct work_struct work;
};

struct workqueue_struct* alloc_workqueue(const char* name, unsigned flags, int max_active);
// These two are the kernel's own, and last for ever.
struct workqueue_struct* sim_system_workqueue(void);
struct workqueue_struct* sim_ordered_workqueue(const char* name);
void destroy_workqueue(struct workqueue_struct* queue);
bool queue_work(struct workqueue_struct* queue, struct work_struct* work);
bool queue_delayed_work(struct workqueue_struct* queue, struct delayed_work* work,
                        unsigned long delay);
bool mod_delayed_work(struct workqueue_struct* queue, struct delayed_work* work,
                      unsigned long delay);
bool cancel_work_sync(struct work_struct* work);
bool cancel_delayed_work_sync(struct delayed_work* work);
bool flush_work(struct work_struct* work);
unsigned work_busy(struct work_struct* work);
struct work_struct* current_work(void);

#define NAPI_POLL_WEIGHT 64

struct net_device;

struct napi_struct {
    int (*poll)(struct napi_struct*, int budget);
    bool enabled;
    bool scheduled;
    bool missed;  // scheduled again while it was being polled
};

void netif_napi_add(struct net_device* netdev, struct napi_struct* napi,
                    int (*poll)(struct napi_struct*, int));
void netif_napi_del(struct napi_struct* napi);
void napi_enable(struct napi_struct* napi);
void napi_disable(struct napi_struct* napi);
bool napi_schedule(struct napi_struct* napi);
bool napi_complete_done(struct napi_struct* napi, int work_done);

SIM_C_END
