// SPDX-License-Identifier: GPL-2.0
// Batches of messages from host B to host A, one at a time, and what each batch cost.
#pragma once

#include <chrono>
#include <vector>

#include "harness/lab.h"

namespace lab {

struct Messages {
    // "write" awaits each WRITE's completion while A sleeps. "echo" awaits A's answer to each
    // SEND, and A polls its CQ.
    const char* kind;
    size_t size;
    unsigned per_batch;
    std::chrono::microseconds pause{};  // for which B computes before each message
};

struct Batch {
    Counts counts;  // the emulator's, over this batch alone
    double median_nanoseconds;
};

// Runs guest/messages.cpp. One more batch comes first, to warm the guests up, and is left out.
std::vector<Batch> send_batches(const Lab& lab, const Messages& messages, unsigned batches);

// Every write of one host to its controllers' registers, doorbells included.
uint64_t register_writes(const Counts& counts, char host);

}  // namespace lab
