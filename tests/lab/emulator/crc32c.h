// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace lab::emulator {

// Only control packets and the DROM are summed, so a bit at a time is fast enough.
constexpr uint32_t crc32c(std::span<const std::byte> bytes) {
    uint32_t crc = UINT32_MAX;
    for (const std::byte value : bytes) {
        crc ^= std::to_integer<uint32_t>(value);
        for (int i = 0; i < 8; ++i) {
            crc = (crc >> 1) ^ ((crc & 1) != 0 ? 0x82f63b78 : 0);
        }
    }
    return ~crc;
}

}  // namespace lab::emulator
