// SPDX-License-Identifier: GPL-2.0
#include "commands/commands.h"
#include "control/online.h"
#include "host/access.h"

namespace strixadm {

void run_wait_online(const Host& host, Seconds limit) {
    require_root("wait-online");
    await_online(host, limit);
}

}  // namespace strixadm
