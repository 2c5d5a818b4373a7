// SPDX-License-Identifier: GPL-2.0
// What the fault scenarios share: guest/traffic, the seed, and the state to come back to.
#pragma once

#include <vector>

#include "scenarios/scenario.h"

namespace lab {

inline const std::vector<std::string> kZeroCopyModes{"send", "off", "direct"};

// Two processes that verify each other's bytes until they are stopped.
class Traffic {
  public:
    // `mode` is strict, recover or untrusted. The first process listens on a fixed port, so two
    // pairs at once need different first hosts.
    Traffic(const Host& first, const Host& second, const std::string& mode, uint64_t seed,
            const std::string& program = "traffic");

    // Waits until every QP has carried more of every kind of message, each way.
    testing::AssertionResult progresses(Duration timeout = kCommandTimeout);
    // Waits until all of the first process's requests have failed, since its last progress.
    testing::AssertionResult fails(Duration timeout);
    testing::AssertionResult stops();

    Job first;
    Job second;

  private:
    testing::AssertionResult says(const std::string& text, Duration timeout);

    unsigned reports_ = 0;
    size_t failures_ = 0;
};

class FaultScenario : public ConnectedScenario {
  protected:
    void SetUp() override;
    void TearDown() override;

    // $STRIX_LAB_SEED, or 1.
    static uint64_t seed();
    // $STRIX_LAB_ROUNDS, or `otherwise`.
    static uint64_t rounds(uint64_t otherwise);
    // An emulator command, in which "SEED" is replaced by seed().
    static void inject(std::string command);
    // Both hosts have two lanes and an address, and carry verified traffic.
    static testing::AssertionResult link_works();
    static void await_link();
};

}  // namespace lab
