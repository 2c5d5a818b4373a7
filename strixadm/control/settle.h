// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <optional>

#include "base/deadline.h"
#include "control/health.h"
#include "host/host.h"

namespace strixadm {

// Reconciles until a device is ready for verbs programs, and returns the last assessment.
//
// With a `limit`, it waits that long for the peer. Without, it waits only while the peer shows
// signs of coming. Either way it gives up early on an obstacle that waiting cannot remove.
Health settle(const Host& host, std::optional<Seconds> limit);

}  // namespace strixadm
