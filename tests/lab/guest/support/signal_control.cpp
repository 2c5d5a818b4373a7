// SPDX-License-Identifier: GPL-2.0
#include "guest/support/signal_control.h"

#include <sys/signalfd.h>
#include <unistd.h>

#include <csignal>
#include <iostream>

namespace guest {

SignalControl::SignalControl() {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGUSR1);
    sigaddset(&signals, SIGTERM);
    sigprocmask(SIG_BLOCK, &signals, nullptr);
    signals_ = lab::Fd(lab::check(signalfd(-1, &signals, SFD_NONBLOCK), "signalfd"));
}

bool SignalControl::read() {
    const uint64_t before = asked_;
    for (signalfd_siginfo info{}; ::read(signals_.get(), &info, sizeof(info)) > 0;) {
        stop |= info.ssi_signo == SIGTERM;
        asked_ += info.ssi_signo == SIGUSR1 ? 1 : 0;
    }
    return asked_ != before;
}

void SignalControl::report_progress() {
    while (reported_ < asked_) {
        std::cout << "progress " << ++reported_ << '\n';
    }
}

}  // namespace guest
