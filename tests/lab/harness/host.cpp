// SPDX-License-Identifier: GPL-2.0
#include "harness/host.h"

#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>
#include <thread>

#include "common/command_socket.h"
#include "harness/debug_kernel.h"

namespace lab {

using namespace std::chrono_literals;

bool eventually(const std::function<bool()>& condition, Duration timeout) {
    const Time deadline = deadline_after(timeout);
    // Most conditions hold very soon. Asking often for longer would take the guests' CPU.
    for (Duration pause = 10ms; !condition(); pause = std::min<Duration>(3 * pause, 200ms)) {
        if (Clock::now() >= deadline) {
            return false;
        }
        std::this_thread::sleep_for(pause);
    }
    return true;
}

Host Host::as_user() const {
    Host user = *this;
    user.as_user_ = true;
    return user;
}

Job Host::open(const std::string& command, bool on_terminal) const {
    Fd relay = connect_unix(fmt::format("{}/{}.jobs", directory_, name_));
    if (!relay) {
        throw std::runtime_error("the lab is not running; start it with tests/lab/lab start");
    }
    return {std::move(relay), fmt::format("host-{}{} {}", name_, as_user_ ? '$' : '#', command),
            command,
            (as_user_ ? JobMessage::kAsUser : 0) | (on_terminal ? JobMessage::kOnTerminal : 0)};
}

Job Host::start(const std::string& command) const {
    Job job = open(command, false);
    job.send({.type = JobMessage::Type::kInput});
    return job;
}

Result Host::run(const std::string& command, Duration timeout) const {
    return start(command).wait(timeout);
}

std::string Host::output(const std::string& command, Duration timeout) const {
    return trim(run(command, timeout).checked());
}

void Host::await(const std::string& command, Duration timeout) const {
    Result last;
    eventually(
        [&] {
            last = run(command, timeout);
            return last.ok() || last.status == Result::kGuestDown;
        },
        timeout);
    if (!last.ok()) {
        throw std::runtime_error("this never succeeded:\n" + last.describe());
    }
}

bool Host::listens_on(unsigned tcp_port) const {
    return run(fmt::format("grep -qE ':{:04X} 0+:0000 0A ' /proc/net/tcp{{,6}}", tcp_port)).ok();
}

std::string Host::supervise(const std::string& verb) const {
    return send_command(directory_ + "/supervisor", verb + " " + name_);
}

void Host::await_boot_after(const std::string& boots) const {
    if (!eventually([&] { return supervise("boots") != boots; }, 300s)) {
        throw std::runtime_error(
            fmt::format("host {} did not come back:\n{}", name_, last_lines(console(), 40)));
    }
}

void Host::reboot() const {
    const std::string boots = supervise("boots");
    const Job job = Host(directory_, name_).start("/usr/local/sbin/lab-reboot");
    await_boot_after(boots);
}

void Host::power_cycle() const {
    const std::string boots = supervise("boots");
    supervise("power-cycle");
    await_boot_after(boots);
}

void Host::freeze() const {
    supervise("freeze");
}

void Host::thaw() const {
    supervise("thaw");
}

bool Host::is_up() const {
    return supervise("state") == "up";
}

std::string Host::console() const {
    std::string text = read_file(fmt::format("{}/{}.console", directory_, name_));
    std::erase(text, '\r');
    return text;
}

}  // namespace lab
