// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <functional>
#include <string>

#include "harness/job.h"

namespace lab {

// Polls until the condition holds. False if it does not in time.
bool eventually(const std::function<bool()>& condition, Duration timeout = kCommandTimeout);

// One guest of a running lab. Commands are bash text: put values into them with quote().
class Host {
  public:
    Host(std::string directory, char name) : directory_(std::move(directory)), name_(name) {}

    // The same guest, with commands run by the ordinary user "tester", who may sudo.
    Host as_user() const;
    char name() const { return name_; }

    Job start(const std::string& command) const;
    Result run(const std::string& command, Duration timeout = kCommandTimeout) const;
    // The output, trimmed. Throws if the command fails.
    std::string output(const std::string& command, Duration timeout = kCommandTimeout) const;
    // Repeats the command until it succeeds. Throws if it does not in time.
    void await(const std::string& command, Duration timeout = kCommandTimeout) const;
    bool listens_on(unsigned tcp_port) const;
    // Starts a command whose input stays open.
    Job open(const std::string& command, bool on_terminal) const;

    // Files survive both. Both return once the guest takes commands again.
    void reboot() const;
    void power_cycle() const;
    // Stops and restarts the guest's CPUs and clock. Its NHIs and the link stay up.
    void freeze() const;
    void thaw() const;
    bool is_up() const;

    // All that the kernel has printed since the lab started, even if the guest has crashed.
    std::string console() const;

  private:
    std::string supervise(const std::string& verb) const;
    void await_boot_after(const std::string& boots) const;

    std::string directory_;
    char name_;
    bool as_user_ = false;
};

}  // namespace lab
