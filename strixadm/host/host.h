// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <functional>

#include "base/paths.h"
#include "host/modules.h"
#include "host/network.h"
#include "host/program.h"

namespace strixadm {

// The machine that strixadm manages: its files, IP configuration, kernel modules and programs.
struct Host {
    Paths paths;
    std::unique_ptr<Network> network;
    std::unique_ptr<Modules> modules;
    std::function<decltype(program_output)> run_program;

    static Host real() { return {Paths{}, open_network(), open_modules(), program_output}; }
};

}  // namespace strixadm
