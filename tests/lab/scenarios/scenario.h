// SPDX-License-Identifier: GPL-2.0
// The base of every scenario. The cases of one suite share a boot, and run in the order written.
#pragma once

#include <gtest/gtest.h>

#include <string>

#include "harness/lab.h"
#include "harness/product.h"

namespace lab {

using namespace std::chrono_literals;

// Fails a case after which a kernel has warned, a guest is dead or DMA has faulted. The next
// case of the suite then gets a new boot, as it does after any failure.
class Scenario : public testing::Test {
  public:
    static void TearDownTestSuite();

  protected:
    virtual Options options() const { return {}; }
    // Runs once after each boot.
    virtual void prepare() {}

    void SetUp() override;
    void TearDown() override;

    static Lab& lab();
    static const Host& a() { return lab().a; }
    static const Host& b() { return lab().b; }
};

// A scenario that starts with `strixadm up` done on both hosts.
class ConnectedScenario : public Scenario {
  protected:
    void prepare() override { strix_up(lab()); }
};

// For EXPECT_TRUE. A failure shows the commands and all that they wrote.
testing::AssertionResult succeeded(const Result& result);
testing::AssertionResult succeeded(const Pair& pair);
// The command succeeded, and wrote that text.
testing::AssertionResult printed(const Result& result, const std::string& text);
// The command ended by itself with a status other than 0, and wrote that text.
testing::AssertionResult failed_with(const Result& result, const std::string& text);

}  // namespace lab
