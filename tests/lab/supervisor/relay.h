// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <map>
#include <memory>
#include <string>

#include "common/job_message.h"
#include "common/stream.h"

namespace lab::supervisor {

// Lets any number of clients share the one serial port to a guest's agent. Each connection to
// PREFIX.jobs is one job; QEMU connects to PREFIX.agent.
class Relay {
  public:
    Relay(EventLoop& loop, const std::string& prefix);

    // Ends every job, and refuses new ones until the agent greets us again.
    void guest_went_down();
    bool is_up() const { return up_; }
    unsigned boots() const { return boots_; }

  private:
    void accept_job();
    void from_agent(std::string& input, bool ended);
    void from_client(uint32_t job, std::string& input, bool ended);
    void to_agent(JobMessage message, uint32_t job);

    EventLoop& loop_;
    Fd agent_listener_;
    Fd job_listener_;
    std::unique_ptr<Stream> agent_;
    std::map<uint32_t, Stream> clients_;
    uint32_t next_job_ = 1;
    uint32_t boot_ = 0;
    unsigned boots_ = 0;
    bool up_ = false;
};

}  // namespace lab::supervisor
