// SPDX-License-Identifier: GPL-2.0
// Hosts, their CPUs, and the tasks and interrupts that those run.
//
// One fiber runs at a time, and its code takes no time until it calls spend(). That call is where
// other CPUs catch up, interrupts arrive and the task may be preempted. The seed adds delays to it,
// so each seed gives another interleaving.
#pragma once

#include <deque>
#include <memory>

#include "engine/costs.h"
#include "engine/fiber.h"
#include "engine/timeline.h"

namespace sim {

class Host;
struct Cpu;

enum class Context : uint8_t { kTask, kSoftirq, kHardirq };

struct HeldLock {
    const void* lock;
    int lock_class;
    Context context;
};

struct Task {
    enum class Kind : uint8_t { kProgram, kWorker, kSoftirqd, kIdle };

    Task(std::string name, Kind kind, Host& host, std::function<void()> body);

    std::string name;
    Kind kind;
    Host* host;
    Cpu* cpu = nullptr;  // where it runs or last ran
    bool pinned = false;
    bool sleeping = false;
    const void* sleeps_on = nullptr;
    std::function<void()> body;
    std::unique_ptr<Fiber> fiber;
    Alarm timeout;

    // Kept for the kernel's facilities
    std::vector<HeldLock> locks;
    void* process = nullptr;  // its mm_struct, during a system call
    void* work = nullptr;
    std::shared_ptr<void> kernel_view;  // its task_struct
};

struct Cpu {
    Cpu(Host& host, unsigned number);

    Context context() const;
    bool is_atomic() const { return preempt_off + softirqs_off + interrupts_off != 0; }

    Host& host;
    unsigned number;
    Task* task = nullptr;
    Task* idle = nullptr;
    Task* softirqd = nullptr;
    std::deque<Task*> runnable;
    std::deque<std::function<void()>> interrupts;
    std::deque<std::function<void()>> softirqs;

    unsigned preempt_off = 0;
    unsigned softirqs_off = 0;
    unsigned interrupts_off = 0;
    bool in_hardirq = false;
    bool in_softirq = false;
    bool need_resched = false;
    bool napi_completed = false;

    double owed = 0;  // nanoseconds of work that the next spend() accounts for
    bool waiting = false;
    const void* spins_on = nullptr;
    uint64_t stores_seen = 0;
    unsigned rcu_depth = 0;
    uint64_t rcu_exits = 0;
    Nanos halted_at = kNever;
    Nanos halted_for = 0;
    Alarm resume;
    Alarm slice_end;
};

// The state that one of the kernel's facilities keeps for each host.
struct Facility {
    virtual ~Facility() = default;
    // The module has been unloaded. Fails if it left anything behind.
    virtual void check_unused() {}
};

class Host {
  public:
    Host(unsigned number, unsigned cpu_count);

    template <typename State>
    State& facility() {
        static const size_t slot = next_slot();
        if (!facilities_[slot]) {
            facilities_[slot] = std::make_unique<State>();
        }
        return static_cast<State&>(*facilities_[slot]);
    }
    void check_unused();
    // Summed over its CPUs.
    Nanos busy_time() const;

    const unsigned number;
    std::deque<Cpu> cpus;
    unsigned spinning_cpus = 0;
    unsigned latency_requests = 0;  // which keep its CPUs out of deep idle states
    uint64_t stores = 0;
    Nanos stored_at = 0;

  private:
    static size_t next_slot();

    std::vector<std::unique_ptr<Facility>> facilities_;
};

// Makes the hosts, and turns the calling thread into a task of the first.
class Scheduler {
  public:
    Scheduler(unsigned host_count, unsigned cpu_count, const Costs& costs, bool perturb);
    Scheduler(const Scheduler&) = delete;
    Scheduler& operator=(const Scheduler&) = delete;
    ~Scheduler();

    const Costs costs;
    const bool perturb;
    std::deque<Host> hosts;
    std::list<Task> tasks;
};

Scheduler& scheduler();
Cpu& this_cpu();

inline const Costs& costs() {
    return scheduler().costs;
}
inline Task& this_task() {
    return *this_cpu().task;
}
inline Host& this_host() {
    return this_cpu().host;
}

// Works for that long, and for what the CPU owes.
void spend(double nanos = 0);
// Keeps the CPU busy until `deadline`, an interrupt, or stop_spinning() with the same key.
void spin_on(const void* key, Nanos deadline);
void stop_spinning(Host& host, const void* key);
// Stands for all the rounds of a polling loop that would find nothing: the CPU stays busy until
// note_store(). A loop that watches the clock gets a round after each sixteenth of its wait.
void skip_idle_rounds();
// Memory of the host has changed, which some CPU may be polling.
void note_store(Host& host);

// Gives up the CPU until `deadline` or wake() with the same key. No time passes before it does.
void sleep_on(const void* key, Nanos deadline = kNever);
void wake(const void* key);
void sleep_for(Nanos duration);
// Fails in atomic context.
void check_may_sleep(const char* what);

// The task is freed when `body` returns, after wake() with its address.
Task& start_task(Host& host, Task::Kind kind, std::string name, std::function<void()> body,
                 Cpu* pin = nullptr);
void move_to(Host& host);

void raise_interrupt(Cpu& cpu, std::function<void()> handler);
void raise_softirq(std::function<void()> handler);
void enable_softirqs();

}  // namespace sim
