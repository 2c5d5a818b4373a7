// SPDX-License-Identifier: GPL-2.0
#include "cli/console.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include <array>
#include <cstdlib>

#include "common/text.h"

namespace lab::cli {
namespace {

// As timeout(1) and ssh(1) have them.
constexpr int kExitTimedOut = 124;
constexpr int kExitGuestDown = 255;

class RawTerminal {
  public:
    RawTerminal() : is_terminal_(tcgetattr(STDIN_FILENO, &saved_) == 0) {
        if (is_terminal_) {
            termios raw = saved_;
            cfmakeraw(&raw);
            tcsetattr(STDIN_FILENO, TCSADRAIN, &raw);
        }
    }
    RawTerminal(const RawTerminal&) = delete;
    RawTerminal& operator=(const RawTerminal&) = delete;
    ~RawTerminal() {
        if (is_terminal_) {
            tcsetattr(STDIN_FILENO, TCSADRAIN, &saved_);
        }
    }

  private:
    termios saved_{};
    bool is_terminal_;
};

void pass_window_size(Job& job, uint32_t& known) {
    winsize size{};
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0) {
        const uint32_t value = uint32_t{size.ws_row} << 16 | size.ws_col;
        if (std::exchange(known, value) != value) {
            job.send({.type = JobMessage::Type::kResize, .value = value});
        }
    }
}

int relay_job(Job job, Time deadline, bool pass_input) {
    std::array<pollfd, 2> fds{{{job.fd(), POLLIN, 0}, {pass_input ? STDIN_FILENO : -1, POLLIN, 0}}};
    uint32_t window = 0;
    for (bool running = true; running && Clock::now() < deadline;) {
        pass_window_size(job, window);
        if (poll(fds.data(), fds.size(), 250) > 0 && fds[1].revents != 0) {
            JobMessage input{.type = JobMessage::Type::kInput};
            read_some(STDIN_FILENO, input.data);
            fds[1].fd = input.data.empty() ? -1 : STDIN_FILENO;
            job.send(input);
        }
        running = job.is_running();
        if (!write_all(STDOUT_FILENO, std::exchange(job.so_far().out, {}))) {
            return EXIT_FAILURE;
        }
        write_all(STDERR_FILENO, std::exchange(job.so_far().err, {}));
    }
    const Result& result = job.so_far();
    if (result.status < Result::kGuestDown) {
        return result.status;
    }
    write_all(STDERR_FILENO, result.describe() + "\n");
    return result.status == Result::kTimedOut ? kExitTimedOut : kExitGuestDown;
}

}  // namespace

int run_command(const Host& host, const std::string& command, Time deadline, bool pass_input) {
    return relay_job(pass_input ? host.open(command, false) : host.start(command), deadline,
                     pass_input);
}

int run_shell(const Host& host) {
    const char* kind = std::getenv("TERM");
    Job job = host.open("TERM=" + quote(kind != nullptr ? kind : "dumb") + " exec bash -i", true);
    const RawTerminal terminal;
    return relay_job(std::move(job), kNever, true);
}

}  // namespace lab::cli
