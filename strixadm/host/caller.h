// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "base/paths.h"

namespace strixadm {

// This process, which stands for the programs that its user would start in the same place.
struct Caller {
    std::string user;
    bool root = false;
    bool in_container = false;
    bool in_rdma_group = false;
    // In bytes; none if there is no limit, or if it does not bind this process.
    std::optional<uint64_t> memlock;
    std::optional<uint64_t> hard_memlock;
    std::string rdmav_drivers;
    // 0 if it may read and write that file, and otherwise an errno value.
    std::function<int(const std::string&)> try_access;
};

Caller read_caller(const Paths& paths);

}  // namespace strixadm
