// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <optional>
#include <string>

#include "control/health.h"
#include "verbs/exercise.h"

// Every JSON document that strixadm prints, each as one line of ASCII. docs/strixadm.md defines
// them; keys may be added, and none may change.
namespace strixadm {

struct SelftestReport {
    bool loopback = false;
    std::string device;
    std::string peer_address;
    std::optional<Results> results;
};

std::string status_json(const Health& health);

// `error` is null if the test passed.
std::string selftest_json(const SelftestReport& report, const Error* error);

}  // namespace strixadm
