// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <string>
#include <vector>

#include "base/paths.h"
#include "host/topology.h"

namespace strixadm {

struct DeviceUser {
    int pid = 0;
    std::string command;
    std::string device;
};

// The processes that have one of the devices open. Only root sees them all.
std::vector<DeviceUser> find_device_users(const Paths& paths, const std::vector<Device>& devices);

}  // namespace strixadm
