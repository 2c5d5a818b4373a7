// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "emulator/counters.h"
#include "emulator/frame.h"
#include "emulator/guest_memory.h"
#include "emulator/interrupts.h"
#include "emulator/pci_function.h"

namespace lab::emulator {

// A USB4 host interface: the registers of BAR 0, and the descriptor rings that they describe.
class Nhi {
  public:
    enum class Receipt : uint8_t { kDelivered, kStopped, kFull, kRefused };

    explicit Nhi(uint16_t device_id) : pci(device_id) {}

    void reset();
    uint32_t read(uint32_t offset);
    void write(uint32_t offset, uint32_t value);

    // The oldest frame posted on a TX ring. Its bytes are valid until the next call.
    std::optional<Frame> next_frame(unsigned ring);
    // Completes the descriptor of the frame that next_frame() gave.
    void finish_frame(unsigned ring, const Frame& frame);
    // How often a TX ring has been stopped since the last reset.
    unsigned stops(unsigned ring) const { return rings_[ring].stops; }

    unsigned rx_stops(unsigned ring) const { return rings_[kRings + ring].stops; }
    // Whether the driver has started a TX ring, even if the controller has halted it since.
    bool is_started(unsigned ring) const;
    bool awaits_credits(unsigned ring) const;
    // Whether an RX ring is running, and has been given a buffer since it started.
    bool has_had_rx_buffer(unsigned ring) const;
    // Stops the data rings behind the driver's back, until it restarts them.
    void halt_data_rings();

    Receipt receive(unsigned ring, const Frame& frame);
    // Whether an RX ring has end-to-end flow control, so that senders wait for it.
    bool holds_back_senders(unsigned ring) const;

    PciFunction pci;
    GuestMemory memory;
    Interrupts interrupts;
    Counters counters;
    std::vector<std::string> faults;  // descriptions of the first DMA faults

  private:
    struct Descriptor;
    struct Ring {
        uint64_t address = 0;
        uint32_t geometry = 0;  // entries, and for RX the buffer size
        uint32_t options = 0;
        uint32_t masks = 0;
        uint32_t posted = 0;  // the driver's index
        uint32_t done = 0;    // ours
        unsigned stops = 0;
        bool halted = false;  // until the ring is restarted
        bool used = false;    // since it started

        bool is_running() const;
        uint32_t entries() const { return bits(geometry, 15, 0); }
    };
    struct RingRegister {
        unsigned source;
        uint32_t offset;
    };

    static std::optional<RingRegister> decode(uint32_t offset);
    uint32_t read_ring(RingRegister which) const;
    void write_ring(RingRegister which, uint32_t value);
    Descriptor* next_descriptor(unsigned source);
    void complete(unsigned source, Descriptor& descriptor, uint32_t word);
    void fault(unsigned source, const char* what, uint64_t address, size_t size);

    std::array<Ring, size_t{2} * kRings> rings_{};  // indexed like interrupt sources
    std::map<uint32_t, uint32_t> plain_registers_;
    std::array<std::byte, kMaxFrameSize> gathered_{};
};

}  // namespace lab::emulator
