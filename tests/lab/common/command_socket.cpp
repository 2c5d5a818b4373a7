// SPDX-License-Identifier: GPL-2.0
#include "common/command_socket.h"

#include <stdexcept>

namespace lab {
namespace {

constexpr char kDone = '+';
constexpr char kRefused = '-';

}  // namespace

CommandServer::CommandServer(EventLoop& loop, const std::string& path, Handler handler)
    : loop_(loop), listener_(listen_unix(path)), handler_(std::move(handler)) {
    loop_.watch(listener_.get(), [this] {
        Fd socket = accept_client(listener_);
        const int fd = socket.get();
        clients_[fd].socket = std::move(socket);
        loop_.watch(fd, [this, fd] { serve(fd); });
    });
}

void CommandServer::serve(int fd) {
    std::string& line = clients_.at(fd).line;
    if (read_some(fd, line)) {
        if (!contains(line, "\n")) {
            return;
        }
        write_all(fd, answer(line));
    }
    loop_.forget(fd);
    clients_.erase(fd);
}

std::string CommandServer::answer(const std::string& line) {
    try {
        const Words words = split_words(line);
        if (words.empty()) {
            throw std::runtime_error("empty command");
        }
        return kDone + handler_(words);
    } catch (const std::exception& error) {
        return kRefused + std::string(error.what());
    }
}

std::string send_command(const std::string& path, const std::string& line) {
    const Fd socket = connect_unix(path);
    if (!socket || !write_all(socket.get(), line + "\n")) {
        throw std::runtime_error("nothing listens on " + path + "; is the lab running?");
    }
    const Time deadline = Clock::now() + std::chrono::seconds(30);
    std::string reply;
    do {
        if (!wait_readable(socket.get(), deadline)) {
            throw std::runtime_error("no answer from " + path + " to '" + line + "'");
        }
    } while (read_some(socket.get(), reply));
    if (!reply.starts_with(kDone)) {
        throw std::runtime_error(line + ": " + (reply.empty() ? "no answer" : reply.substr(1)));
    }
    return reply.substr(1);
}

}  // namespace lab
