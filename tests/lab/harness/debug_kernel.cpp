// SPDX-License-Identifier: GPL-2.0
#include "harness/debug_kernel.h"

#include <cstdlib>

namespace lab {

using namespace std::chrono_literals;

bool wants_debug_kernel() {
    return std::getenv("STRIX_LAB_DEBUG_KERNEL") != nullptr;
}

Time deadline_after(Duration timeout) {
    return Clock::now() + (timeout >= 20s && wants_debug_kernel() ? 5 * timeout : timeout);
}

Options on_debug_kernel(Options options) {
    options.kernel = options.kernel_b = "debug";
    options.cpus = 2;
    options.packages = "dev";
    // Mapping pages for an emulated IOMMU would take this kernel minutes, and it checks them
    // itself.
    options.iommu = "off";
    // A kernel that goes on with corrupt memory hangs, and the case would sit out every timeout.
    options.append = trim(options.append + " kasan.fault=panic oops=panic");
    // While Linux identifies the boot CPU it forgets that paging has five levels, and KASAN then
    // takes whatever a timer interrupt touches for a wild address.
    options.append += " no5lvl";
    return options;
}

std::string final_debug_problems(const Host& host) {
    // kmemleak reports an object once it is 5 s old and has not changed between two scans.
    const Result result = host.run(R"(set -e
        strixadm down --force >/dev/null
        cd /sys/kernel/debug
        sleep 5
        echo scan >kmemleak
        echo scan >kmemleak
        head -n 100 kmemleak
        grep -q 'debug_locks: *1' /proc/lockdep_stats || echo 'lockdep is off'
        grep -qx N dma-api/disabled || echo 'DMA API debugging is off'
        grep -qx 0 dma-api/error_count || echo 'the DMA API was misused')",
                                   600s);
    return result.ok() && result.out.empty() ? "" : result.describe();
}

}  // namespace lab
