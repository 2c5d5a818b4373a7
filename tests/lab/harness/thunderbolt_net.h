// SPDX-License-Identifier: GPL-2.0
// The kernel's own IP driver for the cable: the check on the emulator, and the baseline.
#pragma once

#include <string>

#include "harness/lab.h"

namespace lab {

// Host A's address, from a range that is set aside for benchmarks.
inline const std::string kThunderboltNetA = "198.18.0.1";

// Brings thunderbolt0 up on both hosts with MTU 9000, and returns once B can ping A.
void thunderbolt_net_up(const Lab& lab);
// Unloads the driver, which frees its rings.
void thunderbolt_net_down(const Lab& lab);

// Sends from B to A with iperf3, and returns the bytes per second that arrived.
double tcp_rate(const Lab& lab, const std::string& address_of_a, unsigned seconds);

}  // namespace lab
