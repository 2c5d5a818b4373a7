// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <string>

#include "harness/options.h"

namespace lab::cli {

struct BenchOptions {
    unsigned rounds = 3;
    Words only;        // shell patterns of measures; all if empty
    Words transports;  // all if empty
    std::string outside;
    std::string write;  // a Markdown page to put the results in
};

// Measures the transports in turn, round after round, and prints the medians. Throws, after that,
// if anything could not be measured.
void bench(const Options& options, const BenchOptions& choice);

}  // namespace lab::cli
