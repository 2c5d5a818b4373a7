// SPDX-License-Identifier: GPL-2.0
// Runs in each guest, and carries out the commands that arrive on a virtio serial port.
#include <fcntl.h>
#include <sys/random.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include <csignal>
#include <cstdio>
#include <map>
#include <stdexcept>

#include "agent/command.h"

namespace lab::agent {
namespace {

Fd watch_children() {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    sigprocmask(SIG_BLOCK, &signals, nullptr);
    return Fd(check(signalfd(-1, &signals, SFD_CLOEXEC), "signalfd"));
}

class Agent {
  public:
    explicit Agent(const char* port)
        : port_(check(open(port, O_RDWR | O_CLOEXEC), port)), children_(watch_children()) {
        check(static_cast<int>(getrandom(&boot_, sizeof boot_, GRND_INSECURE)), "getrandom");
        loop_.watch(port_.get(), [this] { receive(); });
        loop_.watch(children_.get(), [this] { reap(); });
    }

    [[noreturn]] void run() {
        send({.type = JobMessage::Type::kHello}, 0);
        while (true) {
            loop_.run_once(kNever);
            for (auto& [job, command] : commands_) {
                command.tend_input();
            }
            std::erase_if(commands_, [](const auto& entry) { return entry.second.is_over(); });
        }
    }

  private:
    void send(JobMessage message, uint32_t job) {
        message.job = job;
        message.boot = boot_;
        write_all(port_.get(), message.encode());
    }

    void receive() {
        if (!read_some(port_.get(), input_)) {
            throw std::runtime_error("the harness has gone");
        }
        while (const auto message = JobMessage::decode(input_)) {
            const uint32_t job = message->job;
            if (message->boot != boot_) {
                continue;
            }
            if (message->type == JobMessage::Type::kStart) {
                commands_.try_emplace(job, loop_, *message,
                                      [this, job](JobMessage out) { send(std::move(out), job); });
            } else if (const auto found = commands_.find(job); found != commands_.end()) {
                found->second.handle(*message);
            }
        }
    }

    void reap() {
        std::string signals;
        read_some(children_.get(), signals);
        int status = 0;
        for (pid_t pid = 0; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
            for (auto& [job, command] : commands_) {
                if (command.pid() == pid) {
                    command.finish(status);
                }
            }
        }
    }

    EventLoop loop_;
    Fd port_;
    Fd children_;
    uint32_t boot_ = 0;
    std::string input_;
    std::map<uint32_t, Command> commands_;
};

}  // namespace
}  // namespace lab::agent

int main() {
    std::signal(SIGPIPE, SIG_IGN);
    try {
        lab::agent::Agent("/dev/virtio-ports/lab.agent").run();
    } catch (const std::exception& error) {
        std::fprintf(stderr, "lab-agent: %s\n", error.what());
        return 1;
    }
}
