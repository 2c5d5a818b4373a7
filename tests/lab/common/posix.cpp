// SPDX-License-Identifier: GPL-2.0
#include "common/posix.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <stdexcept>
#include <system_error>

namespace lab {
namespace {

sockaddr_un unix_address(const std::string& path) {
    sockaddr_un address{};
    if (path.size() >= sizeof address.sun_path) {
        throw std::runtime_error("socket path too long: " + path);
    }
    address.sun_family = AF_UNIX;
    path.copy(address.sun_path, path.size());
    return address;
}

Fd unix_socket() {
    return Fd(check(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), "socket"));
}

}  // namespace

void Fd::reset() {
    if (fd_ >= 0) {
        close(std::exchange(fd_, -1));
    }
}

int check(int result, std::string_view what) {
    if (result < 0) {
        throw std::system_error(errno, std::generic_category(), std::string(what));
    }
    return result;
}

Fd listen_unix(const std::string& path) {
    const sockaddr_un address = unix_address(path);
    Fd fd = unix_socket();
    unlink(path.c_str());
    check(bind(fd.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address), path);
    check(listen(fd.get(), SOMAXCONN), path);
    return fd;
}

Fd connect_unix(const std::string& path) {
    const sockaddr_un address = unix_address(path);
    Fd fd = unix_socket();
    if (connect(fd.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) < 0) {
        fd.reset();
    }
    return fd;
}

Fd accept_client(const Fd& listener) {
    return Fd(check(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC), "accept"));
}

void set_nonblocking(const Fd& fd) {
    check(fcntl(fd.get(), F_SETFL, fcntl(fd.get(), F_GETFL) | O_NONBLOCK), "fcntl");
}

bool write_all(int fd, std::string_view data) {
    while (!data.empty()) {
        const ssize_t written = write(fd, data.data(), data.size());
        if (written >= 0) {
            data.remove_prefix(written);
        } else if (errno != EINTR) {
            return false;
        }
    }
    return true;
}

bool read_some(int fd, std::string& append_to) {
    std::array<char, 16384> buffer;
    const ssize_t size = read(fd, buffer.data(), buffer.size());
    if (size < 0) {
        return errno == EINTR || errno == EAGAIN;
    }
    append_to.append(buffer.data(), size);
    return size > 0;
}

bool wait_readable(int fd, Time deadline) {
    constexpr int64_t kLongestPollMs = 60000;
    pollfd request{.fd = fd, .events = POLLIN, .revents = 0};
    do {
        const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
        const int64_t timeout = std::clamp<int64_t>(left.count(), 0, kLongestPollMs);
        if (poll(&request, 1, static_cast<int>(timeout)) > 0) {
            return true;
        }
    } while (Clock::now() < deadline);
    return false;
}

std::string read_file(const std::string& path) {
    std::string text;
    const Fd fd(open(path.c_str(), O_RDONLY | O_CLOEXEC));
    while (fd && read_some(fd.get(), text)) {
    }
    return text;
}

void write_file(const std::string& path, std::string_view text) {
    const Fd fd(check(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644), path));
    check(write_all(fd.get(), text) ? 0 : -1, path);
}

}  // namespace lab
