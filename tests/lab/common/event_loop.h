// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <functional>
#include <map>

#include "common/posix.h"

namespace lab {

// Calls a handler whenever its descriptor is ready. A handler may forget any descriptor, its own
// included; forget a descriptor before closing it.
class EventLoop {
  public:
    EventLoop();

    void watch(int fd, std::function<void()> handler);
    // Whether the handler is also called when the descriptor can be written.
    void watch_writes(int fd, bool wanted);
    void forget(int fd);
    // Sleeps until something is ready or the deadline passes, and handles what is ready.
    void run_once(Time deadline);

  private:
    struct Watch {
        std::function<void()> handler;
        uint32_t serial;
    };
    void control(int operation, int fd, uint32_t events);

    Fd epoll_;
    std::map<int, Watch> watches_;
    uint32_t next_serial_ = 0;
};

}  // namespace lab
