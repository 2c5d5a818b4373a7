// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <infiniband/verbs.h>

#include <memory>
#include <string>
#include <vector>

#include "base/error.h"

namespace strixadm {

// An owned libibverbs object.
template <typename T>
using Verbs = std::unique_ptr<T, int (*)(T*)>;

// The libibverbs that this process has loaded. Anything unknown is empty or 0.
struct VerbsLibrary {
    std::string path;
    std::string release;               // rdma-core's
    unsigned abi = 0;                  // the private one, which is in each provider's file name
    std::vector<std::string> devices;  // those for which it has a provider
};

VerbsLibrary inspect_library();

// Opens an RDMA device through the installed libibverbs, as any verbs program would, and explains
// a refusal. `node` is the device's file in /dev.
Verbs<ibv_context> open_context(const std::string& name, const std::string& node);

// The error for a verbs call that failed with errno value `number`.
Error verbs_failure(const std::string& action, int number);

}  // namespace strixadm
