// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <array>
#include <cstdint>
#include <string>

namespace lab::emulator {

// Ring 0 is the control channel. A Strix Halo port has two more.
inline constexpr unsigned kRings = 3;

struct RingCounters {
    uint64_t tx_frames = 0;
    uint64_t tx_bytes = 0;
    uint64_t tx_doorbells = 0;
    uint64_t tx_lost = 0;     // by injected loss
    uint64_t tx_altered = 0;  // damaged or falsified on purpose
    uint64_t tx_stray = 0;    // made up by a flood
    uint64_t tx_padding_checked = 0;
    uint64_t tx_dirty_padding = 0;  // of those, the ones whose padding is not zero
    uint64_t tx_no_path = 0;        // the link is down, or the sender has no path
    uint64_t tx_unready = 0;        // the peer has no path or no started ring: wedges real hardware
    uint64_t tx_starved = 0;        // times that the ring began to wait for credits that never come
    uint64_t rx_frames = 0;
    uint64_t rx_bytes = 0;
    uint64_t rx_doorbells = 0;
    uint64_t rx_overflow = 0;   // no descriptor was posted
    uint64_t rx_unmatched = 0;  // the ring's masks exclude the frame's tags
    uint64_t starts = 0;        // of the TX ring
};

// One port's counts. They outlive resets of the port and reboots of its host.
struct Counters {
    std::array<RingCounters, kRings> rings;
    uint64_t register_reads = 0;
    uint64_t register_writes = 0;  // doorbells excluded
    uint64_t interrupts = 0;
    uint64_t interrupts_lost = 0;
    uint64_t interrupts_late = 0;
    uint64_t hello_faults = 0;
    uint64_t wedges = 0;
    uint64_t teardown_halts = 0;
    uint64_t undrained_hops = 0;
    uint64_t property_chunks_delayed = 0;
    uint64_t property_read_faults = 0;
    uint64_t property_changes = 0;  // as seen in the chunks that the host sends
    uint64_t discovery_requests = 0;
    uint64_t dma_maps = 0;
    uint64_t dma_writable_bytes = 0;  // of those mappings
    uint64_t dma_faults = 0;

    // One "PREFIX.NAME VALUE" line for each.
    std::string report(const std::string& prefix) const;
};

}  // namespace lab::emulator
