// SPDX-License-Identifier: GPL-2.0
#include "host/events.h"

#include <libudev.h>
#include <poll.h>

namespace strixadm {

Events::Events()
    : context_(udev_new(), udev_unref),
      monitor_(udev_monitor_new_from_netlink(context_.get(), "udev"), udev_monitor_unref) {
    if (!monitor_) {
        return;
    }
    for (const char* subsystem : {"platform", "thunderbolt", "net", "infiniband_verbs"}) {
        udev_monitor_filter_add_match_subsystem_devtype(monitor_.get(), subsystem, nullptr);
    }
    if (udev_monitor_enable_receiving(monitor_.get()) < 0) {
        monitor_.reset();
    }
}

void Events::wait(Milliseconds longest) {
    // poll() ignores a negative descriptor, and then just sleeps.
    pollfd entry{monitor_ ? udev_monitor_get_fd(monitor_.get()) : -1, POLLIN, 0};
    if (::poll(&entry, 1, static_cast<int>(longest.count())) <= 0) {
        return;
    }
    const Deadline deadline(longest);
    while (!deadline.passed()) {
        udev_device* event = udev_monitor_receive_device(monitor_.get());
        if (event == nullptr) {
            break;
        }
        udev_device_unref(event);
    }
}

}  // namespace strixadm
