// SPDX-License-Identifier: GPL-2.0
#pragma once

#include "host/config.h"
#include "host/host.h"

namespace strixadm {

// Makes the loaded module, its interfaces and its device nodes match the configuration, given what
// the peers have said so far. It never waits, and repeating it changes nothing.
//
// It does not load the module: an event from an unload must not undo that unload.
// The caller holds the Lock.
void reconcile(const Host& host, const Config& config);

// Makes the next reconcile() set the interfaces up, even those that the user has set down.
void prepare_interfaces_again(const Paths& paths);

// Gives the loaded module this zero-copy mode, or throws.
void set_zero_copy(const Paths& paths, const std::string& mode);
void set_outage(const Paths& paths, unsigned seconds);
// For links that take their rings from now on.
void set_lanes(const Paths& paths, unsigned lanes);

}  // namespace strixadm
