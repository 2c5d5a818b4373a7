// SPDX-License-Identifier: GPL-2.0
// Discovery, services, the control channel and DMA paths.
#include "kernel/domain.h"

#include <cstdio>
#include <cstring>
#include <map>
#include <set>

#include "kernel/device.h"
#include "kernel/memory.h"
#include "kernel/rings.h"

using namespace sim;

struct tb_property_dir {
    std::map<std::string, u32> values;
};

namespace {

constexpr unsigned long kDiscoveryJiffies = 2;
// A control message begins with the route and a length, and then names its protocol.
constexpr size_t kRouteOffset = 4;
constexpr size_t kProtocolOffset = 12;

constexpr bus_type kBus{"thunderbolt"};
constexpr device_type kDomainType{"thunderbolt_domain"};
constexpr device_type kXDomainType{"thunderbolt_xdomain"};

struct Domain : tb {
    explicit Domain(Controller& controller);

    Nhi own_nhi;
    uuid_t uuid{};
};

struct Service : tb_service {
    std::string key;
    mutex lock;
    bool present;
};

struct XDomain : tb_xdomain {
    Port* port;
    std::list<Service> services;
    std::set<int> in_hops;
    std::set<int> out_hops;
};

// The state of the stock driver on one host. It keeps unplugged XDomains, and so their services.
struct Driver : Facility {
    std::list<Domain> domains;
    std::list<XDomain> xdomains;
    std::map<std::string, tb_property_dir> advertised;
    std::vector<tb_service_driver*> drivers;
    std::vector<tb_protocol_handler*> handlers;
    unsigned handlers_running = 0;

    Domain& domain_of(const Port& port) {
        for (Domain& domain : domains) {
            if (&domain.own_nhi.controller == &port.controller) {
                return domain;
            }
        }
        fail("a port's controller was never added");
    }

    XDomain* xdomain_at(const Port* port) {
        for (XDomain& xd : xdomains) {
            if (xd.port == port && !xd.is_unplugged) {
                return &xd;
            }
        }
        return nullptr;
    }

    void check_unused() override {
        if (!advertised.empty() || !drivers.empty() || !handlers.empty()) {
            fail("leak: a Thunderbolt driver, handler or advertisement");
        }
        for (const XDomain& xd : xdomains) {
            if (!xd.in_hops.empty() || !xd.out_hops.empty() ||
                (!xd.is_unplugged && !xd.port->paths.empty())) {
                fail("leak: a HopID or a DMA path");
            }
        }
    }
};

Driver& stock(Host& host = this_host()) {
    return host.facility<Driver>();
}

XDomain& own(tb_xdomain* xd) {
    return *static_cast<XDomain*>(xd);
}

void probe(Service& service) {
    mutex_lock(&service.lock);
    for (tb_service_driver* driver : std::vector(stock().drivers)) {
        if (service.present && service.dev.driver == nullptr &&
            service.key == driver->id_table->protocol_key) {
            service.dev.driver = &driver->driver;
            if (driver->probe(&service) == 0) {
                device_add_groups(&service.dev, driver->driver.dev_groups);
            } else {
                service.dev.driver = nullptr;
            }
        }
    }
    mutex_unlock(&service.lock);
}

// Makes the XDomain's services those that its peer advertises now.
void update_services(work_struct* work) {
    XDomain& xd = own(reinterpret_cast<tb_xdomain*>(reinterpret_cast<char*>(work) -
                                                    offsetof(tb_xdomain, state_work)));
    std::map<std::string, tb_property_dir> wanted;
    if (!xd.is_unplugged && xd.port->peer() != nullptr) {
        wanted = stock(xd.port->peer()->controller.host).advertised;
    }
    for (Service& service : xd.services) {
        if (service.present && wanted.erase(service.key) == 0) {
            service.present = false;
            device_release_driver(&service.dev);
        }
    }
    for (const auto& [key, directory] : wanted) {
        Service& service = xd.services.emplace_back();
        service.key = key;
        service.present = true;
        service.lock.base.name = "a service's device lock";
        service.dev.parent = &xd.dev;
        std::snprintf(service.dev.kobj.name, sizeof(service.dev.kobj.name), "%.8s.%.8s",
                      xd.dev.kobj.name, key.c_str());
        probe(service);
    }
}

void announce_properties() {
    for (const XDomain& xd : stock().xdomains) {
        if (Port* other = xd.is_unplugged ? nullptr : xd.port->peer()) {
            start_task(other->controller.host, Task::Kind::kWorker, "discovery", [other] {
                if (XDomain* theirs = stock().xdomain_at(other)) {
                    queue_delayed_work(theirs->tb->wq, &theirs->state_work, kDiscoveryJiffies);
                }
            });
        }
    }
}

u8 route_to(const Port& port) {
    return &port == port.controller.ports[0] ? 1 : 3;
}

bool handles(const tb_protocol_handler& handler, const std::vector<u8>& message) {
    return std::memcmp(handler.uuid, &message[kProtocolOffset], sizeof(uuid_t)) == 0;
}

// On its way, a message's route becomes the one by which the receiver reaches the sender.
void handle_message(std::vector<u8> message, const Port& port) {
    message.at(kRouteOffset) = route_to(port);
    ++stock().handlers_running;
    for (const tb_protocol_handler* handler : std::vector(stock().handlers)) {
        if (handles(*handler, message)) {
            handler->callback(message.data(), message.size(), handler->data);
        }
    }
    --stock().handlers_running;
}

void send_message(XDomain& xd, std::vector<u8> message) {
    const Faults& faults = xd.port->faults;
    if (faults.alter_message) {
        faults.alter_message(message);
    }
    int copies = rng().chance(faults.repeat_messages) ? 2 : 1;
    for (copies -= rng().chance(faults.lose_messages) ? 1 : 0; copies != 0; --copies) {
        const Nanos delay = costs().control_message + rng().below(faults.delay_messages);
        Timeline::get().after(delay, [&xd, message] {
            if (Port* other = xd.is_unplugged ? nullptr : xd.port->peer()) {
                start_task(other->controller.host, Task::Kind::kWorker, "control channel",
                           [message, other] { handle_message(message, *other); });
            }
        });
    }
}

// A message begins with its route, of which a direct cable needs only the lower half.
Domain::Domain(Controller& controller)
    : tb{}, own_nhi(controller, [this](const std::vector<u8>& message) {
          for (XDomain& xd : stock(own_nhi.controller.host).xdomains) {
              if (xd.tb == this && xd.route == message.at(kRouteOffset) && !xd.is_unplugged) {
                  send_message(xd, message);
              }
          }
      }) {}

int allocate_hop(std::set<int>& used, int least) {
    while (!used.insert(least).second) {
        ++least;
    }
    return least;
}

// The calls take the domain's lock, unless the cable has gone.
template <typename Change>
int change_paths(XDomain& xd, Change change) {
    if (xd.is_unplugged) {
        return -ENODEV;
    }
    mutex_lock(&xd.tb->lock);
    sleep_for(static_cast<Nanos>(costs().control_message));
    const bool plugged = !xd.is_unplugged && xd.port->peer() != nullptr;
    if (plugged) {
        change(xd.port->paths);
    }
    mutex_unlock(&xd.tb->lock);
    return plugged ? 0 : -ENODEV;
}

}  // namespace

namespace sim {

void add_controller(Controller& controller) {
    move_to(controller.host);
    Domain& domain = stock().domains.emplace_back(controller);
    domain.dev.parent = &controller.dev;
    domain.dev.type = &kDomainType;
    domain.lock.base.name = "a domain's lock";
    domain.nhi = &domain.own_nhi;
    domain.wq = sim_ordered_workqueue("thunderbolt");
    domain.uuid = {
        {static_cast<u8>(controller.host.number), static_cast<u8>(stock().domains.size())}};
}

void report_plugged(Port& port) {
    move_to(port.controller.host);
    Domain& domain = stock().domain_of(port);
    XDomain& xd = stock().xdomains.emplace_back();
    xd.port = &port;
    xd.dev.type = &kXDomainType;
    xd.tb = &domain;
    xd.local_uuid = &domain.uuid;
    xd.remote_uuid = &stock(port.peer()->controller.host).domain_of(*port.peer()).uuid;
    xd.route = route_to(port);
    xd.link_speed = 20;
    xd.link_width = TB_LINK_WIDTH_DUAL;
    xd.state_work.work = {update_services, "an XDomain's work"};
    std::snprintf(xd.dev.kobj.name, sizeof(xd.dev.kobj.name), "%u-%u", domain.uuid.b[1] - 1,
                  static_cast<u8>(xd.route));
    queue_delayed_work(domain.wq, &xd.state_work, kDiscoveryJiffies);
    notify_bus(kBus, BUS_NOTIFY_ADD_DEVICE, xd.dev);
}

void report_unplugged(Port& port) {
    move_to(port.controller.host);
    XDomain& xd = *stock().xdomain_at(&port);
    xd.is_unplugged = true;
    mod_delayed_work(xd.tb->wq, &xd.state_work, 0);
}

}  // namespace sim

tb_property_dir* tb_property_create_dir(const uuid_t* /*uuid*/) {
    auto* directory = new tb_property_dir;
    track(directory, "a property directory");
    return directory;
}

void tb_property_free_dir(tb_property_dir* directory) {
    untrack(directory, "a property directory");
    delete directory;
}

int tb_property_add_immediate(tb_property_dir* directory, const char* key, u32 value) {
    directory->values[key] = value;
    return 0;
}

int tb_register_property_dir(const char* key, tb_property_dir* directory) {
    might_sleep();
    if (!stock().advertised.try_emplace(key, *directory).second) {
        return -EEXIST;
    }
    announce_properties();
    return 0;
}

void tb_unregister_property_dir(const char* key, tb_property_dir* /*directory*/) {
    might_sleep();
    stock().advertised.erase(key);
    announce_properties();
}

int tb_register_service_driver(tb_service_driver* driver) {
    driver->driver.bus = &kBus;
    stock().drivers.push_back(driver);
    for (XDomain& xd : stock().xdomains) {
        for (Service& service : xd.services) {
            probe(service);
        }
    }
    return 0;
}

void tb_unregister_service_driver(tb_service_driver* driver) {
    std::erase(stock().drivers, driver);
    for (XDomain& xd : stock().xdomains) {
        for (Service& service : xd.services) {
            if (service.key == driver->id_table->protocol_key) {
                device_release_driver(&service.dev);
            }
        }
    }
}

void device_release_driver(device* dev) {
    auto& service = static_cast<Service&>(*reinterpret_cast<tb_service*>(dev));
    mutex_lock(&service.lock);
    if (dev->driver != nullptr) {
        device_remove_groups(dev, dev->driver->dev_groups);
        reinterpret_cast<tb_service_driver*>(dev->driver)->remove(&service);
        dev->driver = nullptr;
    }
    mutex_unlock(&service.lock);
}

int bus_for_each_dev(const bus_type* /*bus*/, device* /*start*/, void* data,
                     int (*visit)(device*, void*)) {
    int result = 0;
    for (Domain& domain : stock().domains) {
        result = result != 0 ? result : visit(&domain.dev, data);
    }
    for (XDomain& xd : stock().xdomains) {
        result = result != 0 || xd.is_unplugged ? result : visit(&xd.dev, data);
    }
    return result;
}

int device_for_each_child(device* parent, void* data, int (*visit)(device*, void*)) {
    int result = 0;
    for (Service& service : own(tb_to_xdomain(parent)).services) {
        result = result != 0 || !service.present ? result : visit(&service.dev, data);
    }
    return result;
}

tb_xdomain* tb_to_xdomain(device* dev) {
    return dev->type == &kXDomainType ? reinterpret_cast<tb_xdomain*>(dev) : nullptr;
}

tb_xdomain* tb_xdomain_find_by_route(tb* domain, u64 route) {
    for (XDomain& xd : stock().xdomains) {
        if (xd.tb == domain && xd.route == route && !xd.is_unplugged) {
            return &xd;
        }
    }
    return nullptr;
}

int tb_register_protocol_handler(tb_protocol_handler* handler) {
    stock().handlers.push_back(handler);
    return 0;
}

void tb_unregister_protocol_handler(tb_protocol_handler* handler) {
    std::erase(stock().handlers, handler);
}

void synchronize_rcu_tasks() {
    do {
        sleep_for(kMilli);
    } while (stock().handlers_running != 0);
}

// The peer's stock driver answers.
int tb_xdomain_request(tb_xdomain* xd, const void* /*request*/, size_t /*request_size*/,
                       tb_cfg_pkg_type /*request_type*/, void* response, size_t response_size,
                       tb_cfg_pkg_type /*response_type*/, unsigned timeout_ms) {
    const bool answered = own(xd).port->peer() != nullptr;
    sleep_for(answered ? static_cast<Nanos>(2 * costs().control_message) : timeout_ms * kMilli);
    std::memset(response, 0, response_size);
    return answered ? 0 : -ETIMEDOUT;
}

int tb_xdomain_alloc_in_hopid(tb_xdomain* xd, int least) {
    return allocate_hop(own(xd).in_hops, least);
}

int tb_xdomain_alloc_out_hopid(tb_xdomain* xd, int least) {
    return allocate_hop(own(xd).out_hops, least);
}

void tb_xdomain_release_in_hopid(tb_xdomain* xd, int hop) {
    own(xd).in_hops.erase(hop);
}

void tb_xdomain_release_out_hopid(tb_xdomain* xd, int hop) {
    own(xd).out_hops.erase(hop);
}

int tb_xdomain_enable_paths(tb_xdomain* xd, int out_hop, int tx_ring, int in_hop, int rx_ring) {
    const Port::Path path{out_hop, tx_ring, in_hop, rx_ring};
    if (own(xd).port->controller.one_tunnel && !own(xd).port->paths.empty()) {
        return -EOPNOTSUPP;
    }
    return change_paths(own(xd), [&](std::vector<Port::Path>& paths) { paths.push_back(path); });
}

int tb_xdomain_disable_paths(tb_xdomain* xd, int out_hop, int tx_ring, int in_hop, int rx_ring) {
    const Port::Path path{out_hop, tx_ring, in_hop, rx_ring};
    return change_paths(own(xd), [&](std::vector<Port::Path>& paths) { std::erase(paths, path); });
}
