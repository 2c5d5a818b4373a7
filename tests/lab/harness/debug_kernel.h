// SPDX-License-Identifier: GPL-2.0
// Running scenarios on the kernel of debug-kernel/, as $STRIX_LAB_DEBUG_KERNEL asks.
#pragma once

#include <string>

#include "harness/host.h"
#include "harness/options.h"

namespace lab {

bool wants_debug_kernel();
// That kernel is tens of times slower, so a wait that only guards against a hang gets longer there.
// Waits under 20 s are bounds that the product promises, and stay as they are.
Time deadline_after(Duration timeout);
Options on_debug_kernel(Options options);

// Unloads our modules. Then describes leaks, and any check that has turned itself off, which
// would let later faults pass. Empty if all is well.
std::string final_debug_problems(const Host& host);

}  // namespace lab
