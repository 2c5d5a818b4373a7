// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <span>

#include "guest/support/verbs.h"

namespace guest {

inline constexpr size_t kPage = 4 * kKiB;

// An MR that is full of guard bytes, between fences that share its first and last page.
class Arena {
  public:
    static constexpr uint64_t kWipedWord = 0x5a5a5a5a5a5a5a5a;

    Arena(const Device& device, size_t size, int access);

    // Offset 0 is page-aligned. The MR reaches half a page further each way.
    std::span<uint8_t> range(size_t offset, size_t length) const {
        return {memory_.get() + kPage + offset, length};
    }
    ibv_sge sge(size_t offset, size_t length) const;
    Remote remote() const { return {sge(0, 0).addr, mr_->rkey}; }

    // Puts guard bytes back.
    void wipe(size_t offset, size_t length) const;
    bool is_wiped(size_t offset, size_t length) const;
    bool fences_stand() const;
    // Whether the range holds a piece of any process's fence.
    bool shows_a_fence(size_t offset, size_t length) const;

    const size_t size;

  private:
    std::unique_ptr<uint8_t, void (*)(void*)> memory_;
    Owned<ibv_mr> mr_{nullptr, ibv_dereg_mr};
};

}  // namespace guest
