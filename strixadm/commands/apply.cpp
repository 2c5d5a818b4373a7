// SPDX-License-Identifier: GPL-2.0
#include "commands/commands.h"
#include "control/reconcile.h"
#include "host/access.h"
#include "host/lock.h"

namespace strixadm {

void run_apply(const Host& host) {
    require_root("apply");
    if (const auto lock = Lock::take_unless_queued(host.paths)) {
        reconcile(host, load_config(host.paths, IfAmbiguous::warn));
    }
}

}  // namespace strixadm
