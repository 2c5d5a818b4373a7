// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <string>
#include <vector>

#include "emulator/control_channel.h"
#include "emulator/nhi.h"
#include "emulator/router.h"
#include "emulator/transmitter.h"
#include "emulator/vfio_user.h"

namespace lab::emulator {

// One USB4 port of one host: an NHI that QEMU sees, and the router behind it.
struct Port {
    // Listens on DIRECTORY/HOST.NUMBER.vfio.
    Port(EventLoop& loop, const std::string& directory, char host, unsigned number);

    void reset();
    // Null for a link that is down.
    void set_peer(Port* other);
    // Call it after the router may have been written to.
    void follow_paths();

    const std::string name;  // such as "a.0"
    const uint16_t device_id;
    Nhi nhi;
    Router router;
    ControlChannel control;
    std::vector<Transmitter> transmitters;  // for rings 1 and up
    VfioUserServer server;
    Port* peer = nullptr;
    // For each RX ring: it had no buffer when its path was enabled.
    std::array<bool, kRings> enabled_empty{};

  private:
    std::array<bool, kRings> had_path_{};
};

}  // namespace lab::emulator
