// SPDX-License-Identifier: GPL-2.0
#include <unistd.h>

#include <thread>

#include "base/text.h"
#include "commands/commands.h"
#include "control/plan.h"
#include "host/access.h"
#include "host/lock.h"

namespace strixadm {

void run_down(const Host& host, bool force) {
    require_root("down");
    std::optional<Lock> lock;
    try {
        lock = Lock::take(host.paths);
    } catch (const Error& error) {
        if (error.code() == Exit::busy && !force) {
            throw;
        }
        warn(std::string("warning: going on without the lock: ") + error.what());
    }
    const Plan plan = plan_down(host, force);
    for (const auto& note : plan.notes) {
        say("note: " + note);
    }
    for (const auto& warning : plan.warnings) {
        // Long enough for the warning to cross the SSH connection, and for a person to act on it.
        const bool attended = ::isatty(STDIN_FILENO) != 0;
        warn("warning: " + warning + (attended ? "; press Ctrl-C within 10 s to stop" : ""));
        std::this_thread::sleep_for(Seconds(attended ? 10 : 1));
    }
    plan.run();
    say("strix-rdma is down, and stays down until `strixadm up`");
}

}  // namespace strixadm
