// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "host/network.h"

namespace strixadm {

struct PlacedAddress {
    Cidr address;
    std::string interface;
};

// A cable's interface and the upper devices that the user has built on it: bridges, bonds, VLANs
// and the like, at any depth. `network` must outlive it.
//
// An address counts as the same whatever its prefix, since users widen it for a bridge.
class InterfaceStack {
  public:
    InterfaceStack(const NetworkState& network, const std::string& netdev);

    // The cable's own interface, or null if it is not in this namespace.
    [[nodiscard]] const Interface* lower() const { return lower_; }
    // Whether it belongs to a bridge or bond, so that an address on it does not work.
    [[nodiscard]] bool enslaved() const { return lower_ != nullptr && lower_->enslaved; }

    // The addresses that can carry traffic over the cable, the lower interface's first.
    [[nodiscard]] std::vector<PlacedAddress> addresses() const;
    [[nodiscard]] std::optional<PlacedAddress> on_lower(const Cidr& address) const;
    [[nodiscard]] std::optional<PlacedAddress> on_upper(const Cidr& address) const;
    // On a bridge or bond that the interface is not in. A new interface, after a reload or at
    // boot, finds its address there until somebody enslaves it again.
    [[nodiscard]] std::optional<PlacedAddress> on_former_upper(const Cidr& address) const;

    // The addresses and routes that the cable's subnet must keep clear of. Those of an interface
    // to which one of `own` has moved are not among them.
    [[nodiscard]] std::vector<UsedSubnet> used_elsewhere(
        const std::vector<std::optional<Cidr>>& own) const;

  private:
    const NetworkState* network_;
    const Interface* lower_;
    std::vector<const Interface*> uppers_;  // the nearest first
};

}  // namespace strixadm
