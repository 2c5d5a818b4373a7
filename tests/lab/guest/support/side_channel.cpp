// SPDX-License-Identifier: GPL-2.0
#include "guest/support/side_channel.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cstdlib>
#include <stdexcept>

namespace guest {
namespace {

constexpr uint16_t kPort = 18600;
constexpr timeval kTimeout{.tv_sec = 90, .tv_usec = 0};

void require(bool holds, const char* what) {
    if (!holds) {
        throw std::runtime_error(std::string("side channel: ") + what);
    }
}

lab::Fd tcp_socket() {
    lab::Fd fd(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
    const int on = 1;
    setsockopt(fd.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
    setsockopt(fd.get(), SOL_SOCKET, SO_RCVTIMEO, &kTimeout, sizeof(kTimeout));
    setsockopt(fd.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
    return fd;
}

sockaddr_in server_address() {
    const char* text = std::getenv("VERBS_SERVER");
    sockaddr_in address{.sin_family = AF_INET, .sin_port = htons(kPort), .sin_addr{}, .sin_zero{}};
    require(text != nullptr && inet_pton(AF_INET, text, &address.sin_addr) == 1,
            "set VERBS_SERVER to an IPv4 address");
    return address;
}

lab::Fd accept_other() {
    static const lab::Fd listener = [] {
        lab::Fd fd = tcp_socket();
        const sockaddr_in address = server_address();
        require(bind(fd.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) == 0 &&
                    listen(fd.get(), 1) == 0,
                "cannot listen");
        return fd;
    }();
    const int fd = accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC);
    require(fd >= 0, "the other process did not come");
    return lab::Fd(fd);
}

lab::Fd connect_to_first() {
    const sockaddr_in address = server_address();
    for (int tries = 0; tries < 300; ++tries) {
        lab::Fd fd = tcp_socket();
        if (connect(fd.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) == 0) {
            return fd;
        }
        usleep(100'000);
    }
    throw std::runtime_error("side channel: cannot reach the other process");
}

}  // namespace

bool is_first() {
    return std::getenv("VERBS_FIRST") != nullptr;
}

SideChannel::SideChannel() : socket_(is_first() ? accept_other() : connect_to_first()) {}

void SideChannel::swap_bytes(const void* own, void* other, size_t size) {
    const auto whole = static_cast<ssize_t>(size);
    require(send(socket_.get(), own, size, MSG_NOSIGNAL) == whole &&
                recv(socket_.get(), other, size, MSG_WAITALL) == whole,
            "the other process has left this test");
}

}  // namespace guest
