// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <functional>
#include <string>

#include "common/event_loop.h"

namespace lab {

// A descriptor in an event loop, whose writes are queued and so never block.
class Stream {
  public:
    // Given all unconsumed input, and whether it has ended. It may destroy the stream.
    using Reader = std::function<void(std::string& input, bool ended)>;

    Stream(EventLoop& loop, Fd fd, Reader reader);
    Stream(const Stream&) = delete;
    Stream& operator=(const Stream&) = delete;
    ~Stream() { loop_.forget(fd_.get()); }

    void send(std::string_view data);
    bool has_queued_output() const { return !output_.empty(); }
    int fd() const { return fd_.get(); }

  private:
    void flush();

    EventLoop& loop_;
    Fd fd_;
    std::string input_;
    std::string output_;
    bool awaiting_room_ = false;
};

}  // namespace lab
