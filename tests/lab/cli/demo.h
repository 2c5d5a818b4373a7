// SPDX-License-Identifier: GPL-2.0
#pragma once

#include "harness/options.h"

namespace lab::cli {

// Boots with systemd and shows the main job. Throws if any step fails.
void demo(Options options);

}  // namespace lab::cli
