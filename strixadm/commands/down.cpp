// SPDX-License-Identifier: GPL-2.0
#include "base/text.h"
#include "commands/commands.h"
#include "control/plan.h"
#include "host/access.h"
#include "host/lock.h"

namespace strixadm {

void run_down(const Host& host, bool force) {
    require_root("down");
    const Lock lock = Lock::take(host.paths);
    const Plan plan = plan_down(host, force);
    for (const auto& note : plan.notes) {
        say("note: " + note);
    }
    plan.run();
    say("strix-rdma is down, and stays down until `strixadm up`");
}

}  // namespace strixadm
