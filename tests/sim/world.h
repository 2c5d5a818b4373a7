// SPDX-License-Identifier: GPL-2.0
// Two hosts that run the module, and the cables between them.
#pragma once

#include "engine/scheduler.h"
#include "hardware/faults.h"

namespace sim {

// $STRIX_SIM_SEED, or 1.
uint64_t default_seed();

struct Config {
    uint64_t seed = default_seed();
    unsigned cpus = 2;    // of each host, from 1 to 16
    unsigned cables = 2;  // that are plugged in at the start, from 0 to 2
    const char* profile = "amd-h2h";
    const char* zero_copy = "send";
    unsigned outage_seconds = 60;
    Nanos interrupt_gap = 0;      // Linux before 7.2 makes it 128 us
    bool batching_calls = false;  // the stock driver has Linux 7.4's, which the module then uses
    bool one_tunnel = false;      // the second host's firmware allows no more on a cable
    double assumed_cost_factor = 1;
    // For figures: no random delays, and a module that is built without sanitizers.
    bool benchmark = false;
    Nanos time_limit = 600 * kSecond;
};

// Who a host says that it is. Ids and secrets are one hexadecimal digit, repeated.
struct Identity {
    char id;
    char peer_id;
    char secret = 'a';  // for that peer; 0 for none
};

// A task of a program. It is joined when this goes.
class Thread {
  public:
    // It stays on `cpu` unless that is negative.
    Thread(Host& host, std::function<void()> body, int cpu = -1);
    Thread(const Thread&) = delete;
    Thread& operator=(const Thread&) = delete;
    ~Thread() { join(); }

    void join();
    bool done() const { return done_; }

  private:
    bool done_ = false;
};

// The thread that makes it becomes a task, whose verbs calls and sleeps let virtual time pass.
class World {
  public:
    static constexpr unsigned kHosts = 2;
    static constexpr unsigned kCables = 2;

    // Returns once every cable that is plugged in carries data.
    explicit World(const Config& config = {});
    // Unloads the modules, which checks for leaks.
    ~World();

    Host& host(unsigned number) { return scheduler_.hosts.at(number); }
    Faults& faults(unsigned host, unsigned cable);
    // Sets those of every port.
    void set_faults(const Faults& faults);
    const Counts& counts(unsigned host) const;

    // A cable goes by the first host's port. With `crossed` it leads to the second host's other
    // one.
    void plug(unsigned cable, bool crossed = false);
    void unplug(unsigned cable);
    bool is_plugged(unsigned cable) const;
    // Loads the module, gives it its settings and brings its interface up, as `strixadm up` does.
    // The hosts' usual ids are '1' and '2'.
    void load(unsigned host);
    void load(unsigned host, const Identity& identity);
    void unload(unsigned host);
    // Waits until both hosts use all the lanes of the cables that are plugged in.
    void wait_for_lanes();

    const Config config;

  private:
    struct Hardware;

    Timeline timeline_;
    Scheduler scheduler_;
    Alarm time_limit_;
    std::unique_ptr<Hardware> hardware_;
};

// Pairs a host with `identity.peer_id`, or without a secret forgets that one.
void pair(Host& host, const Identity& identity);

// Sleeps, with ever longer pauses, until `condition` holds. False if `timeout` passes first.
bool wait_until(const std::function<bool()>& condition, Nanos timeout);

}  // namespace sim
