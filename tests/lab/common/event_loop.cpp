// SPDX-License-Identifier: GPL-2.0
#include "common/event_loop.h"

#include <sys/epoll.h>

#include <algorithm>
#include <array>
#include <cerrno>

namespace lab {

EventLoop::EventLoop() : epoll_(check(epoll_create1(EPOLL_CLOEXEC), "epoll_create1")) {}

void EventLoop::control(int operation, int fd, uint32_t events) {
    epoll_event event{};
    event.events = events;
    event.data.u64 = uint64_t{watches_.at(fd).serial} << 32 | static_cast<uint32_t>(fd);
    check(epoll_ctl(epoll_.get(), operation, fd, &event), "epoll_ctl");
}

void EventLoop::watch(int fd, std::function<void()> handler) {
    watches_[fd] = {.handler = std::move(handler), .serial = next_serial_++};
    control(EPOLL_CTL_ADD, fd, EPOLLIN);
}

void EventLoop::watch_writes(int fd, bool wanted) {
    if (watches_.contains(fd)) {
        control(EPOLL_CTL_MOD, fd, wanted ? EPOLLIN | EPOLLOUT : EPOLLIN);
    }
}

void EventLoop::forget(int fd) {
    if (watches_.erase(fd) != 0) {
        epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, fd, nullptr);
    }
}

void EventLoop::run_once(Time deadline) {
    constexpr int64_t kNanosecondsPerSecond = 1'000'000'000;
    timespec timeout{};
    if (deadline != kNever) {
        const int64_t left = std::max<int64_t>((deadline - Clock::now()).count(), 0);
        timeout = {.tv_sec = left / kNanosecondsPerSecond, .tv_nsec = left % kNanosecondsPerSecond};
    }
    std::array<epoll_event, 16> events;
    const int count = epoll_pwait2(epoll_.get(), events.data(), events.size(),
                                   deadline == kNever ? nullptr : &timeout, nullptr);
    if (count < 0 && errno != EINTR) {
        check(count, "epoll_pwait2");
    }
    for (int i = 0; i < count; ++i) {
        // The serial tells a descriptor from one that an earlier handler closed and reopened.
        const uint64_t key = events[i].data.u64;
        const auto found = watches_.find(static_cast<int>(key & UINT32_MAX));
        if (found != watches_.end() && found->second.serial == key >> 32) {
            const auto handler = found->second.handler;
            handler();
        }
    }
}

}  // namespace lab
