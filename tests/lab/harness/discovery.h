// SPDX-License-Identifier: GPL-2.0
// The stock driver's discovery of the other host, over the cable in port 0.
#pragma once

#include "harness/lab.h"

namespace lab {

// Succeeds on a host that has finished discovering the other.
inline const std::string kHasFoundPeer = "compgen -G '/sys/bus/thunderbolt/devices/?-2'";

// Loads the module on a configured host, and waits for udev to start it. That takes far less time
// than `strixadm up`.
inline const std::string kStartAsAtBoot =
    "modprobe strix_rdma && "
    "until [[ $(</sys/devices/platform/strix_rdma/host_id) ]]; do sleep .1; done";

// Returns once both hosts have noticed.
void pull_cable(const Lab& lab);

// Replugs the cable, and runs the command on `late` after the other host has read its properties
// and before it has read the other's.
void run_during_discovery(const Lab& lab, const Host& late, const std::string& command);

}  // namespace lab
