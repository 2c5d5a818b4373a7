// SPDX-License-Identifier: GPL-2.0
#pragma once

#include "host/host.h"

namespace strixadm {

// Unloads the modules, keeps the host down at later boots, and undoes the rest of `up`. It needs
// neither a valid configuration nor a writable /etc. The caller has dealt with the device's users.
//
// If the modules will not unload, it throws: without `force` having changed nothing, and with it
// having set the interfaces down and done all the rest.
void go_down(const Host& host, bool force);

}  // namespace strixadm
