// SPDX-License-Identifier: GPL-2.0
#include "agent/command.h"

#include <fcntl.h>
#include <pty.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <cstdlib>

namespace lab::agent {
namespace {

using Type = JobMessage::Type;

// What a login gets on Debian unless limits.d says more.
constexpr rlim_t kUserMemlock = rlim_t{8} << 20;

struct Ends {
    Fd ours, theirs;
};

Ends make_output_pipe() {
    std::array<int, 2> fds{};
    check(pipe2(fds.data(), O_CLOEXEC), "pipe");
    return {.ours = Fd(fds[0]), .theirs = Fd(fds[1])};
}

Ends make_input_pipe() {
    Ends ends = make_output_pipe();
    return {.ours = std::move(ends.theirs), .theirs = std::move(ends.ours)};
}

// The user goes through PAM, so that groups and limits are those of a new login.
[[noreturn]] void execute(const std::string& command, bool as_user) {
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, nullptr);
    std::signal(SIGPIPE, SIG_DFL);
    const rlim_t memlock = as_user ? kUserMemlock : RLIM_INFINITY;
    const rlimit limit{.rlim_cur = memlock, .rlim_max = memlock};
    setrlimit(RLIMIT_MEMLOCK, &limit);
    setenv("HOME", "/root", 1);
    setenv("LANG", "C.UTF-8", 1);
    setenv("PATH", as_user ? "/usr/local/bin:/usr/bin:/lab/bin" : "/usr/sbin:/usr/bin:/lab/bin", 1);
    if (chdir(as_user ? "/home/tester" : "/root") == 0) {
        if (as_user) {
            execl("/usr/sbin/runuser", "runuser", "-u", "tester", "--", "bash", "-c",
                  command.c_str(), nullptr);
        } else {
            execl("/usr/bin/bash", "bash", "-c", command.c_str(), nullptr);
        }
    }
    std::perror("lab-agent");
    _exit(127);
}

}  // namespace

Command::Command(EventLoop& loop, const JobMessage& start, Sender send)
    : send_(std::move(send)), on_terminal_((start.value & JobMessage::kOnTerminal) != 0) {
    const bool as_user = (start.value & JobMessage::kAsUser) != 0;
    if (on_terminal_) {
        int terminal = -1;
        pid_ = check(forkpty(&terminal, nullptr, nullptr, nullptr), "forkpty");
        if (pid_ == 0) {
            execute(start.data, as_user);
        }
        fcntl(terminal, F_SETFD, FD_CLOEXEC);
        output_ = forward(loop, Fd(terminal), Type::kOutput);
        return;
    }
    std::array<Ends, 3> pipes{make_input_pipe(), make_output_pipe(), make_output_pipe()};
    pid_ = check(fork(), "fork");
    if (pid_ == 0) {
        setsid();
        for (int fd = 0; fd < 3; ++fd) {
            dup2(pipes[fd].theirs.get(), fd);
            fchmod(fd, 0666);  // so that the user can open /dev/stdout
        }
        execute(start.data, as_user);
    }
    input_ = std::make_unique<Stream>(loop, std::move(pipes[0].ours), [](std::string&, bool) {});
    output_ = forward(loop, std::move(pipes[1].ours), Type::kOutput);
    errors_ = forward(loop, std::move(pipes[2].ours), Type::kErrors);
}

std::unique_ptr<Stream> Command::forward(EventLoop& loop, Fd fd, Type type) {
    ++open_outputs_;
    return std::make_unique<Stream>(loop, std::move(fd),
                                    [this, type](std::string& text, bool ended) {
                                        if (!text.empty() && !finished_) {
                                            send_({.type = type, .data = text});
                                        }
                                        text.clear();
                                        open_outputs_ -= ended ? 1 : 0;
                                    });
}

void Command::handle(const JobMessage& message) {
    if (finished_) {
        return;
    }
    if (message.type == Type::kSignal) {
        // Just after the fork, the process may not lead its group yet.
        if (kill(-pid_, static_cast<int>(message.value)) < 0) {
            kill(pid_, static_cast<int>(message.value));
        }
    } else if (message.type == Type::kResize && on_terminal_) {
        winsize size{};
        size.ws_row = static_cast<uint16_t>(message.value >> 16);
        size.ws_col = static_cast<uint16_t>(message.value);
        ioctl(output_->fd(), TIOCSWINSZ, &size);
    } else if (message.type == Type::kInput && on_terminal_) {
        output_->send(message.data.empty() ? "\x04" : message.data);
    } else if (message.type == Type::kInput && input_) {
        input_->send(message.data);
        input_ended_ = message.data.empty();
    }
}

void Command::tend_input() {
    if (input_ && (finished_ || (input_ended_ && !input_->has_queued_output()))) {
        input_.reset();
    }
}

void Command::finish(int wait_status) {
    // A pipe holds 64 KiB. The bound keeps a process left behind from holding us here.
    constexpr int kMostReads = 64;
    for (const auto& [stream, type] :
         {std::pair(output_.get(), Type::kOutput), std::pair(errors_.get(), Type::kErrors)}) {
        for (int i = 0; stream != nullptr && i < kMostReads; ++i) {
            std::string text;
            if (!read_some(stream->fd(), text) || text.empty()) {
                break;
            }
            send_({.type = type, .data = text});
        }
    }
    const int status =
        WIFEXITED(wait_status) ? WEXITSTATUS(wait_status) : 128 + WTERMSIG(wait_status);
    send_({.type = Type::kExit, .value = static_cast<uint32_t>(status)});
    finished_ = true;
}

}  // namespace lab::agent
