// SPDX-License-Identifier: GPL-2.0
// Both processes run each test. Unless a test asks is_first(), each sends the same to the other.
#pragma once

#include <gtest/gtest.h>

#include "guest/support/verbs.h"

namespace guest {

class Pair : public testing::Test {
  protected:
    static constexpr size_t kSize = 2 * kMiB;

    Qp connected(const QpOptions& options = {}) {
        Qp qp(device, sent, received, options);
        other = channel.exchange(in.remote());
        qp.connect(channel);
        return qp;
    }
    // Seeds for what this process sends, and for what it should be sent.
    static uint64_t mine(uint64_t n = 0) { return 2 * n + (is_first() ? 0 : 1); }
    static uint64_t theirs(uint64_t n = 0) { return mine(n) ^ 1; }

    SideChannel channel;
    Device device;
    Cq sent{device};
    Cq received{device};
    Buffer out{device, kSize};
    Buffer in{device, kSize};
    Remote other{};  // the other process's `in`
};

}  // namespace guest
