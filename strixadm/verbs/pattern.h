// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

namespace strixadm {

// Test data that does not repeat, so that a misplaced frame shows as surely as a damaged one.
class Pattern {
  public:
    explicit Pattern(uint64_t seed) : seed_(seed) {}

    // The pattern that differs from this one in every bit.
    [[nodiscard]] Pattern inverse() const;

    // `bytes` is the part of the pattern that begins `start` bytes into it.
    void fill(std::span<std::byte> bytes, size_t start = 0) const;
    [[nodiscard]] std::optional<size_t> first_mismatch(std::span<const std::byte> bytes,
                                                       size_t start = 0) const;

    // One byte of it. A GPU can run what is constexpr.
    [[nodiscard]] constexpr std::byte at(size_t index) const {
        return static_cast<std::byte>(word(index / 8) >> (index % 8 * 8));
    }

  private:
    [[nodiscard]] constexpr uint64_t word(size_t index) const {
        constexpr uint64_t odd = 0x9e3779b97f4a7c15;
        uint64_t value = ((seed_ << 32) + index + 1) * odd;
        value = (value ^ (value >> 32)) * odd;
        return value ^ (value >> 29) ^ flip_;
    }

    uint64_t seed_;
    uint64_t flip_ = 0;
};

}  // namespace strixadm
