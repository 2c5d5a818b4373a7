// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "common/posix.h"
#include "emulator/counters.h"
#include "emulator/faults.h"
#include "emulator/pci_function.h"

namespace lab::emulator {

// The NHI's interrupt status, mask, vector table and moderation. Source n is TX ring n, and
// source kRings + n is RX ring n.
class Interrupts {
  public:
    // Both are false for a register that belongs to something else.
    bool read(uint32_t offset, uint32_t& value);
    bool write(uint32_t offset, uint32_t value);

    // Notes a completion. The status register shows it after the next deliver().
    void complete(unsigned source) { completed_ |= 1U << source; }
    // True if a status clear that is still on its way here would erase a new completion.
    bool may_race_with_clear() const { return (completed_ & status_ & enabled_) != 0; }
    // Raises what is due, and returns when moderation lets the rest go.
    Time deliver(Time now, const PciFunction& pci, Counters& counters);

    InterruptFault fault;

  private:
    struct Vector {
        uint32_t gap = 0;  // in units of 256 ns
        Time last_raised;
        bool pending = false;
    };
    void update(uint32_t status, uint32_t enabled);
    Time inject_faults(Time now, Counters& counters);

    uint32_t completed_ = 0;
    std::array<std::optional<Time>, size_t{2} * kRings> late_until_{};
    uint32_t status_ = 0;
    uint32_t enabled_ = 0;
    uint32_t vector_table_ = 0;
    uint32_t misc_ = 0;
    std::array<Vector, PciFunction::kVectors> vectors_{};
};

}  // namespace lab::emulator
