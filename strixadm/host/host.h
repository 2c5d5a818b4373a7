// SPDX-License-Identifier: GPL-2.0
#pragma once

#include "base/paths.h"
#include "host/modules.h"
#include "host/network.h"

namespace strixadm {

// The machine that strixadm manages: its files, its IP configuration and its kernel modules.
struct Host {
    Paths paths;
    std::unique_ptr<Network> network;
    std::unique_ptr<Modules> modules;

    static Host real() { return {Paths{}, open_network(), open_modules()}; }
};

}  // namespace strixadm
