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

bool is_running(const Paths& paths, const std::string& command) {
    const auto entries = list_directory(paths.at("/proc"));
    return std::any_of(entries.begin(), entries.end(), [&](const std::string& entry) {
        return parse_number<int>(entry) &&
               read_attribute(paths.at("/proc/" + entry + "/comm")) == command;
    });
}

// sudo drops the variable, but the shell that ran sudo has it still.
std::vector<std::string> ssh_addresses(const Paths& paths) {
    constexpr int most_generations = 64;
    constexpr std::string_view variable = "SSH_CONNECTION=";
    std::string process = "self";
    for (int count = 0; count < most_generations && !process.empty() && process != "0"; ++count) {
        const std::string directory = paths.at("/proc/" + process);
        for (const auto& entry : split(read_attribute(directory + "/environ"), {"\0", 1})) {
            if (entry.starts_with(variable)) {
                const auto words = split(entry.substr(variable.size()));
                return words.size() == 4 ? std::vector{words[0], words[2]}
                                         : std::vector<std::string>();
            }
        }
        process = field(read_attribute(directory + "/status"), "PPid", ':');
    }
    return {};
}

}  // namespace strixadm
