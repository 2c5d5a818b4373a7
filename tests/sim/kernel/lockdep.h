// SPDX-License-Identifier: GPL-2.0
// The lock checker. Like Linux's, it reports an order or a context that could deadlock, whether or
// not it does in this run.
#pragma once

#include "shim/sync.h"

namespace sim {

// Before waiting for the lock. One that was only tried cannot wait, so it sets no order.
void note_acquire(sim_lock& lock, bool tried = false);
void note_release(const sim_lock& lock);

}  // namespace sim
