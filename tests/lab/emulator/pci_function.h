// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "common/posix.h"

namespace lab::emulator {

// The NHI's PCI configuration space and MSI-X vectors. QEMU keeps the MSI-X table itself.
class PciFunction {
  public:
    static constexpr size_t kConfigSize = 256;
    static constexpr uint32_t kBarSize = 512 * 1024;
    static constexpr unsigned kVectors = 16;

    explicit PciFunction(uint16_t device_id) : device_id_(device_id) { reset(); }

    void reset();
    // The range must lie within kConfigSize.
    void read_config(size_t offset, std::span<std::byte> into) const;
    void write_config(size_t offset, std::span<const std::byte> from);
    bool is_bus_master() const;

    void set_vector(unsigned vector, Fd event) { vectors_.at(vector) = std::move(event); }
    void clear_vectors() { vectors_ = {}; }
    void interrupt(unsigned vector) const;

  private:
    void define(size_t offset, uint32_t value, uint32_t writable = 0);

    uint16_t device_id_;
    std::array<std::byte, kConfigSize> config_{};
    std::array<std::byte, kConfigSize> writable_{};
    std::array<Fd, kVectors> vectors_;
};

}  // namespace lab::emulator
