// SPDX-License-Identifier: GPL-2.0
#include "verbs/channel.h"

#include <endian.h>
#include <fmt/core.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sched.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <thread>

namespace strixadm {
namespace {

constexpr Seconds reply_timeout(30);
constexpr int socket_type = SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK;

bool await(const Fd& socket, short events, const Deadline& deadline) {
    pollfd entry{socket.get(), events, 0};
    int ready = 0;
    do {
        ready = ::poll(&entry, 1, static_cast<int>(deadline.remaining().count()));
    } while (ready < 0 && errno == EINTR);
    return ready > 0;
}

sockaddr_in socket_address(const Cidr& host, uint16_t port) {
    return {AF_INET, htons(port), {htonl(host.address)}, {}};
}

void enable(const Fd& socket, int level, int option) {
    const int on = 1;
    (void)::setsockopt(socket.get(), level, option, &on, sizeof(on));
}

// Bound to the cable's address, so that nothing is offered on the host's other addresses.
Fd bound_socket(const Cidr& own, uint16_t port) {
    Fd socket(::socket(AF_INET, socket_type, 0));
    enable(socket, SOL_SOCKET, SO_REUSEADDR);
    const sockaddr_in address = socket_address(own, port);
    if (::bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) != 0) {
        const std::string reason = errno_text(errno);
        throw Error(
            Exit::failure,
            fmt::format("cannot use TCP port {} on {}: {}", port, own.address_text(), reason),
            "end any other selftest or bench on this host, or give both hosts another --port");
    }
    return socket;
}

Fd accept_from(const Cidr& own, const Cidr& peer, uint16_t port, const Deadline& deadline) {
    const Fd listener = bound_socket(own, port);
    if (::listen(listener.get(), 4) != 0) {
        const int error = errno;
        throw system_failure("listen for the peer", error);
    }
    while (await(listener, POLLIN, deadline)) {
        sockaddr_in from{};
        socklen_t length = sizeof(from);
        Fd socket(::accept4(listener.get(), reinterpret_cast<sockaddr*>(&from), &length,
                            SOCK_CLOEXEC | SOCK_NONBLOCK));
        if (socket && ntohl(from.sin_addr.s_addr) == peer.address) {
            return socket;
        }
        if (deadline.passed()) {
            break;
        }
    }
    return Fd();
}

Fd connect_to(const Cidr& own, const Cidr& peer, uint16_t port, const Deadline& deadline) {
    const sockaddr_in address = socket_address(peer, port);
    do {
        Fd socket = bound_socket(own, 0);
        const int result =
            ::connect(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address));
        int error = 0;
        socklen_t length = sizeof(error);
        if ((result == 0 || errno == EINPROGRESS) && await(socket, POLLOUT, deadline) &&
            ::getsockopt(socket.get(), SOL_SOCKET, SO_ERROR, &error, &length) == 0 && error == 0) {
            return socket;
        }
        std::this_thread::sleep_for(Milliseconds(100));
    } while (!deadline.passed());
    return Fd();
}

// Calls `move` on what is left of `bytes` until nothing is.
template <typename Move>
void transfer(const Fd& socket, short events, Waiting waiting, std::span<std::byte> bytes,
              Move move) {
    const Deadline deadline(reply_timeout);
    while (!bytes.empty()) {
        const ssize_t count = move(bytes);
        if (count > 0) {
            bytes = bytes.subspan(static_cast<size_t>(count));
        } else if (count == 0 || errno != EAGAIN) {
            throw PeerLeft();
        } else if (deadline.passed()) {
            throw Error(Exit::selftest, "the other side stopped answering",
                        "run `strixadm status` on both hosts");
        } else if (waiting == Waiting::sleep) {
            await(socket, events, deadline);
        } else {
            ::sched_yield();
        }
    }
}

}  // namespace

PeerLeft::PeerLeft()
    : Error(Exit::selftest, "the other side ended the test early", "see its output for the cause") {
}

Channel Channel::rendezvous(const std::string& command, const Cidr& own, const Cidr& peer,
                            uint16_t port, const Deadline& deadline) {
    const bool leads = own.address < peer.address;
    Fd socket = (leads ? accept_from : connect_to)(own, peer, port, deadline);
    if (!socket) {
        throw Error(Exit::not_ready,
                    fmt::format("no {} answered at {}", command, peer.address_text()),
                    fmt::format("run `strixadm {}` on both hosts, and let TCP port {} through "
                                "their firewalls",
                                command, port));
    }
    enable(socket, IPPROTO_TCP, TCP_NODELAY);
    return {std::move(socket), leads};
}

std::pair<Channel, Channel> Channel::pair() {
    std::array<int, 2> ends{};
    if (::socketpair(AF_UNIX, socket_type, 0, ends.data()) != 0) {
        const int error = errno;
        throw system_failure("make a socket pair", error);
    }
    return {Channel(Fd(ends[0]), true), Channel(Fd(ends[1]), false)};
}

void Channel::send(std::span<std::byte> bytes) {
    transfer(socket_, POLLOUT, Waiting::sleep, bytes, [this](std::span<std::byte> rest) {
        return ::send(socket_.get(), rest.data(), rest.size(), MSG_NOSIGNAL);
    });
}

void Channel::receive(std::span<std::byte> bytes, Waiting waiting) {
    transfer(socket_, POLLIN, waiting, bytes, [this](std::span<std::byte> rest) {
        return ::recv(socket_.get(), rest.data(), rest.size(), 0);
    });
}

void Channel::exchange(std::span<uint64_t> words) {
    for (uint64_t& word : words) {
        word = htobe64(word);
    }
    send(std::as_writable_bytes(words));
    receive(std::as_writable_bytes(words));
    for (uint64_t& word : words) {
        word = be64toh(word);
    }
}

uint64_t Channel::exchange(uint64_t word) {
    exchange(std::span(&word, 1));
    return word;
}

void Channel::check_open() const {
    if (await(socket_, POLLRDHUP, Deadline(Seconds(0)))) {
        throw PeerLeft();
    }
}

}  // namespace strixadm
