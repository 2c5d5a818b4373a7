// SPDX-License-Identifier: GPL-2.0
// A stack and the registers that go with it. Only the scheduler switches between them.
#pragma once

#include <cstddef>

namespace sim {

class Fiber {
  public:
    // Stands for the calling thread's own stack.
    Fiber();
    // `entry` runs at the first switch to this fiber, and must not return.
    explicit Fiber(void (*entry)());
    Fiber(const Fiber&) = delete;
    Fiber& operator=(const Fiber&) = delete;
    // Whatever is still on the stack is not unwound.
    ~Fiber();

    // Call it on the fiber that is running. Returns when another switches back.
    void switch_to(Fiber& next);

  private:
    static void start();

    void (*entry_)() = nullptr;
    void* stack_ = nullptr;
    size_t size_ = 0;
    void* stack_pointer_ = nullptr;
};

}  // namespace sim
