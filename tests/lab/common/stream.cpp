// SPDX-License-Identifier: GPL-2.0
#include "common/stream.h"

#include <unistd.h>

#include <cerrno>

namespace lab {

Stream::Stream(EventLoop& loop, Fd fd, Reader reader) : loop_(loop), fd_(std::move(fd)) {
    set_nonblocking(fd_);
    loop_.watch(fd_.get(), [this, reader = std::move(reader)] {
        flush();
        const bool ended = !read_some(fd_.get(), input_);
        if (ended) {
            loop_.forget(fd_.get());
            output_.clear();
            awaiting_room_ = false;
        }
        reader(input_, ended);
    });
}

void Stream::send(std::string_view data) {
    output_ += data;
    flush();
}

void Stream::flush() {
    if (!output_.empty()) {
        const ssize_t written = write(fd_.get(), output_.data(), output_.size());
        if (written >= 0) {
            output_.erase(0, written);
        } else if (errno != EAGAIN && errno != EINTR) {
            output_.clear();
        }
    }
    if (awaiting_room_ == output_.empty()) {
        awaiting_room_ = !awaiting_room_;
        loop_.watch_writes(fd_.get(), awaiting_room_);
    }
}

}  // namespace lab
