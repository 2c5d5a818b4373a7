// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <optional>
#include <string>

#include "host/config.h"
#include "host/host.h"

// thunderbolt-net takes a ring pair whenever its interface is up, and desktops bring that interface
// up unasked. An AMD port has only two.
namespace strixadm::thunderbolt_net {

// Why thunderbolt-net should stay, if it should: the user seems to want it, or it costs nothing.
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
