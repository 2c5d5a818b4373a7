// SPDX-License-Identifier: GPL-2.0
#include "emulator/port.h"

#include <sys/random.h>

namespace lab::emulator {
namespace {

constexpr uint16_t kFirstStrixHaloNhi = 0x158d;

uint64_t random_uid() {
    uint64_t uid = 0;
    check(static_cast<int>(getrandom(&uid, sizeof uid, 0)), "getrandom");
    return uid;
}

}  // namespace

Port::Port(EventLoop& loop, const std::string& directory, char host, unsigned number)
    : name(std::string{host, '.'} + std::to_string(number)),
      device_id(kFirstStrixHaloNhi + number),
      nhi(device_id),
      control(nhi, router),
      server(loop, directory + "/" + name + ".vfio", nhi, [this] { reset(); }) {
    for (unsigned ring = 1; ring < kRings; ++ring) {
        transmitters.emplace_back(*this, ring);
    }
    reset();
}

void Port::reset() {
    nhi.reset();
    router.reset(device_id, random_uid());
    control.reset();
    for (Transmitter& transmitter : transmitters) {
        transmitter.reset();
    }
}

void Port::follow_paths() {
    for (unsigned ring = 1; ring < kRings; ++ring) {
        const bool has_path = router.has_path_to(ring);
        if (std::exchange(had_path_[ring], has_path) != has_path) {
            enabled_empty[ring] = has_path && !nhi.has_had_rx_buffer(ring);
        }
    }
}

void Port::set_peer(Port* other) {
    peer = other;
    router.show_link(other != nullptr, false);
    control.announce_link(other != nullptr);
    for (Transmitter& transmitter : transmitters) {
        transmitter.discard_in_flight();
    }
}

}  // namespace lab::emulator
