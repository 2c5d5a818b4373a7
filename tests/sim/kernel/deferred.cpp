// SPDX-License-Identifier: GPL-2.0
#include "shim/deferred.h"

#include <map>

#include "engine/scheduler.h"
#include "kernel/lockdep.h"
#include "kernel/memory.h"

using namespace sim;

struct workqueue_struct {
    const char* name;
    int max_active;  // 0 for no limit
    int active = 0;
    std::deque<work_struct*> pending;
};

namespace {

constexpr Nanos kJiffy = kSecond / HZ;

struct Timer {
    explicit Timer(std::function<void()> expire) : alarm(std::move(expire)) {}

    Alarm alarm;
    Cpu* cpu = nullptr;
};

// Kept apart from the item, which its own function may free.
struct WorkState {
    explicit WorkState(std::function<void()> expire) : delay(std::move(expire)) {}

    Alarm delay;
    workqueue_struct* queue = nullptr;
    bool queued = false;
    bool running = false;
    bool cancelling = false;

    bool pending() const { return queued || delay.is_set(); }
};

struct Deferred : Facility {
    std::map<hrtimer*, Timer> timers;
    std::map<work_struct*, WorkState> works;
    std::list<workqueue_struct> queues;
    workqueue_struct system{"events", 0, 0, {}};

    void check_unused() override {
        for (const auto& [timer, state] : timers) {
            if (state.alarm.is_set()) {
                fail("leak: a timer is still set");
            }
        }
        for (const auto& [work, state] : works) {
            if (state.queue == &system && (state.pending() || state.running)) {
                fail("leak: a work item is still queued");
            }
        }
    }
};

Deferred& deferred(Host& host = this_host()) {
    return host.facility<Deferred>();
}

void start_workers(Host& host, workqueue_struct& queue);

// To the lock checker an item is a lock, which it holds while it runs and which a waiter takes.
void run_work(work_struct* work, WorkState& state, workqueue_struct& queue) {
    sim_lock as_lock{};
    as_lock.name = work->name;
    this_task().work = work;
    note_acquire(as_lock);
    work->func(work);
    note_release(as_lock);
    state.running = false;
    --queue.active;
    wake(&state);
    wake(&queue);
    start_workers(this_host(), queue);
}

void start_workers(Host& host, workqueue_struct& queue) {
    for (auto next = queue.pending.begin(); next != queue.pending.end();) {
        work_struct* work = *next;
        WorkState& state = deferred(host).works.at(work);
        if (state.running || (queue.max_active != 0 && queue.active == queue.max_active)) {
            ++next;
            continue;
        }
        next = queue.pending.erase(next);
        state.queued = false;
        state.running = true;
        ++queue.active;
        start_task(host, Task::Kind::kWorker, queue.name,
                   [work, &state, &queue] { run_work(work, state, queue); });
    }
}

void enqueue(Host& host, work_struct* work) {
    WorkState& state = deferred(host).works.at(work);
    state.queued = true;
    state.queue->pending.push_back(work);
    start_workers(host, *state.queue);
}

WorkState& state_of(work_struct* work) {
    Host& host = this_host();
    return deferred().works.try_emplace(work, [&host, work] { enqueue(host, work); }).first->second;
}

bool dequeue(work_struct* work) {
    WorkState& state = state_of(work);
    const bool was_pending = state.pending();
    if (state.queued) {
        std::erase(state.queue->pending, work);
    }
    state.queued = false;
    state.delay.cancel();
    return was_pending;
}

bool submit(workqueue_struct* queue, work_struct* work, unsigned long delay) {
    WorkState& state = state_of(work);
    if (state.pending() || state.cancelling) {
        return false;
    }
    state.queue = queue;
    if (delay == 0) {
        enqueue(this_host(), work);
    } else {
        state.delay.set((now() / kJiffy + delay) * kJiffy);
    }
    return true;
}

void poll_napi(napi_struct* napi) {
    this_cpu().napi_completed = false;
    const int done = napi->poll(napi, NAPI_POLL_WEIGHT);
    if (done > NAPI_POLL_WEIGHT || (done == NAPI_POLL_WEIGHT) == this_cpu().napi_completed) {
        fail("a NAPI poll must either use its whole budget or complete");
    }
    if (done == NAPI_POLL_WEIGHT && !napi->enabled) {
        napi->scheduled = false;
        wake(napi);
    } else if (done == NAPI_POLL_WEIGHT) {
        raise_softirq([napi] { poll_napi(napi); });
    }
}

}  // namespace

u64 ktime_get_ns() {
    spend();
    return now();
}

unsigned long sim_jiffies() {
    return ktime_get_ns() / kJiffy;
}

void msleep(unsigned milliseconds) {
    sleep_for(milliseconds * kMilli);
}

void hrtimer_setup(hrtimer* timer, hrtimer_restart (*function)(hrtimer*), clockid_t /*clock*/,
                   hrtimer_mode /*mode*/) {
    *timer = {function, 0};
}

void hrtimer_start(hrtimer* timer, ktime_t when, hrtimer_mode /*mode*/) {
    Deferred& all = deferred();
    const auto expire = [&all, timer] {
        ++timer->running;
        raise_interrupt(*all.timers.at(timer).cpu, [timer] {
            timer->function(timer);
            --timer->running;
        });
    };
    Timer& state = all.timers.try_emplace(timer, expire).first->second;
    state.cpu = &this_cpu();
    state.alarm.set(when + static_cast<Nanos>(costs().interrupt));
}

int hrtimer_cancel(hrtimer* timer) {
    const auto found = deferred().timers.find(timer);
    if (found == deferred().timers.end()) {
        return 0;
    }
    const bool was_set = found->second.alarm.is_set();
    for (found->second.alarm.cancel(); timer->running != 0; found->second.alarm.cancel()) {
        spend(kMicro);
    }
    return was_set ? 1 : 0;
}

workqueue_struct* alloc_workqueue(const char* name, unsigned /*flags*/, int max_active) {
    workqueue_struct* queue = sim_ordered_workqueue(name);
    queue->max_active = max_active;
    track(queue, "a workqueue");
    return queue;
}

workqueue_struct* sim_ordered_workqueue(const char* name) {
    deferred().queues.push_back({name, 1, 0, {}});
    return &deferred().queues.back();
}

workqueue_struct* sim_system_workqueue() {
    return &deferred().system;
}

void destroy_workqueue(workqueue_struct* queue) {
    while (queue->active != 0) {
        sleep_on(queue);
    }
    for (const auto& [work, state] : deferred().works) {
        if (state.queue == queue && state.pending()) {
            fail("the workqueue '%s' is destroyed with an item still to come", queue->name);
        }
    }
    untrack(queue, "a workqueue");
}

bool queue_work(workqueue_struct* queue, work_struct* work) {
    return submit(queue, work, 0);
}

bool queue_delayed_work(workqueue_struct* queue, delayed_work* work, unsigned long delay) {
    return submit(queue, &work->work, delay);
}

bool mod_delayed_work(workqueue_struct* queue, delayed_work* work, unsigned long delay) {
    const bool was_pending = dequeue(&work->work);
    submit(queue, &work->work, delay);
    return was_pending;
}

bool flush_work(work_struct* work) {
    const WorkState& state = state_of(work);
    const bool was_busy = state.queued || state.running;
    sim_lock as_lock{};
    as_lock.name = work->name;
    check_may_sleep("waiting for a work item");
    note_acquire(as_lock);
    note_release(as_lock);
    while (state.queued || state.running) {
        sleep_on(&state);
    }
    return was_busy;
}

bool cancel_work_sync(work_struct* work) {
    const bool was_pending = dequeue(work);
    state_of(work).cancelling = true;
    flush_work(work);
    state_of(work).cancelling = false;
    return was_pending;
}

bool cancel_delayed_work_sync(delayed_work* work) {
    return cancel_work_sync(&work->work);
}

unsigned work_busy(work_struct* work) {
    const WorkState& state = state_of(work);
    return (state.pending() ? WORK_BUSY_PENDING : 0) | (state.running ? WORK_BUSY_RUNNING : 0);
}

work_struct* current_work() {
    return static_cast<work_struct*>(this_task().work);
}

void netif_napi_add(net_device* /*netdev*/, napi_struct* napi, int (*poll)(napi_struct*, int)) {
    *napi = {};
    napi->poll = poll;
    track(napi, "a NAPI instance");
}

void netif_napi_del(napi_struct* napi) {
    if (napi->enabled) {
        fail("a NAPI instance is deleted while it is enabled");
    }
    untrack(napi, "a NAPI instance");
}

void napi_enable(napi_struct* napi) {
    napi->enabled = true;
}

void napi_disable(napi_struct* napi) {
    check_may_sleep("napi_disable()");
    napi->enabled = false;
    while (napi->scheduled) {
        sleep_on(napi);
    }
}

bool napi_schedule(napi_struct* napi) {
    spend();
    if (!napi->enabled || napi->scheduled) {
        napi->missed = napi->enabled;
        return false;
    }
    napi->scheduled = true;
    raise_softirq([napi] { poll_napi(napi); });
    return true;
}

bool napi_complete_done(napi_struct* napi, int /*work_done*/) {
    spend();
    this_cpu().napi_completed = true;
    napi->scheduled = napi->missed && napi->enabled;
    napi->missed = false;
    if (napi->scheduled) {
        raise_softirq([napi] { poll_napi(napi); });
    } else if (!napi->enabled) {
        wake(napi);
    }
    return !napi->scheduled;
}
