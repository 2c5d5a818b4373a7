// SPDX-License-Identifier: GPL-2.0
// Loading the module, and its files in sysfs.
#pragma once

#include "engine/scheduler.h"
#include "shim/device.h"

namespace sim {

void load_module(Host& host, const std::string& path);
// Fails if the module leaves anything behind.
void unload_module(Host& host);
bool module_is_loaded(Host& host);

// A path is a device's name, any group's, and the attribute's, such as "strix_nhi.0/lanes".
// Reading drops the newline. Writing returns an errno value.
std::string read_attribute(Host& host, const std::string& path);
int write_attribute(Host& host, const std::string& path, const std::string& value);

void notify_bus(const bus_type& bus, unsigned long event, device& dev);

}  // namespace sim
