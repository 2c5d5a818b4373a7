// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <memory>

#include "base/deadline.h"

struct udev;
struct udev_monitor;

namespace strixadm {

// Ends a wait early when udev has handled an event that may concern the link.
class Events {
  public:
    Events();

    // Callers look again after `longest` anyway: a container gets no events.
    void wait(Milliseconds longest);

  private:
    std::unique_ptr<udev, udev* (*)(udev*)> context_;
    std::unique_ptr<udev_monitor, udev_monitor* (*)(udev_monitor*)> monitor_;
};

}  // namespace strixadm
