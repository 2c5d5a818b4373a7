// SPDX-License-Identifier: GPL-2.0
// How the stock driver learns of a host's controllers, and of cables coming and going.
#pragma once

#include "hardware/controller.h"

namespace sim {

// Each of these moves the caller to the host concerned.
void add_controller(Controller& controller);
void report_plugged(Port& port);
void report_unplugged(Port& port);

}  // namespace sim
