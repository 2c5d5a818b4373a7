// SPDX-License-Identifier: GPL-2.0
#pragma once

#include "hardware/controller.h"
#include "shim/thunderbolt.h"

namespace sim {

// The stock driver's view of a controller.
struct Nhi : tb_nhi {
    // `send_control` gets each message that leaves through ring 0, in the host's byte order.
    Nhi(Controller& controller, std::function<void(const std::vector<u8>&)> send_control);

    Controller& controller;
    std::function<void(const std::vector<u8>&)> send_control;
    tb_ring control_ring{};
    std::vector<tb_ring*> tx_slots;
    std::vector<tb_ring*> rx_slots;
};

}  // namespace sim
