// SPDX-License-Identifier: GPL-2.0
#include "host/processes.h"

#include <algorithm>

#include "base/files.h"
#include "base/text.h"

namespace strixadm {
namespace {

// Names are compared, not inodes: a container has nodes of its own, and stat() on a descriptor
// of a dead network mount would hang.
std::vector<std::string> open_verbs_nodes(const std::string& process) {
    std::vector<std::string> nodes;
    const std::string directory = process + "/fd/";
    for (const auto& fd : list_directory(directory)) {
        const std::string target = link_target(directory + fd);
        if (target.find("/infiniband/uverbs") != std::string::npos) {
            nodes.push_back(base_name(target));
        }
    }
    return nodes;
}

}  // namespace

std::vector<DeviceUser> find_device_users(const Paths& paths, const std::vector<Device>& devices) {
    std::vector<DeviceUser> users;
    if (devices.empty()) {
        return users;
    }
    for (const auto& entry : list_directory(paths.at("/proc"))) {
        const auto pid = parse_number<int>(entry);
        if (!pid) {
            continue;
        }
        const std::string process = paths.at("/proc/" + entry);
        const auto nodes = open_verbs_nodes(process);
        for (const Device& device : devices) {
            if (std::find(nodes.begin(), nodes.end(), device.uverbs) != nodes.end()) {
                users.push_back({*pid, printable(read_attribute(process + "/comm")), device.name});
            }
        }
    }
    return users;
}

}  // namespace strixadm
