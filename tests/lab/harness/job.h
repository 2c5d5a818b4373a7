// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <csignal>
#include <string>

#include "common/job_message.h"
#include "common/posix.h"

namespace lab {

inline constexpr std::chrono::seconds kCommandTimeout{60};

struct Result {
    static constexpr int kGuestDown = JobMessage::kStatusGuestDown;
    static constexpr int kTimedOut = kGuestDown + 1;

    bool ok() const { return status == 0; }
    // The command, how it ended, and all that it wrote.
    std::string describe() const;
    // The output of a command that succeeded. Throws describe() otherwise.
    const std::string& checked() const;

    std::string command;  // with a prompt that shows the host and the user
    int status = kTimedOut;
    std::string out{};
    std::string err{};
};

// A command that is running in a guest. Destroying the job kills its process group.
class Job {
  public:
    Job(Fd relay, std::string label, const std::string& command, uint32_t flags);

    // Kills the command if it outlasts the timeout.
    Result wait(Duration timeout = kCommandTimeout);
    // False if the command ends or the time passes before it writes that text.
    bool wait_for_output(std::string_view text, Duration timeout = kCommandTimeout);
    bool is_running();
    void signal(int number = SIGTERM);

    // For callers that pass input and output along as it comes.
    void send(const JobMessage& message);
    // Takes in what arrives first. False if the command has ended or the deadline has passed.
    bool receive(Time deadline);
    Result& so_far() { return result_; }
    int fd() const { return relay_.get(); }

  private:
    Fd relay_;
    std::string input_;
    Result result_;
    bool ended_ = false;
};

}  // namespace lab
