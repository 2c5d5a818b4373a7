// SPDX-License-Identifier: GPL-2.0
// Two processes run the same test, and keep step over TCP. $VERBS_SERVER is the first one's
// address, and $VERBS_FIRST is set for that one.
#pragma once

#include <cstddef>
#include <type_traits>

#include "common/posix.h"

namespace guest {

bool is_first();

class SideChannel {
  public:
    SideChannel();

    template <typename T>
    T exchange(const T& own) {
        static_assert(std::is_trivially_copyable_v<T>);
        T other{};
        swap_bytes(&own, &other, sizeof(T));
        return other;
    }
    void barrier() { exchange('.'); }

  private:
    void swap_bytes(const void* own, void* other, size_t size);

    lab::Fd socket_;
};

}  // namespace guest
