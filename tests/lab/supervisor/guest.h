// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <memory>
#include <string>

#include "harness/process.h"
#include "supervisor/relay.h"

namespace lab::supervisor {

// One QEMU process, whose files are PREFIX.*.
class Guest {
  public:
    Guest(EventLoop& loop, std::string prefix, Words command);

    void power_cycle();
    void set_frozen(bool frozen);
    // Notices a boot, a panic or QEMU's end. Call it every so often.
    void inspect();

    // "booting", "up" or "dead".
    std::string state() const;
    unsigned boots() const { return relay_.boots(); }
    std::string last_output() const;

  private:
    void favour_device_threads() const;
    void inspect_console();

    std::string prefix_;
    Words command_;
    Relay relay_;
    std::unique_ptr<Process> qemu_;
    Fd console_;
    std::string console_line_;
    unsigned boots_seen_ = 0;
    bool dead_ = false;
};

}  // namespace lab::supervisor
