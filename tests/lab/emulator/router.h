// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>

namespace lab::emulator {

// The configuration spaces of a USB4 version 1 host router with one port.
class Router {
  public:
    static constexpr unsigned kHostAdapter = 1;
    static constexpr unsigned kLaneAdapter = 2;  // and so the route to the peer
    static constexpr unsigned kSecondLaneAdapter = 3;

    enum class Space : uint8_t { kPath, kAdapter, kRouter, kCounters };
    struct Address {
        Space space;
        unsigned adapter;
        unsigned offset;  // in words
    };

    void reset(uint16_t device_id, uint64_t uid);
    // Both are false if no such words exist.
    bool read(Address address, std::span<uint32_t> into);
    bool write(Address address, std::span<const uint32_t> from);

    bool is_enumerated() const;
    bool holds_port_reset() const;
    bool wants_two_lanes() const;
    bool requests_bonding() const;
    void show_link(bool up, bool bonded);

    // The HopID on the cable for a TX ring's frames, and the RX ring for a HopID from the cable.
    std::optional<unsigned> hop_for_ring(unsigned ring) const;
    std::optional<unsigned> ring_for_hop(unsigned hop) const;
    bool has_path_to(unsigned ring) const;

    // Makes a TX ring's hop claim to have packets left, until its entry is next written.
    void leave_pending(unsigned ring);

  private:
    static constexpr size_t kSpaceWords = 128;
    using Words = std::array<uint32_t, kSpaceWords>;
    struct Adapter {
        Words config, paths, counters;
    };

    void reset_adapter(unsigned number);
    std::span<uint32_t> find(Address address, size_t count);
    std::optional<unsigned> follow(unsigned adapter, unsigned hop, unsigned to_adapter) const;
    void run_operation();
    void refresh_lanes();

    Words config_{};
    std::array<Adapter, kSecondLaneAdapter + 1> adapters_{};
    bool link_up_ = false;
    bool bonded_ = false;
};

}  // namespace lab::emulator
