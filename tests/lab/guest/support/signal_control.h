// SPDX-License-Identifier: GPL-2.0
// What a scenario asks of a traffic program: SIGUSR1 for "progress N", and SIGTERM to end.
#pragma once

#include <cstdint>

#include "common/posix.h"

namespace guest {

class SignalControl {
  public:
    SignalControl();

    // Reads the pending signals. True if they ask for a report.
    bool read();
    // Prints a report for each request so far. The first report needs no request.
    void report_progress();

    bool stop = false;

  private:
    lab::Fd signals_;
    uint64_t asked_ = 1;
    uint64_t reported_ = 0;
};

}  // namespace guest
