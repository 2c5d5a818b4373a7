// SPDX-License-Identifier: GPL-2.0
#include "emulator/fabric.h"

#include <algorithm>

namespace lab::emulator {

Fabric::Fabric(EventLoop& loop, const std::string& directory)
    : ports{Port(loop, directory, 'a', 0), Port(loop, directory, 'a', 1),
            Port(loop, directory, 'b', 0), Port(loop, directory, 'b', 1)},
      cables{Cable(ports[0]), Cable(ports[1])} {}

Time Fabric::advance() {
    const Time now = Clock::now();
    Time next = kNever;
    for (Port& port : ports) {
        if (port.control.process(port.peer != nullptr ? &port.peer->control : nullptr)) {
            port.follow_paths();
        }
    }
    for (Cable& cable : cables) {
        next = std::min(next, cable.advance(now));
    }
    for (Port& port : ports) {
        next = std::min(next, port.control.flush(now));
        for (Transmitter& transmitter : port.transmitters) {
            next = std::min(next, transmitter.advance(now));
        }
    }
    for (Port& port : ports) {
        // A register write takes far longer to get here than to reach real hardware. Take in
        // any clear that was written before these completions, so that it cannot erase them.
        if (port.nhi.interrupts.may_race_with_clear() && port.server.drain()) {
            next = now;
        }
        next = std::min(next, port.nhi.interrupts.deliver(now, port.nhi.pci, port.nhi.counters));
    }
    return next;
}

}  // namespace lab::emulator
