// SPDX-License-Identifier: GPL-2.0
#pragma once

#include "hardware/controller.h"
#include "shim/thunderbolt.h"

namespace sim {

// The stock driver's view of a controller.
struct Nhi : tb_nhi {
    explicit Nhi(Controller& controller);

    Controller& controller;
    std::vector<tb_ring*> tx_slots;
    std::vector<tb_ring*> rx_slots;
};

}  // namespace sim
