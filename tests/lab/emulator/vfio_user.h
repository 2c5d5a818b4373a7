// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "common/event_loop.h"
#include "emulator/nhi.h"

namespace lab::emulator {

// Serves one NHI to one QEMU at a time over the vfio-user protocol.
class VfioUserServer {
  public:
    // `reset` is called when the guest resets the device, and when QEMU goes away.
    VfioUserServer(EventLoop& loop, const std::string& path, Nhi& nhi, std::function<void()> reset);

    // Handles whatever has arrived, without waiting. False if nothing had.
    bool drain();

  private:
    using Bytes = std::span<const std::byte>;
    struct Header;

    void disconnect();
    ssize_t receive(std::vector<Fd>& files);
    void handle(const Header& header, Bytes body);
    // These append their answer to reply_, and return an errno value or 0.
    int dispatch(uint16_t command, Bytes body);
    int map(Bytes body);
    int unmap(Bytes body);
    int describe_region(Bytes body);
    int describe_interrupts(Bytes body);
    int set_interrupts(Bytes body);
    int read_region(Bytes body);
    int write_region(Bytes body);

    EventLoop& loop_;
    Nhi& nhi_;
    std::function<void()> reset_;
    Fd listener_;
    Fd socket_;
    std::vector<std::byte> input_;
    size_t filled_ = 0;
    std::vector<Fd> files_;  // attached to the message being handled
    std::string reply_;
};

}  // namespace lab::emulator
