// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <memory>

#include "base/paths.h"
#include "gpu/plugin.h"

namespace strixadm {

// This host's first GPU, through the package strixadm-gpu. Throws if either is missing.
std::unique_ptr<Gpu> load_gpu(const Paths& paths);

}  // namespace strixadm
