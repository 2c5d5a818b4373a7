// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <optional>

#include "base/files.h"
#include "base/paths.h"

namespace strixadm {

// Lets one strixadm at a time change the host.
class Lock {
  public:
    // Waits its turn, for a bounded time.
    static Lock take(const Paths& paths);

    // For a run that handles an event. Returns nothing if another such run is waiting already:
    // that one has yet to read the host's state, so it covers this event too.
    static std::optional<Lock> take_unless_queued(const Paths& paths);

  private:
    explicit Lock(Fd file) : file_(std::move(file)) {}

    Fd file_;
};

}  // namespace strixadm
