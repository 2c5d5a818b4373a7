// SPDX-License-Identifier: GPL-2.0
#include "engine/timeline.h"

#include <sanitizer/common_interface_defs.h>

#include <cinttypes>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>

namespace sim {

Timeline* Timeline::instance_ = nullptr;

void fail(const char* format, ...) {
    va_list arguments;
    va_start(arguments, format);
    std::fputs("simulator: ", stderr);
    std::vfprintf(stderr, format, arguments);
    va_end(arguments);
    if (const Timeline* timeline = Timeline::instance_) {
        std::fprintf(stderr, "\n  at %.9f s, %s\n  replay with STRIX_SIM_SEED=%" PRIu64,
                     static_cast<double>(timeline->now_) / kSecond,
                     timeline->describe_context ? timeline->describe_context().c_str() : "",
                     timeline->seed_);
    }
    std::fputc('\n', stderr);
    __sanitizer_print_stack_trace();
    std::abort();
}

void Alarm::set(Nanos when) {
    cancel();
    if (when == kNever) {
        return;
    }
    when_ = std::max(when, now());
    std::vector<Alarm*>& alarms = Timeline::get().alarms_;
    alarms.push_back(this);
    Alarm** place = &alarms.back();
    for (Alarm** first = alarms.data(); place != first && place[-1]->when_ <= when_; --place) {
        place[0] = place[-1];
    }
    *place = this;
}

void Alarm::set_if_sooner(Nanos when) {
    if (when < when_) {
        set(when);
    }
}

void Alarm::cancel() {
    if (is_set()) {
        std::erase(Timeline::get().alarms_, this);
        when_ = kNever;
    }
}

Timeline::Timeline(uint64_t seed) : seed_(seed), random_(seed) {
    if (instance_ != nullptr) {
        fail("only one simulation can run at a time");
    }
    instance_ = this;
}

Timeline::~Timeline() {
    single_use_.clear();
    instance_ = nullptr;
}

void Timeline::after(Nanos delay, std::function<void()> action) {
    single_use_.emplace_back(std::move(action)).set(now_ + delay);
}

bool Timeline::skip_to(Nanos when) {
    if (when == kNever || (!alarms_.empty() && alarms_.back()->when_ <= when)) {
        return false;
    }
    now_ = when;
    return true;
}

void Timeline::run_next_alarm() {
    if (alarms_.empty()) {
        fail("deadlock: nothing is left that could run");
    }
    Alarm& alarm = *alarms_.back();
    alarms_.pop_back();
    now_ = alarm.when_;
    digest_ = (digest_ ^ now_) * 0x100000001b3;
    alarm.when_ = kNever;
    alarm.action_();
    single_use_.remove_if([](const Alarm& other) { return !other.is_set(); });
}

}  // namespace sim
