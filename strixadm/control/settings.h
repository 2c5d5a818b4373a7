// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "control/health.h"
#include "host/caller.h"

// What programs and container engines must be told, to use a device.
namespace strixadm {

struct Settings {
    std::string target;
    std::vector<std::pair<std::string, std::string>> variables;
    std::vector<std::string> arguments;  // each a plain word, so that $(...) can carry it
    std::string remark;                  // what to do besides
    std::string warning;
};

// "rccl", "ucx", "llama.cpp", "ds4", "podman" and "docker".
const std::vector<std::string>& setting_targets();

Settings settings_for(const std::string& target, const Paths& paths, const DeviceHealth& health,
                      const Caller& caller);

}  // namespace strixadm
