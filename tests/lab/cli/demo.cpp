// SPDX-License-Identifier: GPL-2.0
#include "cli/demo.h"

#include <fmt/format.h>

#include <stdexcept>

#include "harness/product.h"

namespace lab::cli {

void demo(Options options) {
    options.systemd = true;
    fmt::print("Booting two emulated hosts, Linux {} and {}, joined by an emulated USB4 cable.\n",
               options.kernel_of('a'), options.kernel_of('b'));
    std::fflush(stdout);
    Lab lab("demo", options);
    std::string failure;
    try {
        run_quick_start(lab, [](const Result& result) {
            fmt::print("\n{}\n{}{}", result.command, result.out, result.err);
            std::fflush(stdout);
        });
    } catch (const std::exception& error) {
        failure = std::string(error.what()) + "\n";
    }
    failure += lab.take_problems();
    if (!failure.empty()) {
        throw std::runtime_error("the demo failed:\n" + failure);
    }
    fmt::print("\nIt all worked. Every figure above is emulated, and says nothing of hardware.\n");
}

}  // namespace lab::cli
