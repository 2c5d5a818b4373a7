// SPDX-License-Identifier: GPL-2.0
#include "supervisor/guest.h"

#include <fcntl.h>
#include <sched.h>

#include <filesystem>
#include <stdexcept>

namespace lab::supervisor {

Guest::Guest(EventLoop& loop, std::string prefix, Words command)
    : prefix_(std::move(prefix)), command_(std::move(command)), relay_(loop, prefix_) {
    // The guest's changes to its files go to a disk, so that they survive a reboot.
    Process format({"mkfs.ext4", "-q", "-T", "default", "-E", "lazy_journal_init=1", "-J", "size=8",
                    prefix_ + ".disk", "4G"});
    format.output();
    if (!format.wait(kNever) || !format.succeeded()) {
        throw std::runtime_error("could not make " + prefix_ + ".disk");
    }
    const std::string console = prefix_ + ".console";
    console_ = Fd(check(open(console.c_str(), O_RDONLY | O_CREAT | O_CLOEXEC, 0644), console));
    power_cycle();
}

void Guest::power_cycle() {
    qemu_.reset();
    inspect_console();
    relay_.guest_went_down();
    dead_ = false;
    qemu_ = std::make_unique<Process>(command_, prefix_ + ".qemu.log");
}

void Guest::set_frozen(bool frozen) {
    const Fd monitor = connect_unix(prefix_ + ".qmp");
    const Time deadline = Clock::now() + std::chrono::seconds(20);
    for (const std::string command : {"qmp_capabilities", frozen ? "stop" : "cont"}) {
        write_all(monitor.get(), R"({"execute":")" + command + "\"}\n");
        std::string reply;
        while (!contains(reply, R"("return")")) {
            if (!monitor || !wait_readable(monitor.get(), deadline) ||
                !read_some(monitor.get(), reply)) {
                throw std::runtime_error("QEMU did not take '" + command + "': " + reply);
            }
        }
    }
}

// QEMU's other threads deliver interrupts, timers and register replies, which on hardware do not
// queue behind a spinning CPU. Where the machine refuses, the lab is only slower.
void Guest::favour_device_threads() const {
    const sched_param priority{.sched_priority = 1};
    const std::string threads = "/proc/" + std::to_string(qemu_->pid()) + "/task";
    std::error_code gone;
    for (const auto& thread : std::filesystem::directory_iterator(threads, gone)) {
        const auto id = static_cast<pid_t>(parse_count(thread.path().filename().string()));
        if (id == qemu_->pid() || read_file(thread.path() / "comm").starts_with("IO ")) {
            sched_setscheduler(id, SCHED_RR | SCHED_RESET_ON_FORK, &priority);
        }
    }
}

void Guest::inspect_console() {
    while (read_some(console_.get(), console_line_)) {
    }
    dead_ = dead_ || contains(console_line_, "Kernel panic - ");
    console_line_.erase(0, console_line_.rfind('\n') + 1);
}

void Guest::inspect() {
    inspect_console();
    dead_ = dead_ || qemu_->wait(Clock::now());
    if (dead_) {
        relay_.guest_went_down();
    } else if (std::exchange(boots_seen_, boots()) != boots()) {
        favour_device_threads();
    }
}

std::string Guest::state() const {
    if (dead_) {
        return "dead";
    }
    return relay_.is_up() ? "up" : "booting";
}

std::string Guest::last_output() const {
    return last_lines(read_file(prefix_ + ".console"), 40) + "\n" +
           read_file(prefix_ + ".qemu.log");
}

}  // namespace lab::supervisor
