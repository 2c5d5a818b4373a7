// SPDX-License-Identifier: GPL-2.0
// What the benchmark compares.
#pragma once

#include <array>
#include <functional>
#include <string>
#include <vector>

#include "harness/lab.h"

namespace lab::cli {

inline const std::string kOurs = "strix";
inline const std::string kOutside = "outside";
inline const std::string kSoftRoce = "rxe";
inline const std::string kTcp = "tcp";

// How programs use a transport that is up.
struct Addressing {
    std::string address_of_a;
    std::array<std::string, 2> perftest_arguments{};  // on A, and on B
};

struct Transport {
    std::string name;
    std::string title;
    std::string description;
    std::function<Addressing(const Lab&)> up;
    std::function<void(const Lab&)> down;
};

// Those that are named, or else all. `outside` is an outside driver's directory as the guests see
// it, or empty.
std::vector<Transport> choose_transports(const Words& names, const std::string& outside);

}  // namespace lab::cli
