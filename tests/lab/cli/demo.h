// SPDX-License-Identifier: GPL-2.0
#pragma once

#include "harness/options.h"

namespace lab::cli {

// Boots with systemd and shows the README's first steps. Throws if any step fails.
void demo(Options options);

}  // namespace lab::cli
