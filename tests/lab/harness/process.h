// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <sys/types.h>

#include <string>

#include "common/posix.h"
#include "common/text.h"

namespace lab {

// A program on this machine. It dies with its owner, and with the process that started it.
class Process {
  public:
    // Without a log, its output is read with output() and its errors go where ours do.
    explicit Process(const Words& command, const std::string& log = {});
    Process(const Process&) = delete;
    Process& operator=(const Process&) = delete;
    ~Process();

    // Reads until the program closes its output.
    std::string output();
    // False if it is still running at the deadline.
    bool wait(Time deadline);
    bool succeeded() const { return status_ == 0; }
    // Lets it outlive this object.
    void release() { pid_ = -1; }

    pid_t pid() const { return pid_; }

  private:
    pid_t pid_ = -1;
    int status_ = -1;
    Fd exit_;
    Fd output_;
};

// Runs a program to its end, and returns its output, trimmed. Throws if it fails.
std::string output_of(const Words& command);

}  // namespace lab
