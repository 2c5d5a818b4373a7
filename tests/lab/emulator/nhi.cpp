// SPDX-License-Identifier: GPL-2.0
#include "emulator/nhi.h"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>

namespace lab::emulator {
namespace {

constexpr uint32_t kTxRings = 0x00000;
constexpr uint32_t kRxRings = 0x08000;
constexpr uint32_t kTxOptions = 0x19800;
constexpr uint32_t kRxOptions = 0x29800;
constexpr uint32_t kCapabilities = 0x39640;

// A ring's two register blocks, numbered as if the second followed the first.
constexpr uint32_t kAddressLow = 0;
constexpr uint32_t kAddressHigh = 4;
constexpr uint32_t kIndices = 8;
constexpr uint32_t kGeometry = 12;
constexpr uint32_t kOptions = 16;
constexpr uint32_t kMasks = 20;

constexpr uint32_t kOptionEnable = bit(31);
constexpr uint32_t kOptionRaw = bit(30);
constexpr uint32_t kOptionEndToEnd = bit(28);

constexpr uint32_t kDescriptorCrcError = bit(20);
constexpr uint32_t kDescriptorDone = bit(21);
constexpr uint32_t kDescriptorOverrun = bit(22);
constexpr uint32_t kDescriptorInterrupt = bit(23);

// A frame longer than one USB4 packet is found by its start tag as well as its end tag.
constexpr size_t kPacketPayload = 252;
constexpr size_t kFaultsDescribed = 16;

size_t decode_length(uint32_t field) {
    return field == 0 ? kMaxFrameSize : field;
}

bool matches(uint32_t masks, const Frame& frame) {
    return (masks & bit(frame.eof)) != 0 &&
           (frame.bytes.size() <= kPacketPayload || (masks & bit(16 + frame.sof)) != 0);
}

}  // namespace

struct Nhi::Descriptor {
    uint64_t address;
    uint32_t word;
    uint32_t time;
};

bool Nhi::Ring::is_running() const {
    return (options & kOptionEnable) != 0 && entries() != 0 && !halted;
}

void Nhi::reset() {
    pci.reset();
    interrupts = {};
    rings_ = {};
    plain_registers_.clear();
}

std::optional<Nhi::RingRegister> Nhi::decode(uint32_t offset) {
    struct Block {
        uint32_t base, stride, first_source, first_register;
    };
    for (const Block& block :
         {Block{kTxRings, 16, 0, 0}, Block{kRxRings, 16, kRings, 0},
          Block{kTxOptions, 32, 0, kOptions}, Block{kRxOptions, 32, kRings, kOptions}}) {
        const uint32_t within = offset - block.base;
        if (within < block.stride * kRings) {
            return RingRegister{.source = block.first_source + within / block.stride,
                                .offset = block.first_register + within % block.stride};
        }
    }
    return std::nullopt;
}

uint32_t Nhi::read(uint32_t offset) {
    ++counters.register_reads;
    if (const auto which = decode(offset)) {
        return read_ring(*which);
    }
    if (uint32_t value = 0; interrupts.read(offset, value)) {
        return value;
    }
    return offset == kCapabilities ? kRings : plain_registers_[offset];
}

void Nhi::write(uint32_t offset, uint32_t value) {
    const auto which = decode(offset);
    if (!which || which->offset != kIndices) {
        ++counters.register_writes;
    }
    if (which) {
        write_ring(*which, value);
    } else if (!interrupts.write(offset, value)) {
        plain_registers_[offset] = value;
    }
}

uint32_t Nhi::read_ring(RingRegister which) const {
    const Ring& ring = rings_[which.source];
    switch (which.offset) {
        case kAddressLow:
            return static_cast<uint32_t>(ring.address);
        case kAddressHigh:
            return static_cast<uint32_t>(ring.address >> 32);
        case kIndices:
            return which.source < kRings ? ring.posted << 16 | ring.done
                                         : ring.done << 16 | ring.posted;
        case kGeometry:
            return ring.geometry;
        case kOptions:
            return ring.options;
        case kMasks:
            return ring.masks;
        default:
            return 0;
    }
}

void Nhi::write_ring(RingRegister which, uint32_t value) {
    Ring& ring = rings_[which.source];
    RingCounters& count = counters.rings[which.source % kRings];
    const bool is_tx = which.source < kRings;
    switch (which.offset) {
        case kAddressLow:
            ring.address = (ring.address & ~uint64_t{UINT32_MAX}) | value;
            break;
        case kAddressHigh:
            ring.address = (ring.address & UINT32_MAX) | uint64_t{value} << 32;
            break;
        case kIndices:
            ring.posted = is_tx ? bits(value, 31, 16) : bits(value, 15, 0);
            ring.used |= ring.posted != 0;
            ++(is_tx ? count.tx_doorbells : count.rx_doorbells);
            break;
        case kGeometry:
            ring.geometry = value;
            break;
        case kOptions:
            count.starts += is_tx && (value & ~ring.options & kOptionEnable) != 0 ? 1 : 0;
            ring.options = value;
            if ((value & kOptionEnable) == 0) {
                ++ring.stops;
                ring.posted = ring.done = 0;
                ring.halted = ring.used = false;
            }
            break;
        case kMasks:
            ring.masks = value;
            break;
        default:
            break;
    }
}

void Nhi::fault(unsigned source, const char* what, uint64_t address, size_t size) {
    rings_[source].halted = true;
    ++counters.dma_faults;
    if (faults.size() < kFaultsDescribed) {
        faults.push_back(fmt::format("{} ring {}: {}, {} bytes at {:#x}",
                                     source < kRings ? "TX" : "RX", source % kRings, what, size,
                                     address));
    }
}

Nhi::Descriptor* Nhi::next_descriptor(unsigned source) {
    const Ring& ring = rings_[source];
    if (ring.done == ring.posted || !ring.is_running() || !pci.is_bus_master()) {
        return nullptr;
    }
    const uint64_t address = ring.address + ring.done * sizeof(Descriptor);
    const auto bytes = memory.find(address, sizeof(Descriptor), GuestMemory::Access::kWrite);
    if (bytes.size() != sizeof(Descriptor) || address % alignof(Descriptor) != 0 ||
        ring.posted >= ring.entries()) {
        fault(source, "no descriptor", address, sizeof(Descriptor));
        return nullptr;
    }
    return reinterpret_cast<Descriptor*>(bytes.data());
}

// The guest polls this word from another thread, and must see the payload before it.
void Nhi::complete(unsigned source, Descriptor& descriptor, uint32_t word) {
    std::atomic_ref(descriptor.word).store(word | kDescriptorDone, std::memory_order_release);
    Ring& ring = rings_[source];
    ring.done = (ring.done + 1) % ring.entries();
    if ((word & kDescriptorInterrupt) != 0) {
        interrupts.complete(source);
    }
}

std::optional<Frame> Nhi::next_frame(unsigned ring) {
    const Descriptor* posted = next_descriptor(ring);
    if (posted == nullptr) {
        return std::nullopt;
    }
    const Descriptor descriptor = *posted;
    const size_t size = decode_length(bits(descriptor.word, 11, 0));
    auto bytes = memory.find(descriptor.address, size, GuestMemory::Access::kRead);
    if (bytes.size() != size) {
        // An unaligned buffer can span two IOMMU pages that are apart in RAM.
        bytes = std::span(gathered_).first(size);
        if (!memory.read(descriptor.address, bytes)) {
            fault(ring, "unreadable buffer", descriptor.address, size);
            return std::nullopt;
        }
    }
    return Frame{.bytes = bytes,
                 .sof = static_cast<uint8_t>(bits(descriptor.word, 19, 16)),
                 .eof = static_cast<uint8_t>(bits(descriptor.word, 15, 12))};
}

void Nhi::finish_frame(unsigned ring, const Frame& frame) {
    if (Descriptor* descriptor = next_descriptor(ring)) {
        ++counters.rings[ring].tx_frames;
        counters.rings[ring].tx_bytes += frame.bytes.size();
        complete(ring, *descriptor, descriptor->word);
    }
}

Nhi::Receipt Nhi::receive(unsigned ring, const Frame& frame) {
    const unsigned source = kRings + ring;
    const Ring& state = rings_[source];
    if (!state.is_running()) {
        return Receipt::kStopped;
    }
    if ((state.options & kOptionRaw) == 0 && !matches(state.masks, frame)) {
        ++counters.rings[ring].rx_unmatched;
        return Receipt::kRefused;
    }
    Descriptor* descriptor = next_descriptor(source);
    if (descriptor == nullptr) {
        return Receipt::kFull;
    }
    const size_t size = std::min(frame.bytes.size(), decode_length(bits(state.geometry, 27, 16)));
    if (!memory.write(descriptor->address, frame.bytes.first(size))) {
        fault(source, "unwritable buffer", descriptor->address, size);
        return Receipt::kRefused;
    }
    ++counters.rings[ring].rx_frames;
    counters.rings[ring].rx_bytes += size;
    const bool overrun = size < frame.bytes.size() || frame.damage == Damage::kOverrun;
    complete(source, *descriptor,
             (descriptor->word & kDescriptorInterrupt) | (overrun ? kDescriptorOverrun : 0) |
                 (frame.damage == Damage::kCrc ? kDescriptorCrcError : 0) |
                 uint32_t{frame.sof} << 16 | uint32_t{frame.eof} << 12 |
                 static_cast<uint32_t>(size % kMaxFrameSize));
    return Receipt::kDelivered;
}

bool Nhi::is_started(unsigned ring) const {
    return (rings_[ring].options & kOptionEnable) != 0;
}

bool Nhi::awaits_credits(unsigned ring) const {
    return (rings_[ring].options & kOptionEndToEnd) != 0;
}

bool Nhi::has_had_rx_buffer(unsigned ring) const {
    return rings_[kRings + ring].is_running() && rings_[kRings + ring].used;
}

void Nhi::halt_data_rings() {
    for (unsigned ring = 1; ring < kRings; ++ring) {
        for (Ring* state : {&rings_[ring], &rings_[kRings + ring]}) {
            state->halted = state->is_running() || state->halted;
        }
    }
}

bool Nhi::holds_back_senders(unsigned ring) const {
    return (rings_[kRings + ring].options & kOptionEndToEnd) != 0;
}

}  // namespace lab::emulator
