// SPDX-License-Identifier: GPL-2.0
#include "world.h"

#include <cstdlib>

#include "hardware/controller.h"
#include "kernel/device.h"
#include "kernel/domain.h"
#include "kernel/net.h"

namespace sim {
namespace {

constexpr unsigned kMostCpus = 16;
constexpr unsigned kLanesPerCable = 2;
constexpr size_t kIdDigits = 32;

Config checked(const Config& config) {
    if (config.cpus == 0 || config.cpus > kMostCpus || config.cables > World::kCables) {
        fail("a host has 1 to %u CPUs and up to %u cables", kMostCpus, World::kCables);
    }
    return config;
}

}  // namespace

struct World::Hardware {
    Counts counts[kHosts];
    std::deque<Controller> controllers;
    std::deque<Port> ports[kHosts];
};

uint64_t default_seed() {
    const char* text = std::getenv("STRIX_SIM_SEED");
    if (text == nullptr) {
        return 1;
    }
    char* end = nullptr;
    const uint64_t seed = std::strtoull(text, &end, 10);
    if (end == text || *end != '\0') {
        fail("STRIX_SIM_SEED is '%s', and must be a number", text);
    }
    return seed;
}

Thread::Thread(Host& host, std::function<void()> body, int cpu) {
    const auto run = [this, body = std::move(body)] {
        body();
        done_ = true;
        wake(this);
    };
    start_task(host, Task::Kind::kProgram, "thread", run, cpu < 0 ? nullptr : &host.cpus.at(cpu));
}

void Thread::join() {
    while (!done_) {
        sleep_on(this);
    }
}

World::World(const Config& config)
    : config(checked(config)),
      timeline_(config.seed),
      scheduler_(kHosts, config.cpus, make_costs(config.assumed_cost_factor), !config.benchmark),
      time_limit_([] { fail("the simulation has run into its limit of virtual time"); }),
      hardware_(std::make_unique<Hardware>()) {
    const Profile& profile = profile_named(config.profile);
    time_limit_.set(now() + config.time_limit);
    for (unsigned number = 0; number < kHosts; ++number) {
        for (unsigned cable = 0; cable < kCables; ++cable) {
            if (cable < profile.controllers) {
                hardware_->controllers.push_back({host(number), profile, config.interrupt_gap,
                                                  config.one_tunnel && number == 1,
                                                  hardware_->counts[number]});
                add_controller(hardware_->controllers.back());
            }
            hardware_->ports[number].emplace_back(hardware_->controllers.back());
        }
        load(number);
    }
    for (unsigned cable = 0; cable < config.cables; ++cable) {
        plug(cable);
    }
    wait_for_lanes();
}

World::~World() {
    set_faults({});
    for (unsigned number = 0; number < kHosts; ++number) {
        if (module_is_loaded(host(number))) {
            unload(number);
        }
    }
}

Faults& World::faults(unsigned host, unsigned cable) {
    return hardware_->ports[host].at(cable).faults;
}

void World::set_faults(const Faults& faults) {
    for (std::deque<Port>& ports : hardware_->ports) {
        for (Port& port : ports) {
            port.faults = faults;
        }
    }
}

const Counts& World::counts(unsigned host) const {
    return hardware_->counts[host];
}

void World::plug(unsigned cable, bool crossed) {
    Port& near = hardware_->ports[0].at(cable);
    Port& far = hardware_->ports[1][crossed ? 1 - cable : cable];
    near.plug(far);
    report_plugged(near);
    report_plugged(far);
}

void World::unplug(unsigned cable) {
    Port& near = hardware_->ports[0].at(cable);
    Port& far = *near.peer();
    near.unplug();
    report_unplugged(near);
    report_unplugged(far);
}

bool World::is_plugged(unsigned cable) const {
    return hardware_->ports[0].at(cable).peer() != nullptr;
}

void World::load(unsigned host) {
    load(host, {static_cast<char>('1' + host), static_cast<char>('2' - host)});
}

void World::load(unsigned host, const Identity& identity) {
    Host& target = this->host(host);
    const char* checked = config.batching_calls ? SIM_BATCHING_MODULE : SIM_CHECKED_MODULE;
    const std::string module = config.benchmark ? SIM_PLAIN_MODULE : checked;
    load_module(target, module + "." + std::to_string(host));
    const std::string id(kIdDigits, identity.id);
    pair(target, identity);
    if (write_attribute(target, "strix_rdma/public_key", id + id) != 0 ||
        write_attribute(target, "strix_rdma/outage", std::to_string(config.outage_seconds)) != 0 ||
        write_attribute(target, "strix_rdma/zero_copy", config.zero_copy) != 0 ||
        write_attribute(target, "strix_rdma/host_id", id) != 0) {
        fail("the module refuses its id, its outage limit or the mode '%s'", config.zero_copy);
    }
    set_interface_up(target, true);
}

void World::unload(unsigned host) {
    unload_module(this->host(host));
}

void World::wait_for_lanes() {
    unsigned lanes = 0;
    for (unsigned cable = 0; cable < kCables; ++cable) {
        lanes += is_plugged(cable) ? (config.one_tunnel ? 1 : kLanesPerCable) : 0;
    }
    for (Host& each : scheduler_.hosts) {
        const auto connected = [&] {
            return read_attribute(each, "strix_nhi.0/lanes") == std::to_string(lanes);
        };
        if (!wait_until(connected, 30 * kSecond)) {
            fail("host %u does not come to have %u lanes", each.number, lanes);
        }
    }
}

void pair(Host& host, const Identity& identity) {
    const std::string secret =
        identity.secret != 0 ? " " + std::string(kIdDigits, identity.secret) : "";
    if (write_attribute(host, "strix_rdma/peer_keys",
                        std::string(kIdDigits, identity.peer_id) + secret) != 0) {
        fail("the module refuses to pair with '%c'", identity.peer_id);
    }
}

bool wait_until(const std::function<bool()>& condition, Nanos timeout) {
    for (const Nanos start = now(); !condition();) {
        if (now() - start >= timeout) {
            return false;
        }
        sleep_for(2 * kMicro + (now() - start) / 16);
    }
    return true;
}

}  // namespace sim
