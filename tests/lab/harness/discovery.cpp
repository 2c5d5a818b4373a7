// SPDX-License-Identifier: GPL-2.0
#include "harness/discovery.h"

#include <fmt/format.h>

namespace lab {

void pull_cable(const Lab& lab) {
    lab.control("unplug");
    lab.a.await("! " + kHasFoundPeer);
    lab.b.await("! " + kHasFoundPeer);
}

void run_during_discovery(const Lab& lab, const Host& late, const std::string& command) {
    pull_cable(lab);
    // Lose every read by `late` until the command has finished.
    lab.control(fmt::format("properties lose 1000 {}", late.name()));
    lab.control("plug");
    (late.name() == lab.a.name() ? lab.b : lab.a).await(kHasFoundPeer);
    late.output(command + " && ! " + kHasFoundPeer);
    lab.control("properties lose 0");
}

}  // namespace lab
