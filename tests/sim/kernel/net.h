// SPDX-License-Identifier: GPL-2.0
// In place of an IP stack: Ethernet frames go in and out of a host's first interface.
#pragma once

#include <span>

#include "engine/scheduler.h"
#include "shim/net.h"

namespace sim {

using Packet = std::vector<uint8_t>;

void set_interface_up(Host& host, bool up);
// Waits while the interface's queue is stopped. With `gso`, it stands for several TCP segments.
void send_packet(Host& host, std::span<const uint8_t> packet, bool gso = false);
// All that has arrived, for the caller to take.
std::deque<Packet>& received_packets(Host& host);

}  // namespace sim
