// SPDX-License-Identifier: GPL-2.0
#include "harness/kernel_log.h"

#include <gtest/gtest.h>

#include "common/text.h"

namespace lab {
namespace {

TEST(KernelLog, OrdinaryLinesAreNoWarning) {
    EXPECT_EQ(kernel_warnings("[ 1.0] thunderbolt 0-2: new host found\n[ 2.0] debugfs: ok\n"), "");
}

TEST(KernelLog, AWarningIsShownToItsEnd) {
    const std::string warning =
        "[ 2.0] WARNING: nhi.c:1 at f+0x1/0x2\n[ 2.1] RIP: 0010:f\n[ 2.2] ---[ end trace 0 ]---\n";
    EXPECT_EQ(kernel_warnings("[ 1.0] before\n" + warning + "[ 3.0] after\n"), warning);
}

TEST(KernelLog, EachKindOfTroubleIsFound) {
    for (const char* line : {"BUG: kernel NULL pointer dereference", "Oops: 0002 [#1] SMP",
                             "watchdog: BUG: soft lockup - CPU#0", "kernel BUG at mm/slub.c:1!",
                             "INFO: task rmmod:1 blocked for more than 120 seconds.",
                             "rcu: INFO: rcu_preempt self-detected stall on CPU"}) {
        EXPECT_TRUE(contains(kernel_warnings(line), line)) << line;
    }
}

}  // namespace
}  // namespace lab
