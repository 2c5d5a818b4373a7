// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace lab::emulator {

inline constexpr size_t kMaxFrameSize = 4096;

// What the receiving controller flags.
enum class Damage : uint8_t { kNone, kCrc, kOverrun };

// A frame whose bytes belong to someone else, usually the sending guest.
struct Frame {
    std::span<const std::byte> bytes;
    uint8_t sof = 0;
    uint8_t eof = 0;
    Damage damage = Damage::kNone;
};

// A frame that outlives its TX descriptor.
struct StoredFrame {
    explicit StoredFrame(const Frame& frame)
        : bytes(frame.bytes.begin(), frame.bytes.end()),
          sof(frame.sof),
          eof(frame.eof),
          damage(frame.damage) {}
    Frame view() const { return {.bytes = bytes, .sof = sof, .eof = eof, .damage = damage}; }

    std::vector<std::byte> bytes;
    uint8_t sof;
    uint8_t eof;
    Damage damage;
};

// Bits `high` down to `low` of a register or a configuration word.
constexpr uint32_t bits(uint32_t word, unsigned high, unsigned low) {
    return (word >> low) & (UINT32_MAX >> (31 - high + low));
}

constexpr uint32_t bit(unsigned number) {
    return uint32_t{1} << number;
}

}  // namespace lab::emulator
