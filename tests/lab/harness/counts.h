// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace lab {

// Named counters at one moment, such as the emulator's "a.0.ring1.tx_frames".
class Counts {
  public:
    Counts() = default;
    // From "NAME VALUE" lines.
    explicit Counts(const std::string& report);

    // The sum over the names that match a shell pattern, such as "a.*.ring[12].tx_bytes".
    // Throws if none does, so that a misspelt name cannot pass for zero.
    uint64_t sum(const std::string& pattern) const;
    Counts operator-(const Counts& earlier) const;

  private:
    std::map<std::string, uint64_t> values_;
};

}  // namespace lab
