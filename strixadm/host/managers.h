// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <optional>
#include <string>

#include "host/host.h"

// Whether a network manager has taken an interface. Both functions ask the manager's own client,
// and throw if the manager runs but does not answer.
namespace strixadm {

bool network_manager_has(const Host& host, const std::string& interface);

// The .network file under which systemd-networkd manages the interface, if it does.
std::optional<std::string> networkd_file_for(const Host& host, const std::string& interface);

}  // namespace strixadm
