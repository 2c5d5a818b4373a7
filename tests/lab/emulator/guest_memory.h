// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <sys/types.h>

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "common/posix.h"

namespace lab::emulator {

// What one PCI function can reach by DMA: windows of bus addresses onto the guest's RAM.
class GuestMemory {
  public:
    enum class Access : uint8_t { kRead, kWrite };

    GuestMemory() = default;
    GuestMemory(const GuestMemory&) = delete;
    GuestMemory& operator=(const GuestMemory&) = delete;
    ~GuestMemory() { clear(); }

    bool map(uint64_t address, uint64_t size, const Fd& file, uint64_t offset, bool writable);
    void unmap(uint64_t address, uint64_t size);
    void clear();

    // The bytes from `address` to the end of its window, `size` at most. Empty if not allowed.
    std::span<std::byte> find(uint64_t address, size_t size, Access access) const;
    // These cross windows, and are false if any byte is not allowed.
    bool read(uint64_t address, std::span<std::byte> into) const;
    bool write(uint64_t address, std::span<const std::byte> from) const;

  private:
    struct Window {
        uint64_t size;
        std::byte* bytes;
        bool writable;
    };
    std::span<std::byte> contents(const Fd& file);

    std::map<uint64_t, Window> windows_;
    // An IOMMU sends the same file with every buffer, so each is mapped whole, once.
    std::map<ino_t, std::span<std::byte>> files_;
};

}  // namespace lab::emulator
