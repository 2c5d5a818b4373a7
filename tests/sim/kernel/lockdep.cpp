// SPDX-License-Identifier: GPL-2.0
#include "kernel/lockdep.h"

#include "engine/scheduler.h"

namespace sim {
namespace {

enum Use : unsigned {
    kInHardirq = 1,
    kInSoftirq = 2,
    kHardirqsOn = 4,
    kSoftirqsOn = 8,
};

struct LockClass {
    std::string name;
    unsigned uses = 0;
    std::vector<int> taken_under_it;
};

// Classes are numbered from 1, so that 0 in a lock can mean "not looked up yet".
struct Classes : Facility {
    std::deque<LockClass> all{1};

    int number_of(const char* name) {
        for (size_t i = 1; i < all.size(); ++i) {
            if (all[i].name == name) {
                return static_cast<int>(i);
            }
        }
        all.emplace_back().name = name;
        return static_cast<int>(all.size() - 1);
    }

    // The chain of classes that leads from one to the other, or nothing.
    std::string chain(int from, int to) const {
        if (from == to) {
            return all[to].name;
        }
        for (const int next : all[from].taken_under_it) {
            if (const std::string rest = chain(next, to); !rest.empty()) {
                return all[from].name + " -> " + rest;
            }
        }
        return {};
    }

    void order(int outer, int inner) {
        for (const int known : all[outer].taken_under_it) {
            if (known == inner) {
                return;
            }
        }
        if (const std::string opposite = chain(inner, outer); !opposite.empty()) {
            fail("lock order: %s is taken under %s, against %s", all[inner].name.c_str(),
                 all[outer].name.c_str(), opposite.c_str());
        }
        all[outer].taken_under_it.push_back(inner);
    }
};

void note_use(LockClass& lock_class, const Cpu& cpu, bool tried) {
    if (!tried && cpu.context() != Context::kTask) {
        lock_class.uses |= cpu.in_hardirq ? kInHardirq : kInSoftirq;
    }
    if (cpu.interrupts_off == 0) {
        lock_class.uses |= kHardirqsOn | (cpu.softirqs_off == 0 ? kSoftirqsOn : 0U);
    }
    for (const unsigned clash : {kInHardirq | kHardirqsOn, kInSoftirq | kSoftirqsOn}) {
        if ((lock_class.uses & clash) == clash) {
            fail("lock context: %s is taken in %s, and also held while those are enabled",
                 lock_class.name.c_str(), (clash & kInHardirq) != 0 ? "interrupts" : "softirqs");
        }
    }
}

}  // namespace

void note_acquire(sim_lock& lock, bool tried) {
    const Cpu& cpu = this_cpu();
    auto& classes = cpu.host.facility<Classes>();
    if (lock.name == nullptr) {
        fail("a lock is used that is not initialized");
    }
    if (lock.lock_class == 0) {
        lock.lock_class = classes.number_of(lock.name);
    }
    note_use(classes.all[lock.lock_class], cpu, tried);
    for (const HeldLock& held : cpu.task->locks) {
        if (!tried && held.context == cpu.context()) {
            classes.order(held.lock_class, lock.lock_class);
        }
    }
    cpu.task->locks.push_back({&lock, lock.lock_class, cpu.context()});
}

void note_release(const sim_lock& lock) {
    if (std::erase_if(this_task().locks, [&](HeldLock held) { return held.lock == &lock; }) == 0) {
        fail("%s is released by a task that does not hold it", lock.name);
    }
}

}  // namespace sim

void sim_assert_held(const sim_lock* lock) {
    for (const sim::HeldLock& held : sim::this_task().locks) {
        if (held.lock == lock && held.context == sim::this_cpu().context()) {
            return;
        }
    }
    sim::fail("lockdep assertion: %s is not held", lock->name);
}
