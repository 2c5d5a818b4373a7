// SPDX-License-Identifier: GPL-2.0
// Runs guest/verbs, or another program whose tests take two processes.
#pragma once

#include "scenarios/scenario.h"

namespace lab {

class VerbsProgram {
  public:
    // `filter` is GoogleTest's. Both hosts may be the same, for loopback.
    VerbsProgram(const Host& first, const Host& second, const std::string& filter,
                 const std::string& program = "verbs");

    // Waits until both processes have printed that text.
    testing::AssertionResult says(const std::string& text, Duration timeout = kCommandTimeout);
    // Waits for both to end, having run at least one test.
    testing::AssertionResult passes(Duration timeout = 300s);
    // Ends Load.NeverFails, then as above.
    testing::AssertionResult stops();

  private:
    const Host& first_host_;
    const Host& second_host_;
    Job first_;
    Job second_;
};

}  // namespace lab
