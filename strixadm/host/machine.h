// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <string>

#include "base/deadline.h"
#include "base/paths.h"

namespace strixadm {

// The description of the host in a benchmark result or a bug report. Anything unknown is empty.
struct Machine {
    std::string kernel;
    std::string distribution;
    std::string model;
    std::string cpu;
    unsigned cpus = 0;
    bool virtual_machine = false;
    std::string iommu;  // for the USB4 controllers: "off", "passthrough" or "translated"
};

std::string running_kernel(const Paths& paths);
Machine read_machine(const Paths& paths);

// The time that all CPUs together have worked since boot.
Milliseconds read_busy_time(const Paths& paths);

}  // namespace strixadm
