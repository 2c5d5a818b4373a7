// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <string>

#include "harness/options.h"

namespace lab::cli {

struct BenchOptions {
    unsigned rounds = 3;
    std::string only;
    Words transports{"strix", "rxe", "tcp"};  // the others are compared with the first
};

// Measures the transports in turn, round after round, and prints the medians.
void bench(const Options& options, const BenchOptions& choice);

}  // namespace lab::cli
