// SPDX-License-Identifier: GPL-2.0
#include "control/mtu.h"

#include <map>

#include "base/files.h"
#include "base/text.h"

namespace strixadm {
namespace {

// What the module gives a new interface.
constexpr unsigned default_mtu = 9000;

// MTUs other than the default, by device id. Their file has a line "ID MTU" for each.
using SavedMtus = std::map<std::string, unsigned>;

SavedMtus load_saved(const Paths& paths) {
    SavedMtus saved;
    for (const auto& line : split(read_attribute(paths.saved_mtus()), "\r\n")) {
        const auto words = split(line);
        if (const auto mtu = words.size() == 2 ? parse_number<unsigned>(words[1]) : std::nullopt) {
            saved[words[0]] = *mtu;
        }
    }
    return saved;
}

void save(const Paths& paths, const Device& device, unsigned mtu) {
    SavedMtus saved = load_saved(paths);
    saved[device.id] = mtu;
    std::string text;
    for (const auto& [id, value] : saved) {
        if (value != default_mtu) {
            text += id + ' ' + std::to_string(value) + '\n';
        }
    }
    replace_files({{paths.saved_mtus(), text.empty() ? std::nullopt : std::optional(text)}});
}

// The file, in /run, that says which interface has been given which setting.
std::string applied_file(const Paths& paths, const Device& device) {
    return paths.runtime() + '/' + device.id + ".mtu";
}

std::string interface_prefix(const Device& device) {
    return std::to_string(device.ifindex) + ' ';
}

std::string applied_text(const Device& device, std::optional<unsigned> setting) {
    return interface_prefix(device) + (setting ? std::to_string(*setting) : "auto") + '\n';
}

// A bond gives its members its own MTU, which is not the user's choice for the interface.
void save_if_users_choice(const Paths& paths, const Device& device) {
    if (device.mtu != 0 && !device.bonded &&
        read_if_possible(applied_file(paths, device)) == applied_text(device, std::nullopt)) {
        save(paths, device, device.mtu);
    }
}

// A device has no MTU until its interface exists, or once that is in another network namespace.
void set_mtu(const Host& host, const Device& device, unsigned mtu) {
    if (device.mtu != 0 && device.mtu != mtu) {
        host.network->set_mtu(device.netdev, mtu);
    }
}

}  // namespace

void reconcile_mtu(const Host& host, const Device& device, std::optional<unsigned> setting) {
    if (device.mtu == 0) {
        return;
    }
    const Paths& paths = host.paths;
    const std::string applied = read_if_possible(applied_file(paths, device));
    if (applied == applied_text(device, setting)) {
        save_if_users_choice(paths, device);
        return;
    }
    const bool is_new = !applied.starts_with(interface_prefix(device));
    if (is_new && !setting) {
        const SavedMtus saved = load_saved(paths);
        if (const auto entry = saved.find(device.id); entry != saved.end()) {
            set_mtu(host, device, entry->second);
        }
    } else {
        set_mtu(host, device, setting.value_or(default_mtu));
        save(paths, device, default_mtu);
    }
    replace_file(applied_file(paths, device), applied_text(device, setting));
}

void save_mtus(const Paths& paths) {
    for (const Device& device : read_topology(paths).devices) {
        save_if_users_choice(paths, device);
    }
}

void reset_mtus(const Host& host, std::optional<unsigned> setting) {
    remove_file(host.paths.saved_mtus());
    for (const Device& device : read_topology(host.paths).devices) {
        set_mtu(host, device, setting.value_or(default_mtu));
    }
}

void restore_mtus(const Host& host, const std::vector<Device>& before) {
    for (const Device& device : read_topology(host.paths).devices) {
        for (const Device& old : before) {
            if (old.id == device.id && old.mtu != 0) {
                set_mtu(host, device, old.mtu);
            }
        }
    }
    save_mtus(host.paths);
}

}  // namespace strixadm
