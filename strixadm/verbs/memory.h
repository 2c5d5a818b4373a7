// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "verbs/pattern.h"

namespace strixadm {

// A part of a buffer.
struct Range {
    size_t offset = 0;
    size_t size = 0;
};

// Where a buffer is. The CPU may be unable to reach one that has a dma-buf.
struct Place {
    std::span<std::byte> bytes;
    int dmabuf = -1;
    uint64_t dmabuf_offset = 0;
};

// A buffer for test data, and whatever writes and reads it.
class Memory {
  public:
    Memory() = default;
    Memory(const Memory&) = delete;
    Memory& operator=(const Memory&) = delete;
    virtual ~Memory() = default;

    [[nodiscard]] virtual Place place() const = 0;

    // Returns once a device would see the pattern, which begins at the start of the range.
    virtual void fill(Range range, const Pattern& pattern) = 0;
    // The result is valid until the next call.
    virtual std::span<const std::byte> read(Range range) = 0;
};

}  // namespace strixadm
