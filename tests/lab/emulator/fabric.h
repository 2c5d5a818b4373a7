// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <array>
#include <string>

#include "emulator/cable.h"
#include "emulator/port.h"

namespace lab::emulator {

// All the emulated hardware: two hosts with two ports each, and two cables.
struct Fabric {
    static constexpr unsigned kPortsPerHost = 2;

    Fabric(EventLoop& loop, const std::string& directory);

    // Does everything that is due, and returns when more will be.
    Time advance();

    std::array<Port, size_t{2} * kPortsPerHost> ports;  // a.0, a.1, b.0, b.1
    std::array<Cable, kPortsPerHost> cables;
};

}  // namespace lab::emulator
