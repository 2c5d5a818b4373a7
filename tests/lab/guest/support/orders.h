// SPDX-License-Identifier: GPL-2.0
// What a scenario asks of a traffic program: SIGUSR1 for "progress N", and SIGTERM to end.
#pragma once

#include <cstdint>

#include "common/posix.h"

namespace guest {

class Orders {
  public:
    Orders();

    // Takes the signals that have come. True if they ask for a report.
    bool read();
    // Answers all that has been read. The first report is due unasked.
    void report_progress();

    bool stop = false;

  private:
    lab::Fd signals_;
    uint64_t asked_ = 1;
    uint64_t reported_ = 0;
};

}  // namespace guest
