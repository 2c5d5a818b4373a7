// SPDX-License-Identifier: GPL-2.0
#include "addressing/stack.h"

#include <algorithm>

#include "base/text.h"

namespace strixadm {
namespace {

bool is_directly_above(const Interface& upper, const Interface& lower) {
    // Open vSwitch makes one hidden device the master of all ports, and has the addresses on
    // others.
    const bool same_switch = lower.kind == "openvswitch" && upper.kind == "openvswitch";
    // The two ends of a veth pair name each other as their parent.
    return upper.name == lower.master || (upper.parent == lower.name && upper.kind != "veth") ||
           same_switch;
}

bool takes_ports(const Interface* interface) {
    return interface != nullptr &&
           is_one_of(interface->kind, {"bridge", "bond", "team", "openvswitch"});
}

std::optional<PlacedAddress> find_on(const Interface& interface, const Cidr& address) {
    for (const Cidr& own : interface.addresses) {
        if (own.address == address.address) {
            return PlacedAddress{own, interface.name};
        }
    }
    return std::nullopt;
}

}  // namespace

InterfaceStack::InterfaceStack(const NetworkState& network, const std::string& netdev)
    : network_(&network), lower_(network.find(netdev)) {
    if (lower_ == nullptr) {
        return;
    }
    std::vector<const Interface*> found{lower_};
    for (size_t next = 0; next < found.size(); ++next) {
        for (const Interface& other : network.interfaces) {
            if (is_directly_above(other, *found[next]) &&
                std::count(found.begin(), found.end(), &other) == 0) {
                found.push_back(&other);
            }
        }
    }
    uppers_.assign(found.begin() + 1, found.end());
}

std::vector<PlacedAddress> InterfaceStack::addresses() const {
    std::vector<PlacedAddress> all;
    const auto add = [&](const Interface* interface) {
        if (interface != nullptr && !interface->enslaved) {
            for (const Cidr& address : interface->addresses) {
                all.push_back({address, interface->name});
            }
        }
    };
    add(lower_);
    std::for_each(uppers_.begin(), uppers_.end(), add);
    return all;
}

std::optional<PlacedAddress> InterfaceStack::on_lower(const Cidr& address) const {
    return lower_ != nullptr ? find_on(*lower_, address) : std::nullopt;
}

std::optional<PlacedAddress> InterfaceStack::on_upper(const Cidr& address) const {
    for (const Interface* upper : uppers_) {
        if (auto placed = find_on(*upper, address); placed && !upper->enslaved) {
            return placed;
        }
    }
    return std::nullopt;
}

std::optional<PlacedAddress> InterfaceStack::on_former_upper(const Cidr& address) const {
    if (on_lower(address) || on_upper(address)) {
        return std::nullopt;
    }
    for (const Interface& other : network_->interfaces) {
        if (auto placed = find_on(other, address);
            placed && (takes_ports(&other) || takes_ports(network_->find(other.parent)))) {
            return placed;
        }
    }
    return std::nullopt;
}

std::vector<UsedSubnet> InterfaceStack::used_elsewhere(
    const std::vector<std::optional<Cidr>>& own) const {
    std::vector<std::string> ours;
    if (enslaved()) {
        for (const Interface* upper : uppers_) {
            ours.push_back(upper->name);
        }
    }
    for (const auto& address : own) {
        if (!address) {
            continue;
        }
        for (const auto& placed : {on_upper(*address), on_former_upper(*address)}) {
            if (placed) {
                ours.push_back(placed->interface);
            }
        }
    }
    auto used = network_->used_apart_from(lower_ != nullptr ? lower_->name : "");
    std::erase_if(used, [&](const UsedSubnet& entry) { return is_one_of(entry.interface, ours); });
    return used;
}

}  // namespace strixadm
