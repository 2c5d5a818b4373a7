// SPDX-License-Identifier: GPL-2.0
#include "harness/kernel_log.h"

#include <algorithm>
#include <array>

#include "common/text.h"

namespace lab {
namespace {

constexpr auto kPatterns = std::to_array<std::string_view>({
    "WARNING:",
    "BUG:",
    "kernel BUG at",
    "Oops",
    "general protection fault,",
    "Kernel panic",
    "Call Trace:",
    "UBSAN:",
    "blocked for more than",
    "detected stall",
    "detected expedited stall",
    "unregister_netdevice: waiting",
    "DMAR: [DMA",
    "IO_PAGE_FAULT",
    "suspected memory leaks",
});

constexpr size_t kLinesShown = 70;

}  // namespace

std::string kernel_warnings(std::string_view console) {
    std::string report;
    size_t still_to_show = 0;
    for (const std::string& line : split_lines(console)) {
        if (std::ranges::any_of(kPatterns, [&](auto pattern) { return contains(line, pattern); })) {
            still_to_show = kLinesShown;
        }
        if (still_to_show > 0) {
            report += line + "\n";
            still_to_show = contains(line, "---[ end ") ? 0 : still_to_show - 1;
        }
    }
    return report;
}

}  // namespace lab
