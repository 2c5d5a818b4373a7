// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <optional>
#include <string>

#include "host/config.h"
#include "host/host.h"

// thunderbolt-net takes one of a port's two ring pairs whenever its interface is up, and desktops
// bring that interface up unasked.
namespace strixadm::thunderbolt_net {

// Why the user seems to want thunderbolt-net, if they do.
std::optional<std::string> reason_to_keep(const Host& host, const Config& config);

// Whether it is kept from loading by itself.
bool blocked(const Paths& paths);
void block(const Host& host);

bool loaded(const Paths& paths);

// Takes it off the rings now.
void release_rings(const Host& host);

// Undoes `block` and `release_rings`.
void restore(const Host& host);

}  // namespace strixadm::thunderbolt_net
