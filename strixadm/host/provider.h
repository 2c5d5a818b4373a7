// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/paths.h"

namespace strixadm {

// Our libibverbs provider, as it is installed. Paths are without Paths::root.
struct Provider {
    std::string driver_file;  // empty if only RDMAV_DRIVERS names the provider
    std::string stem;         // to which libibverbs adds "-rdmavNN.so"
    std::vector<unsigned> abis;

    [[nodiscard]] std::string library(unsigned abi) const {
        return stem + "-rdmav" + std::to_string(abi) + ".so";
    }
};

// Looks where libibverbs does. `rdmav_drivers` is the value of that variable.
std::optional<Provider> find_provider(const Paths& paths, const std::string& rdmav_drivers);

}  // namespace strixadm
