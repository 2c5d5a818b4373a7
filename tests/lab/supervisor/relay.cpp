// SPDX-License-Identifier: GPL-2.0
#include "supervisor/relay.h"

#include <csignal>

namespace lab::supervisor {

using Type = JobMessage::Type;

Relay::Relay(EventLoop& loop, const std::string& prefix)
    : loop_(loop),
      agent_listener_(listen_unix(prefix + ".agent")),
      job_listener_(listen_unix(prefix + ".jobs")) {
    loop_.watch(agent_listener_.get(), [this] {
        agent_ = std::make_unique<Stream>(
            loop_, accept_client(agent_listener_),
            [this](std::string& input, bool ended) { from_agent(input, ended); });
    });
    loop_.watch(job_listener_.get(), [this] { accept_job(); });
}

void Relay::accept_job() {
    Fd client = accept_client(job_listener_);
    if (up_) {
        const uint32_t job = next_job_++;
        clients_.try_emplace(job, loop_, std::move(client),
                             [this, job](std::string& in, bool end) { from_client(job, in, end); });
    }
}

void Relay::guest_went_down() {
    up_ = false;
    clients_.clear();
}

void Relay::from_agent(std::string& input, bool ended) {
    while (const auto message = JobMessage::decode(input)) {
        if (message->type == Type::kHello) {
            guest_went_down();
            boot_ = message->boot;
            ++boots_;
            up_ = true;
        } else if (const auto client = clients_.find(message->job); client != clients_.end()) {
            client->second.send(message->encode());
        }
    }
    if (ended) {
        guest_went_down();
    }
}

void Relay::from_client(uint32_t job, std::string& input, bool ended) {
    while (auto message = JobMessage::decode(input)) {
        to_agent(std::move(*message), job);
    }
    if (ended) {
        to_agent({.type = Type::kSignal, .value = SIGKILL}, job);
        clients_.erase(job);
    }
}

void Relay::to_agent(JobMessage message, uint32_t job) {
    message.job = job;
    message.boot = boot_;
    agent_->send(message.encode());
}

}  // namespace lab::supervisor
