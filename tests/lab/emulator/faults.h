// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <cstdint>

#include "common/posix.h"

namespace lab::emulator {

// How one TX ring's frames fare on the wire. Each ring draws from a sequence of its own, so a
// seed loses the same frames of a ring however the rings interleave.
class Faults {
  public:
    void set_loss(double fraction, uint64_t seed) {
        loss_ = fraction;
        state_ = seed;
    }
    bool loses_next_frame() { return loss_ > 0 && draw() < loss_; }

    Duration time_to_send(size_t bytes) const {
        return Duration(bytes_per_second == 0 ? 0
                                              : bytes * Duration::period::den / bytes_per_second);
    }

    uint64_t bytes_per_second = 0;  // 0 for no cap
    Duration delay{};

  private:
    // Uniform in [0, 1), by SplitMix64.
    double draw() {
        uint64_t mixed = state_ += 0x9e3779b97f4a7c15;
        mixed = (mixed ^ (mixed >> 30)) * 0xbf58476d1ce4e5b9;
        mixed = (mixed ^ (mixed >> 27)) * 0x94d049bb133111eb;
        return static_cast<double>((mixed ^ (mixed >> 31)) >> 11) * 0x1p-53;
    }

    double loss_ = 0;
    uint64_t state_ = 0;
};

}  // namespace lab::emulator
