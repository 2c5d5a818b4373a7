// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <optional>
#include <vector>

#include "host/host.h"
#include "host/topology.h"

// Carrying the MTU over to the new interface that each load of the module makes. That gets the
// configured MTU or, if there is none, the one that the user gave the old interface. A running
// interface changes only when the setting does. The caller holds the Lock.
namespace strixadm {

// `setting` is Config::mtu. Repeating it changes nothing.
void reconcile_mtu(const Host& host, const Device& device, std::optional<unsigned> setting);

// Saves the MTUs that the user has set. Linux sends no event for such a change, so call this
// before the interfaces go.
void save_mtus(const Paths& paths);

// Drops the MTUs that the user has set, in favour of `setting` or else the module's default.
void reset_mtus(const Host& host, std::optional<unsigned> setting);

// Gives each device the MTU that it had in `before`.
void restore_mtus(const Host& host, const std::vector<Device>& before);

}  // namespace strixadm
