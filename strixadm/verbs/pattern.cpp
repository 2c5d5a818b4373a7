// SPDX-License-Identifier: GPL-2.0
#include "verbs/pattern.h"

#include <endian.h>

#include <algorithm>
#include <array>
#include <cstring>

namespace strixadm {

Pattern Pattern::inverse() const {
    Pattern other = *this;
    other.flip_ = ~flip_;
    return other;
}

void Pattern::fill(std::span<std::byte> bytes, size_t start) const {
    constexpr size_t width = sizeof(uint64_t);
    for (size_t done = 0; done < bytes.size();) {
        const uint64_t value = htole64(word((start + done) / width));
        const size_t skip = (start + done) % width;
        const size_t count = std::min(width - skip, bytes.size() - done);
        if (count == width) {
            std::memcpy(&bytes[done], &value, width);
        } else {
            std::memcpy(&bytes[done], reinterpret_cast<const std::byte*>(&value) + skip, count);
        }
        done += count;
    }
}

std::optional<size_t> Pattern::first_mismatch(std::span<const std::byte> bytes,
                                              size_t start) const {
    std::array<std::byte, 4096> expected{};
    for (size_t done = 0; done < bytes.size(); done += expected.size()) {
        const auto block = bytes.subspan(done, std::min(expected.size(), bytes.size() - done));
        fill(std::span(expected).first(block.size()), start + done);
        if (std::memcmp(block.data(), expected.data(), block.size()) != 0) {
            const auto wrong = std::mismatch(block.begin(), block.end(), expected.begin()).first;
            return done + static_cast<size_t>(wrong - block.begin());
        }
    }
    return std::nullopt;
}

}  // namespace strixadm
