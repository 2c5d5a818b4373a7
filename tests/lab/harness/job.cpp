// SPDX-License-Identifier: GPL-2.0
#include "harness/job.h"

#include <stdexcept>

#include "common/text.h"

#include "harness/debug_kernel.h"

namespace lab {

using Type = JobMessage::Type;

std::string Result::describe() const {
    std::string ending = "exit status " + std::to_string(status);
    if (status == kTimedOut) {
        ending = "timed out";
    } else if (status == kGuestDown) {
        ending = "the guest is down";
    }
    return command + "\n" + out + err + "[" + ending + "]";
}

const std::string& Result::checked() const {
    if (!ok()) {
        throw std::runtime_error(describe());
    }
    return out;
}

Job::Job(Fd relay, std::string label, const std::string& command, uint32_t flags)
    : relay_(std::move(relay)), result_{.command = std::move(label)} {
    send({.type = Type::kStart, .value = flags, .data = command});
}

void Job::send(const JobMessage& message) {
    write_all(relay_.get(), message.encode());
}

void Job::signal(int number) {
    send({.type = Type::kSignal, .value = static_cast<uint32_t>(number)});
}

bool Job::receive(Time deadline) {
    if (ended_ || !wait_readable(relay_.get(), deadline)) {
        return false;
    }
    if (!read_some(relay_.get(), input_)) {
        result_.status = Result::kGuestDown;
        ended_ = true;
    }
    while (const auto message = JobMessage::decode(input_)) {
        if (message->type == Type::kExit) {
            result_.status = static_cast<int>(message->value);
            ended_ = true;
        } else {
            (message->type == Type::kOutput ? result_.out : result_.err) += message->data;
        }
    }
    return !ended_ && Clock::now() < deadline;
}

Result Job::wait(Duration timeout) {
    const Time deadline = deadline_after(timeout);
    while (receive(deadline)) {
    }
    if (!ended_) {
        signal(SIGKILL);
        ended_ = true;
    }
    return result_;
}

bool Job::wait_for_output(std::string_view text, Duration timeout) {
    const Time deadline = deadline_after(timeout);
    const auto seen = [&] { return contains(result_.out, text) || contains(result_.err, text); };
    while (!seen() && receive(deadline)) {
    }
    return seen();
}

bool Job::is_running() {
    while (!ended_ && wait_readable(relay_.get(), Clock::now())) {
        receive(Clock::now());
    }
    return !ended_;
}

}  // namespace lab
