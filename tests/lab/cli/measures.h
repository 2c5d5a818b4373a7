// SPDX-License-Identifier: GPL-2.0
// What the benchmark measures, and what it aims for.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "cli/testbed.h"

namespace lab::cli {

struct Target {
    enum class Bound : uint8_t { kAtMost, kUnder, kAtLeast };

    Bound bound;
    double limit;
    // If this names a transport, the limit is on our median divided by its.
    std::string versus{};
};

struct Figure {
    std::string name;
    std::string unit;
    std::vector<Target> targets{};
};

// One run of a program, which gives one value for each figure.
struct Measure {
    using Values = std::vector<double>;

    bool suits(const std::string& transport) const;

    std::string name;
    Words transports;  // the names of those that it runs over
    std::vector<Figure> figures;
    std::function<Values(Testbed&)> run;
    // The series that it needs on both hosts, if not the one that was asked for.
    std::string kernel{};
};

// Those whose names match any of the shell patterns, or all if there are none.
std::vector<Measure> choose_measures(const Words& patterns);

}  // namespace lab::cli
