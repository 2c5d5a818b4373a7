// SPDX-License-Identifier: GPL-2.0
// Outages that a program has to outlast.
#pragma once

#include <functional>

#include "scenarios/scenario.h"

namespace lab {

// Succeeds on a host whose first device is paused.
inline const std::string kIsPaused =
    "grep -qvx 0 /sys/devices/platform/strix_rdma/strix_nhi.0/pause_ms_left";

// While the job runs: 3 s of silence, a 3 s freeze of host b, a replug, and a move of the cable to
// the other ports and back. RDMA must flow before and after each, all in one session.
// The job must not end by itself meanwhile.
void run_through_outages(const Lab& lab, Job& job);

void expect_no_pinned_page(const Host& host);

}  // namespace lab
