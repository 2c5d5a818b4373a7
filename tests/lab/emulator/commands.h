// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <string>

#include "common/text.h"
#include "emulator/fabric.h"

namespace lab::emulator {

// Carries out one line from the control socket, and throws if it is wrong. "help" lists them.
std::string run_command(Fabric& fabric, const Words& line);

}  // namespace lab::emulator
