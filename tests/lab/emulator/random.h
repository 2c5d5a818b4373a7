// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <cstdint>

namespace lab::emulator {

// SplitMix64. Each ring and port has its own, so that a seed picks the same frames of a ring
// whatever the other rings carry meanwhile.
class Random {
  public:
    Random() = default;
    explicit Random(uint64_t seed) : state_(seed) {}

    uint64_t next() {
        uint64_t mixed = state_ += 0x9e3779b97f4a7c15;
        mixed = (mixed ^ (mixed >> 30)) * 0xbf58476d1ce4e5b9;
        mixed = (mixed ^ (mixed >> 27)) * 0x94d049bb133111eb;
        return mixed ^ (mixed >> 31);
    }
    uint64_t below(uint64_t limit) { return next() % limit; }
    bool chance(double fraction) {
        return fraction > 0 && static_cast<double>(next() >> 11) * 0x1p-53 < fraction;
    }

  private:
    uint64_t state_ = 0;
};

}  // namespace lab::emulator
