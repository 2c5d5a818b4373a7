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

// The processes that have one of the streams open, or one of its pools mapped.
std::vector<DeviceUser> find_stream_users(const Paths& paths,
                                          const std::vector<StreamNode>& streams);

// `command` is a process's name as the kernel keeps it: at most 15 characters.
bool is_running(const Paths& paths, const std::string& command);

// The client's and the server's address, if this process runs under SSH.
std::vector<std::string> ssh_addresses(const Paths& paths);

}  // namespace strixadm
