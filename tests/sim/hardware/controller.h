// SPDX-License-Identifier: GPL-2.0
// A USB4 controller's DMA rings and ports, and the cables between ports.
#pragma once

#include <optional>

#include "hardware/faults.h"
#include "kernel/dma.h"
#include "shim/device.h"

namespace sim {

struct Controller;
class Port;

class Ring {
  public:
    struct Descriptor {
        size_t length;
        uint8_t sof;
        uint8_t eof;
        unsigned error_flags;
    };

    // `write_back` is called for each descriptor that completes, and `interrupt` for each
    // interrupt.
    Ring(Controller& controller, bool transmits, int number,
         std::function<void(const Descriptor&)> write_back, std::function<void()> interrupt);

    void start();
    void stop();
    bool running() const { return running_; }

    void post(dma_addr_t address, Descriptor descriptor);
    size_t posted() const { return descriptors_.size(); }

    void set_masked(bool masked);
    bool masked() const { return masked_; }
    void clear_interrupt() { signalled_ = false; }

    // False if it has no buffer.
    bool receive(const Frame& frame, const Port& port);

    Controller& controller;
    const bool transmits;
    const int number;

  private:
    struct Posted : Descriptor {
        Nanos ready_at;
        std::optional<DmaAccess> buffer;
    };

    Port* port() const;
    void start_frame();
    void finish_frame();
    void complete(const Port* port);
    void raise_interrupt(Nanos delay);

    std::function<void(const Descriptor&)> write_back_;
    std::deque<Posted> descriptors_;
    bool running_ = false;
    bool masked_ = true;
    bool signalled_ = false;
    Nanos next_interrupt_ = 0;
    Alarm frame_sent_;
    Alarm interrupt_;
};

struct Controller {
    Host& host;
    const Profile& profile;
    Nanos interrupt_gap;  // the least time between two interrupts of a ring
    bool one_tunnel;      // its firmware refuses a port a second pair of paths
    Counts& counts;
    device dev{};
    std::vector<Port*> ports{};
    std::vector<Ring*> rings{};
};

class Port {
  public:
    // Joins one TX ring to a HopID on the cable, and another HopID to an RX ring.
    struct Path {
        int out_hop;
        int tx_ring;
        int in_hop;
        int rx_ring;

        bool operator==(const Path&) const = default;
    };

    explicit Port(Controller& controller);

    void plug(Port& other);
    void unplug();
    Port* peer() const { return peer_; }

    const Path* path_from(int tx_ring) const;
    // Takes the cable for a frame that is ready at `start`, and returns when it has left.
    Nanos reserve_cable(Nanos start, size_t length);
    void send(int tx_ring, Frame frame);

    Controller& controller;
    std::vector<Path> paths;
    Faults faults;

  private:
    struct InFlight {
        Nanos arrival;
        int hop;
        Frame frame;
    };

    bool survives(Frame& frame);
    void deliver();

    Port* peer_ = nullptr;
    Nanos cable_free_ = 0;
    unsigned burst_left_ = 0;
    std::deque<InFlight> in_flight_;
    Alarm arrival_;
};

}  // namespace sim
