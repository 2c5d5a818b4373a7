// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <span>

#include "guest/support/verbs.h"

namespace guest {

inline constexpr size_t kPage = 4 * kKiB;

// An MR that is filled with a poison byte, which shows stray writes within it. Canary bytes lie
// just outside it, in its first and last page, and show accesses beyond its bounds.
class GuardedBuffer {
  public:
    static constexpr uint64_t kPoisonWord = 0x5a5a5a5a5a5a5a5a;

    GuardedBuffer(const Device& device, size_t size, int access);

    // Offset 0 is page-aligned. The MR reaches half a page further each way.
    std::span<uint8_t> range(size_t offset, size_t length) const {
        return {memory_.get() + kPage + offset, length};
    }
    ibv_sge sge(size_t offset, size_t length) const;
    Remote remote() const { return {sge(0, 0).addr, mr_->rkey}; }

    void poison(size_t offset, size_t length) const;
    bool is_poisoned(size_t offset, size_t length) const;
    bool canaries_are_intact() const;
    // Whether the range holds canary bytes, which must have been read from beyond an MR.
    bool contains_canary(size_t offset, size_t length) const;

    const size_t size;

  private:
    std::unique_ptr<uint8_t, void (*)(void*)> memory_;
    Owned<ibv_mr> mr_{nullptr, ibv_dereg_mr};
};

}  // namespace guest
