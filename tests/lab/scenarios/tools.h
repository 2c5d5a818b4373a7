// SPDX-License-Identifier: GPL-2.0
// What the scenarios of strixadm's tools and of the packages share, including their boots.
#pragma once

#include "scenarios/scenario.h"

namespace lab {

// IPv6 is off throughout, since the other suites have it on.
class Tools : public ConnectedScenario {
    Options options() const override { return {.append = "ipv6.disable=1"}; }
};

class ToolsWithSystemd : public ConnectedScenario {
    Options options() const override { return {.systemd = true}; }
};

// The ids of doctor's findings, apart from those about the other kernels that a guest has.
std::string findings(const Host& host, const std::string& prefix = "");

// Runs a script of tests/packaging/ on this machine, and returns its output.
std::string prepare_for_guests(const std::string& script, const std::string& argument);

}  // namespace lab
