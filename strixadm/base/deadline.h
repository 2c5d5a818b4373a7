// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <algorithm>
#include <chrono>

namespace strixadm {

using Clock = std::chrono::steady_clock;
using Milliseconds = std::chrono::milliseconds;
using Seconds = std::chrono::seconds;

// The bound on a wait.
class Deadline {
  public:
    explicit Deadline(Clock::duration from_now) : end_(Clock::now() + from_now) {}

    [[nodiscard]] bool passed() const { return Clock::now() >= end_; }

    [[nodiscard]] Milliseconds remaining() const {
        return std::max(std::chrono::ceil<Milliseconds>(end_ - Clock::now()), Milliseconds(0));
    }

  private:
    Clock::time_point end_;
};

}  // namespace strixadm
