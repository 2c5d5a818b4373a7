// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/ipv4.h"

namespace strixadm {

struct Interface {
    std::string name;
    bool up = false;
    bool enslaved = false;  // to a bridge or a bond
    bool has_routable_ipv6 = false;
    std::vector<Cidr> addresses;
    std::string master{};  // that bridge or bond
    std::string parent{};  // what a VLAN or the like is made on
    std::string kind{};    // as for `ip link add type`; empty for hardware
    bool running = true;   // it has a carrier, and the kernel has started its queue
};

// A range of addresses that this host has or routes.
struct UsedSubnet {
    Cidr subnet;
    std::string interface;  // empty for a route without one
};

struct NetworkState {
    std::vector<Interface> interfaces;
    std::vector<UsedSubnet> routes;

    // Null if there is no such interface.
    [[nodiscard]] const Interface* find(const std::string& name) const;
    // The addresses and routes of all other interfaces.
    [[nodiscard]] std::vector<UsedSubnet> used_apart_from(const std::string& name) const;
};

// What came of asking for a TCP connection. A closed port answers too.
enum class Reply { answered, rejected, none };

// The host's IP configuration. Tests put one of their own in its place.
class Network {
  public:
    Network() = default;
    Network(const Network&) = delete;
    Network& operator=(const Network&) = delete;
    virtual ~Network() = default;

    virtual NetworkState read() = 0;
    virtual void set_up(const std::string& interface, bool up) = 0;
    virtual void set_mtu(const std::string& interface, unsigned mtu) = 0;
    virtual void add_address(const std::string& interface, const Cidr& address) = 0;
    virtual void remove_address(const std::string& interface, const Cidr& address) = 0;

    // Has the kernel resolve the peer's address, if it has not yet. Does not wait, and may fail.
    virtual void resolve(const std::string& interface, const Cidr& peer) = 0;
    // Tries a port through that interface and no other, for a few seconds at most.
    virtual Reply probe_tcp(const std::string& interface, const Cidr& peer, uint16_t port) = 0;
};

// The real one, over rtnetlink.
std::unique_ptr<Network> open_network();

}  // namespace strixadm
