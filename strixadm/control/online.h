// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <optional>

#include "base/deadline.h"
#include "control/health.h"
#include "host/host.h"

// Holding the boot back until the cable's addresses work, if there is a peer to work with.
namespace strixadm {

// What is still to be waited for at this moment, if anything.
std::optional<Finding> find_pending(const Host& host);

// Applies the configuration until nothing is pending. Throws after `limit`, or soon if only a
// person can fix the cause. Returns at once on a host that is down.
void await_online(const Host& host, Seconds limit);

}  // namespace strixadm
