// SPDX-License-Identifier: GPL-2.0
// What the benchmark measures, and over what.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "harness/lab.h"

namespace lab::cli {

struct Transport {
    std::string name;
    std::string description;
    bool has_verbs;
    // Returns host A's address.
    std::string (*up)(const Lab&);
    void (*down)(const Lab&);
};

struct Measure {
    // The first transport's median, divided by that of `transport`, should reach `ratio`.
    struct Target {
        std::string transport;
        double ratio;
    };
    enum class Better : uint8_t { kLower, kHigher };
    using Run = std::function<double(const Lab&, const std::string& address_of_a)>;

    std::string name;
    std::string unit;
    Better better;
    Run over_verbs;
    Run over_tcp{};  // empty if TCP has nothing comparable
    std::vector<Target> targets{};
    // Emulator commands for before and after it, such as a rate cap.
    Words before{};
    Words after{};
};

const Transport& find_transport(const std::string& name);
std::vector<Measure> all_measures();

}  // namespace lab::cli
