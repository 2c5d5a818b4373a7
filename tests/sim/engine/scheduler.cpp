// SPDX-License-Identifier: GPL-2.0
#include "engine/scheduler.h"

#include <utility>

namespace sim {
namespace {

constexpr size_t kMaxFacilities = 16;
constexpr Nanos kDeepIdleAfter = 200 * kMicro;
constexpr Nanos kLongestRound = 50 * kMicro;
constexpr Nanos kTimeSlice = 3 * kMilli;
// As in Linux, softirqs that go on for longer are left to a thread.
constexpr Nanos kSoftirqTime = 2 * kMilli;
constexpr unsigned kSoftirqRuns = 50;
// The module is interrupted about once in this many basic blocks.
constexpr unsigned kBlocksPerStep = 128;

Scheduler* instance = nullptr;
Cpu* running = nullptr;
Cpu* resumed = nullptr;
Task* finished = nullptr;
unsigned blocks_left = 0;

// Lets everything else run until this CPU's alarm.
void wait_until(Nanos when) {
    Timeline& timeline = Timeline::get();
    if (timeline.skip_to(when)) {
        return;
    }
    Cpu& cpu = *running;
    cpu.resume.set(when);
    cpu.waiting = true;
    while (resumed == nullptr) {
        timeline.run_next_alarm();
    }
    running = std::exchange(resumed, nullptr);
    running->waiting = false;
    cpu.task->fiber->switch_to(*running->task->fiber);
}

// Makes a CPU look at its interrupts and its queue.
void kick(Cpu& cpu) {
    if (cpu.halted_at != kNever) {
        const bool deep = now() - cpu.halted_at > kDeepIdleAfter && cpu.host.latency_requests == 0;
        cpu.resume.set_if_sooner(now() + (deep ? costs().deep_wake : costs().shallow_wake));
    } else if (cpu.waiting) {
        cpu.resume.set_if_sooner(now());
    }
}

size_t load(const Cpu& cpu) {
    return cpu.runnable.size() + (cpu.task != cpu.idle ? 1 : 0);
}

Cpu& choose_cpu(const Task& task) {
    if (task.pinned) {
        return *task.cpu;
    }
    std::deque<Cpu>& cpus = task.host->cpus;
    Cpu* best = task.cpu != nullptr ? task.cpu : &cpus[rng().below(cpus.size())];
    for (Cpu& cpu : cpus) {
        best = load(cpu) < load(*best) ? &cpu : best;
    }
    return *best;
}

// A task that has slept goes ahead of the one that is running.
void make_runnable(Task& task) {
    Cpu& cpu = choose_cpu(task);
    task.sleeping = false;
    task.timeout.cancel();
    task.cpu = &cpu;
    cpu.runnable.push_back(&task);
    cpu.need_resched = true;
    kick(cpu);
}

Task* take_runnable(Cpu& from, bool any) {
    for (auto task = from.runnable.begin(); task != from.runnable.end(); ++task) {
        if (Task* found = *task; any || !found->pinned) {
            from.runnable.erase(task);
            return found;
        }
    }
    return nullptr;
}

Task& pick_next(Cpu& cpu) {
    Task* next = take_runnable(cpu, true);
    for (Cpu& other : cpu.host.cpus) {
        if (next == nullptr && other.task != other.idle) {
            next = take_runnable(other, false);
        }
    }
    return next != nullptr ? *next : *cpu.idle;
}

void free_finished_task() {
    if (const Task* task = std::exchange(finished, nullptr)) {
        instance->tasks.remove_if([&](const Task& other) { return &other == task; });
    }
}

// The running task must already be where it will be found again.
void switch_task() {
    Cpu& cpu = *running;
    Task& previous = *cpu.task;
    Task& next = pick_next(cpu);
    const Nanos slice = instance->perturb ? rng().between(20 * kMicro, kTimeSlice / 4) : kTimeSlice;
    cpu.slice_end.set(cpu.runnable.empty() ? kNever : now() + slice);
    cpu.need_resched = false;
    cpu.task = &next;
    cpu.owed += &next != &previous ? costs().context_switch : 0;
    next.cpu = &cpu;
    previous.fiber->switch_to(*next.fiber);
    free_finished_task();
}

void run_softirqs(Cpu& cpu) {
    const Nanos end = now() + kSoftirqTime;
    ++cpu.softirqs_off;
    cpu.in_softirq = true;
    for (unsigned runs = 0; runs < kSoftirqRuns && !cpu.softirqs.empty(); ++runs) {
        const std::function<void()> handler = std::move(cpu.softirqs.front());
        cpu.softirqs.pop_front();
        handler();
        if (cpu.need_resched || now() >= end) {
            break;
        }
    }
    cpu.in_softirq = false;
    --cpu.softirqs_off;
    if (!cpu.softirqs.empty()) {
        wake(&cpu.softirqs);
    }
}

void run_interrupt(Cpu& cpu) {
    const std::function<void()> handler = std::move(cpu.interrupts.front());
    cpu.interrupts.pop_front();
    ++cpu.interrupts_off;
    cpu.in_hardirq = true;
    handler();
    spend();
    cpu.in_hardirq = false;
    --cpu.interrupts_off;
}

void take_interrupts_and_preempt() {
    Cpu& cpu = *running;
    if (cpu.interrupts_off == 0 && !cpu.interrupts.empty()) {
        while (!cpu.interrupts.empty()) {
            run_interrupt(cpu);
        }
        if (cpu.softirqs_off == 0 && !cpu.softirqs.empty()) {
            run_softirqs(cpu);
        }
    }
    if (cpu.need_resched && !cpu.is_atomic() && cpu.task != cpu.idle) {
        cpu.runnable.push_back(cpu.task);
        switch_task();
    }
}

// Mostly nothing. A long delay stands for a cache miss, an SMI or a hypervisor, and opens the
// windows that races need.
Nanos random_delay() {
    const uint64_t roll = rng().next();
    if (roll % 64 != 0) {
        return 0;
    }
    return (roll >> 32) % (roll % 8192 == 0 ? 100 * kMicro : kMicro);
}

[[noreturn]] void run_idle() {
    for (Cpu& cpu = *running;;) {
        take_interrupts_and_preempt();
        if (!cpu.runnable.empty()) {
            switch_task();
        } else if (cpu.interrupts.empty()) {
            cpu.need_resched = false;
            cpu.owed = 0;
            cpu.halted_at = now();
            wait_until(kNever);
            cpu.halted_for += now() - std::exchange(cpu.halted_at, kNever);
        }
    }
}

[[noreturn]] void run_softirqd() {
    for (Cpu& cpu = *running;;) {
        if (cpu.softirqs.empty()) {
            sleep_on(&cpu.softirqs);
        } else {
            run_softirqs(cpu);
            spend();
        }
    }
}

void run_task() {
    free_finished_task();
    Task& task = this_task();
    task.body();
    task.body = nullptr;
    if (!task.locks.empty() || running->is_atomic()) {
        fail("a task ended with a lock held, or in atomic context");
    }
    wake(&task);
    finished = &task;
    switch_task();
}

Task& add_task(Host& host, Task::Kind kind, std::string name, std::function<void()> body,
               Cpu* pin) {
    Task& task = instance->tasks.emplace_back(std::move(name), kind, host, std::move(body));
    task.cpu = pin;
    task.pinned = pin != nullptr;
    return task;
}

std::string describe_context() {
    constexpr const char* kContexts[] = {"", ", in a softirq", ", in an interrupt"};
    return "host " + std::to_string(running->host.number) + ", CPU " +
           std::to_string(running->number) + ", task '" + running->task->name + "'" +
           kContexts[static_cast<int>(running->context())];
}

}  // namespace

Task::Task(std::string name, Kind kind, Host& host, std::function<void()> body)
    : name(std::move(name)),
      kind(kind),
      host(&host),
      body(std::move(body)),
      fiber(this->body ? std::make_unique<Fiber>(run_task) : std::make_unique<Fiber>()),
      timeout([this] { make_runnable(*this); }) {}

Cpu::Cpu(Host& host, unsigned number)
    : host(host), number(number), resume([this] { resumed = this; }), slice_end([this] {
          need_resched = true;
          kick(*this);
      }) {}

Context Cpu::context() const {
    if (in_hardirq) {
        return Context::kHardirq;
    }
    return in_softirq ? Context::kSoftirq : Context::kTask;
}

Host::Host(unsigned number, unsigned cpu_count) : number(number), facilities_(kMaxFacilities) {
    for (unsigned i = 0; i < cpu_count; ++i) {
        Cpu& cpu = cpus.emplace_back(*this, i);
        cpu.task = cpu.idle = &add_task(*this, Task::Kind::kIdle, "idle", run_idle, &cpu);
        cpu.softirqd = &add_task(*this, Task::Kind::kSoftirqd, "ksoftirqd", run_softirqd, &cpu);
        cpu.softirqd->sleeping = true;
        cpu.softirqd->sleeps_on = &cpu.softirqs;
        cpu.waiting = true;
        cpu.resume.set(now());
    }
}

size_t Host::next_slot() {
    static size_t slots = 0;
    if (slots == kMaxFacilities) {
        fail("there are more facilities than kMaxFacilities");
    }
    return slots++;
}

void Host::check_unused() {
    for (const std::unique_ptr<Facility>& facility : facilities_) {
        if (facility) {
            facility->check_unused();
        }
    }
}

Nanos Host::busy_time() const {
    Nanos busy = 0;
    for (const Cpu& cpu : cpus) {
        busy += std::min(now(), cpu.halted_at) - cpu.halted_for;
    }
    return busy;
}

Scheduler::Scheduler(unsigned host_count, unsigned cpu_count, const Costs& costs, bool perturb)
    : costs(costs), perturb(perturb) {
    instance = this;
    blocks_left = kBlocksPerStep;
    for (unsigned i = 0; i < host_count; ++i) {
        hosts.emplace_back(i, cpu_count);
    }
    running = &hosts[0].cpus[0];
    running->waiting = false;
    running->resume.cancel();
    running->task = &add_task(hosts[0], Task::Kind::kProgram, "main", nullptr, nullptr);
    running->task->cpu = running;
    Timeline::get().describe_context = describe_context;
}

Scheduler::~Scheduler() {
    Timeline::get().describe_context = nullptr;
    running = nullptr;
    instance = nullptr;
}

Scheduler& scheduler() {
    return *instance;
}

Cpu& this_cpu() {
    return *running;
}

void spend(double nanos) {
    const double owed = running->owed + nanos;
    auto left = static_cast<Nanos>(owed);
    running->owed = owed - static_cast<double>(left);
    left += instance->perturb ? random_delay() : 0;
    do {
        const Nanos start = now();
        wait_until(start + left);
        left -= now() - start;
        take_interrupts_and_preempt();
    } while (left != 0);
}

void spin_on(const void* key, Nanos deadline) {
    Cpu& cpu = *running;
    const bool interrupted = cpu.interrupts_off == 0 && !cpu.interrupts.empty();
    if (!interrupted && (cpu.is_atomic() || !cpu.need_resched)) {
        cpu.spins_on = key;
        ++cpu.host.spinning_cpus;
        wait_until(std::max(deadline, now()));
        --cpu.host.spinning_cpus;
        cpu.spins_on = nullptr;
    }
    take_interrupts_and_preempt();
}

void stop_spinning(Host& host, const void* key) {
    if (host.spinning_cpus == 0) {
        return;
    }
    for (Cpu& cpu : host.cpus) {
        if (cpu.spins_on == key) {
            kick(cpu);
        }
    }
}

void skip_idle_rounds() {
    spend(costs().lock);
    Host& host = running->host;
    if (running->stores_seen == host.stores) {
        spin_on(&host, now() + std::min((now() - host.stored_at) / 16, kLongestRound));
    }
    running->stores_seen = host.stores;
}

void note_store(Host& host) {
    ++host.stores;
    host.stored_at = now();
    stop_spinning(host, &host);
}

void check_may_sleep(const char* what) {
    if (running->is_atomic() || running->task == running->idle) {
        fail("%s may sleep, and is called in atomic context", what);
    }
}

void sleep_on(const void* key, Nanos deadline) {
    check_may_sleep("waiting");
    Task& task = this_task();
    task.sleeping = true;
    task.sleeps_on = key;
    task.timeout.set(deadline);
    switch_task();
}

void wake(const void* key) {
    for (Task& task : instance->tasks) {
        if (task.sleeping && task.sleeps_on == key) {
            make_runnable(task);
        }
    }
}

void sleep_for(Nanos duration) {
    sleep_on(nullptr, now() + duration);
}

Task& start_task(Host& host, Task::Kind kind, std::string name, std::function<void()> body,
                 Cpu* pin) {
    Task& task = add_task(host, kind, std::move(name), std::move(body), pin);
    make_runnable(task);
    return task;
}

void move_to(Host& host) {
    Task& task = this_task();
    if (task.host != &host) {
        check_may_sleep("moving to another host");
        task.host = &host;
        task.cpu = nullptr;
        task.pinned = false;
        make_runnable(task);
        switch_task();
    }
}

void raise_interrupt(Cpu& cpu, std::function<void()> handler) {
    cpu.interrupts.push_back(std::move(handler));
    kick(cpu);
}

void raise_softirq(std::function<void()> handler) {
    Cpu& cpu = *running;
    cpu.softirqs.push_back(std::move(handler));
    if (!cpu.in_hardirq && cpu.softirqs_off == 0) {
        wake(&cpu.softirqs);
    }
}

void enable_softirqs() {
    Cpu& cpu = *running;
    if (cpu.softirqs_off == 0 || cpu.interrupts_off != 0) {
        fail("softirqs are enabled twice, or with interrupts off");
    }
    if (--cpu.softirqs_off == 0 && !cpu.softirqs.empty()) {
        run_softirqs(cpu);
    }
    spend();
}

}  // namespace sim

// The compiler calls this in each basic block of the module. That gives its code a cost that is the
// same on every run, and lets an interrupt or another CPU come between any two of its branches.
extern "C" void __sanitizer_cov_trace_pc() {
    using namespace sim;
    if (running == nullptr) {
        return;
    }
    running->owed += instance->costs.basic_block;
    if (--blocks_left == 0) {
        blocks_left = instance->perturb ? rng().between(1, 2 * kBlocksPerStep) : kBlocksPerStep;
        spend();
    }
}
