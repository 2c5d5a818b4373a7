// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <sys/types.h>

#include <functional>
#include <memory>

#include "common/job_message.h"
#include "common/stream.h"

namespace lab::agent {

// One shell command in the guest, in a session of its own.
class Command {
  public:
    using Sender = std::function<void(JobMessage)>;

    Command(EventLoop& loop, const JobMessage& start, Sender send);

    void handle(const JobMessage& message);
    // Closes the command's input once it has taken all of it.
    void tend_input();
    // Reports the last output and the status. What the command left running carries on.
    void finish(int wait_status);
    pid_t pid() const { return pid_; }
    // False while anything that the command left running can still write output.
    bool is_over() const { return finished_ && open_outputs_ == 0; }

  private:
    std::unique_ptr<Stream> forward(EventLoop& loop, Fd fd, JobMessage::Type type);

    Sender send_;
    bool on_terminal_;
    pid_t pid_ = -1;
    bool input_ended_ = false;
    bool finished_ = false;
    int open_outputs_ = 0;
    std::unique_ptr<Stream> input_;
    std::unique_ptr<Stream> output_;  // on a terminal, the only one
    std::unique_ptr<Stream> errors_;
};

}  // namespace lab::agent
