// SPDX-License-Identifier: GPL-2.0
// Owned descriptors, Unix sockets and files. Failures throw.
#pragma once

#include <chrono>
#include <string>
#include <string_view>
#include <utility>

namespace lab {

using Clock = std::chrono::steady_clock;
using Time = Clock::time_point;
using Duration = Clock::duration;
inline constexpr Time kNever = Time::max();

class Fd {
  public:
    Fd() = default;
    explicit Fd(int fd) : fd_(fd) {}
    Fd(Fd&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
    Fd& operator=(Fd&& other) noexcept {
        std::swap(fd_, other.fd_);
        other.reset();
        return *this;
    }
    ~Fd() { reset(); }

    int get() const { return fd_; }
    explicit operator bool() const { return fd_ >= 0; }
    void reset();

  private:
    int fd_ = -1;
};

// Returns a system call's result, or throws errno if it is negative.
int check(int result, std::string_view what);

Fd listen_unix(const std::string& path);
// Empty if nothing listens there.
Fd connect_unix(const std::string& path);
Fd accept_client(const Fd& listener);
void set_nonblocking(const Fd& fd);

// False if the other end has gone. The program must ignore SIGPIPE.
bool write_all(int fd, std::string_view data);
// One read. False at the end of the stream.
bool read_some(int fd, std::string& append_to);
bool wait_readable(int fd, Time deadline);

// Empty if the file is missing.
std::string read_file(const std::string& path);
void write_file(const std::string& path, std::string_view text);

}  // namespace lab
