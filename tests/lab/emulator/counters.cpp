// SPDX-License-Identifier: GPL-2.0
#include "emulator/counters.h"

#include <fmt/format.h>

#include <utility>

namespace lab::emulator {
namespace {

constexpr auto kRingFields = std::to_array<std::pair<const char*, uint64_t RingCounters::*>>({
    {"tx_frames", &RingCounters::tx_frames},
    {"tx_bytes", &RingCounters::tx_bytes},
    {"tx_doorbells", &RingCounters::tx_doorbells},
    {"tx_lost", &RingCounters::tx_lost},
    {"tx_altered", &RingCounters::tx_altered},
    {"tx_stray", &RingCounters::tx_stray},
    {"tx_padding_checked", &RingCounters::tx_padding_checked},
    {"tx_dirty_padding", &RingCounters::tx_dirty_padding},
    {"tx_no_path", &RingCounters::tx_no_path},
    {"tx_unready", &RingCounters::tx_unready},
    {"tx_starved", &RingCounters::tx_starved},
    {"rx_frames", &RingCounters::rx_frames},
    {"rx_bytes", &RingCounters::rx_bytes},
    {"rx_doorbells", &RingCounters::rx_doorbells},
    {"rx_overflow", &RingCounters::rx_overflow},
    {"rx_unmatched", &RingCounters::rx_unmatched},
    {"starts", &RingCounters::starts},
});

constexpr auto kPortFields = std::to_array<std::pair<const char*, uint64_t Counters::*>>({
    {"register_reads", &Counters::register_reads},
    {"register_writes", &Counters::register_writes},
    {"interrupts", &Counters::interrupts},
    {"interrupts_lost", &Counters::interrupts_lost},
    {"interrupts_late", &Counters::interrupts_late},
    {"hello_faults", &Counters::hello_faults},
    {"wedges", &Counters::wedges},
    {"teardown_halts", &Counters::teardown_halts},
    {"undrained_hops", &Counters::undrained_hops},
    {"property_chunks_delayed", &Counters::property_chunks_delayed},
    {"property_read_faults", &Counters::property_read_faults},
    {"property_changes", &Counters::property_changes},
    {"discovery_requests", &Counters::discovery_requests},
    {"dma_maps", &Counters::dma_maps},
    {"dma_writable_bytes", &Counters::dma_writable_bytes},
    {"dma_faults", &Counters::dma_faults},
});

}  // namespace

std::string Counters::report(const std::string& prefix) const {
    std::string text;
    for (const auto& [name, field] : kPortFields) {
        text += fmt::format("{}.{} {}\n", prefix, name, this->*field);
    }
    for (unsigned ring = 0; ring < kRings; ++ring) {
        for (const auto& [name, field] : kRingFields) {
            text += fmt::format("{}.ring{}.{} {}\n", prefix, ring, name, rings[ring].*field);
        }
    }
    return text;
}

}  // namespace lab::emulator
