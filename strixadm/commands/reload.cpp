// SPDX-License-Identifier: GPL-2.0
#include "commands/commands.h"

namespace strixadm {

// Not `down` and then `up`: in between, thunderbolt-net would start and stop a ring, which some
// controllers do not survive, and a failure would leave the host down at the next boot too.
void run_reload(const Host& host, const UpOptions& options) {
    bring_up(host, options, true);
}

}  // namespace strixadm
