// SPDX-License-Identifier: GPL-2.0
#include "host/thunderbolt_net.h"

#include <algorithm>

#include "base/files.h"
#include "base/text.h"
#include "host/topology.h"

namespace strixadm::thunderbolt_net {
namespace {

constexpr const char* module_name = "thunderbolt_net";

// Exists if this boot's thunderbolt-net was displaced, and lists its interfaces that were up.
std::string record(const Paths& paths) {
    return paths.runtime() + "/thunderbolt-net";
}

std::vector<Interface> interfaces(const Host& host) {
    std::vector<Interface> found;
    const NetworkState network = host.network->read();
    const std::string driver = host.paths.thunderbolt() + "/drivers/thunderbolt-net/";
    for (const auto& service : list_directory(driver)) {
        for (const auto& name : list_directory(driver + service + "/net")) {
            if (const Interface* interface = network.find(name)) {
                found.push_back(*interface);
            }
        }
    }
    return found;
}

// Link-local addresses appear without anyone asking for them.
bool has_chosen_address(const Interface& interface) {
    constexpr Cidr link_local{ipv4(169, 254, 0, 0), 16};
    return interface.has_routable_ipv6 ||
           std::any_of(interface.addresses.begin(), interface.addresses.end(),
                       [&](const Cidr& own) { return !link_local.contains({own.address, 32}); });
}

bool mentions_it(const std::string& path) {
    const auto lines = split(read_attribute(path), "\n");
    return std::any_of(lines.begin(), lines.end(), [](const std::string& line) {
        return line.substr(0, line.find_first_of("#;")).find("thunderbolt") != std::string::npos;
    });
}

// With the cable out there is no interface to look at, only the settings meant for it.
std::optional<std::string> file_that_configures_it(const Paths& paths) {
    std::vector<std::string> files{paths.at("/etc/network/interfaces")};
    for (const char* place : {"/etc/network/interfaces.d/", "/etc/systemd/network/",
                              "/etc/netplan/", "/etc/NetworkManager/system-connections/"}) {
        const std::string directory = paths.at(place);
        for (const auto& name : list_directory(directory)) {
            files.push_back(directory + name);
        }
    }
    const auto file = std::find_if(files.begin(), files.end(), mentions_it);
    return file != files.end() ? std::optional(*file) : std::nullopt;
}

bool peer_offers_it(const Paths& paths) {
    const std::string directory = paths.thunderbolt() + "/devices/";
    const auto names = list_directory(directory);
    return std::any_of(names.begin(), names.end(), [&](const std::string& name) {
        // A router's "key" is another thing altogether; only services have a dot in their name.
        return name.find('.') != std::string::npos &&
               read_attribute(directory + name + "/key") == "network";
    });
}

}  // namespace

std::optional<std::string> reason_to_keep(const Host& host, const Config& config) {
    if (config.keep_thunderbolt_net) {
        return "the configuration says thunderbolt_net = keep";
    }
    if (read_topology(host.paths).spare_rings) {
        return "the controller has rings to spare";
    }
    for (const Interface& interface : interfaces(host)) {
        if (has_chosen_address(interface)) {
            return interface.name + " has an address";
        }
        if (interface.enslaved) {
            return interface.name + " is part of a bridge or bond";
        }
    }
    if (const auto file = file_that_configures_it(host.paths)) {
        return *file + " configures it";
    }
    return std::nullopt;
}

bool blocked(const Paths& paths) {
    return exists(paths.thunderbolt_net_block());
}

void block(const Host& host) {
    replace_file(host.paths.thunderbolt_net_block(),
                 "# Written by `strixadm up` and removed by `strixadm down`.\n"
                 "# Leaves both ring pairs of each USB4 port to strix-rdma.\n"
                 "blacklist thunderbolt_net\n");
    host.modules->reread_settings();
}

bool loaded(const Paths& paths) {
    return exists(paths.at("/sys/module/thunderbolt_net"));
}

void release_rings(const Host& host) {
    std::vector<std::string> were_up;
    for (const Interface& interface : interfaces(host)) {
        if (interface.up) {
            were_up.push_back(interface.name);
        }
    }
    if (were_up.empty() && !loaded(host.paths)) {
        return;
    }
    replace_file(record(host.paths), join(were_up, "\n"));
    for (const auto& name : were_up) {
        host.network->set_up(name, false);
    }
    // A driver that stays would take a ring again at the next plug. One built into the kernel
    // cannot go, and has no "initstate".
    if (exists(host.paths.at("/sys/module/thunderbolt_net/initstate"))) {
        host.modules->unload(module_name);
    }
}

void restore(const Host& host) {
    const bool was_blocked = blocked(host.paths);
    // The blacklist does not stop a load by name, so the driver can come back even if it stays.
    if (was_blocked && attempt([&] { remove_file(host.paths.thunderbolt_net_block()); })) {
        host.modules->reread_settings();
    }
    // Read after the blacklist has gone, so that udev or this check sees a service that the peer
    // advertises at this very moment.
    const bool would_have_loaded = was_blocked && peer_offers_it(host.paths);
    const auto were_up = read_file(record(host.paths));
    remove_file(record(host.paths));
    if (!were_up && !would_have_loaded) {
        return;
    }
    host.modules->load(module_name);
    const NetworkState network = host.network->read();
    for (const auto& name : split(were_up.value_or(""), "\n")) {
        if (network.find(name) != nullptr) {
            host.network->set_up(name, true);
        }
    }
}

}  // namespace strixadm::thunderbolt_net
