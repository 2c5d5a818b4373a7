// SPDX-License-Identifier: GPL-2.0
#include "harness/process.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <stdexcept>

namespace lab {
namespace {

[[noreturn]] void execute(Words command, pid_t parent) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    std::vector<char*> arguments;
    for (std::string& word : command) {
        arguments.push_back(word.data());
    }
    arguments.push_back(nullptr);
    std::signal(SIGPIPE, SIG_DFL);
    dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    if (getppid() == parent) {
        execvp(arguments[0], arguments.data());
        std::perror(arguments[0]);
    }
    _exit(127);
}

}  // namespace

Process::Process(const Words& command, const std::string& log) {
    Fd sink;
    if (log.empty()) {
        std::array<int, 2> ends{};
        check(pipe2(ends.data(), O_CLOEXEC), "pipe");
        output_ = Fd(ends[0]);
        sink = Fd(ends[1]);
    } else {
        sink = Fd(check(open(log.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644), log));
    }
    const pid_t parent = getpid();
    pid_ = check(fork(), "fork");
    if (pid_ == 0) {
        dup2(sink.get(), STDOUT_FILENO);
        if (!log.empty()) {
            dup2(sink.get(), STDERR_FILENO);
            setsid();
        }
        execute(command, parent);
    }
    exit_ = Fd(check(static_cast<int>(syscall(SYS_pidfd_open, pid_, 0)), "pidfd_open"));
}

Process::~Process() {
    if (pid_ > 0) {
        kill(pid_, SIGKILL);
        waitpid(pid_, nullptr, 0);
    }
}

std::string Process::output() {
    std::string text;
    while (read_some(output_.get(), text)) {
    }
    return text;
}

bool Process::wait(Time deadline) {
    if (pid_ > 0 && wait_readable(exit_.get(), deadline)) {
        waitpid(std::exchange(pid_, -1), &status_, 0);
    }
    return pid_ < 0;
}

std::string output_of(const Words& command) {
    Process process(command);
    const std::string output = process.output();
    if (!process.wait(kNever) || !process.succeeded()) {
        throw std::runtime_error(join(command) + " failed");
    }
    return trim(output);
}

}  // namespace lab
