// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <deque>
#include <map>
#include <vector>

#include "emulator/faults.h"
#include "emulator/nhi.h"
#include "emulator/router.h"

namespace lab::emulator {

// Ring 0 of one port: configuration accesses, hotplug events and messages between the hosts.
class ControlChannel {
  public:
    ControlChannel(Nhi& nhi, Router& router) : nhi_(nhi), router_(router) {}

    void reset();
    void announce_link(bool up);
    // Handles what the driver has sent. `peer` is null while the link is down. False if it had sent
    // nothing.
    bool process(ControlChannel* peer);
    // Hands the driver what waits for it, and returns when an event must be repeated.
    Time flush(Time now);
    // Answers and passes on nothing more, until the next reset.
    void wedge();

    HelloFault hellos;
    PropertyFault property_reads;
    Duration chunk_delay{};  // of each answer about this host's properties

  private:
    enum class Type : uint8_t {
        kRead = 1,
        kWrite = 2,
        kError = 3,
        kHotplug = 5,
        kHostRequest = 6,
        kHostResponse = 7,
    };
    using Packet = std::vector<uint32_t>;

    void handle(Type type, Packet packet, ControlChannel* peer);
    void pass_on(Type type, Packet packet, ControlChannel& peer);
    void pass_on_properties(Packet packet, ControlChannel& peer);
    void configure(Type type, Packet packet);
    void acknowledge(uint32_t word);
    void send(Type type, Packet packet);

    Nhi& nhi_;
    Router& router_;
    std::deque<StoredFrame> to_driver_;
    std::deque<bool> link_events_;                // not acknowledged yet; true for a plug
    std::deque<std::pair<Time, Packet>> chunks_;  // from the peer, and when each arrives
    std::map<uint32_t, Packet> properties_;       // the chunks that this host has sent, by offset
    Time repeat_at_;
    bool wedged_ = false;
};

}  // namespace lab::emulator
