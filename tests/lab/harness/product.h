// SPDX-License-Identifier: GPL-2.0
// strix-rdma as a user drives it.
#pragma once

#include <functional>
#include <string>

#include "harness/lab.h"

namespace lab {

// Where perftest and the pingpong programs wait for their client.
inline constexpr unsigned kVerbsExchangePort = 18515;
// In seconds.
inline constexpr unsigned kDefaultOutage = 60;

struct Pair {
    bool ok() const { return a.ok() && b.ok(); }
    // One side's failure usually explains the other's, so this shows both.
    std::string describe() const { return a.describe() + "\n" + b.describe(); }
    // Throws describe() unless both succeeded.
    const Pair& checked() const;

    Result a;
    Result b;
};

// Runs one command on both hosts at once.
Pair run_on_both(const Host& a, const Host& b, const std::string& command,
                 Duration timeout = kCommandTimeout);
// Starts a server on `a`, and a client on `b` once the server listens on that TCP port.
Pair run_server_and_client(const Host& a, const std::string& server, const Host& b,
                           const std::string& client, Duration timeout = kCommandTimeout,
                           unsigned port = kVerbsExchangePort);

// `sudo strixadm up --wait` as the ordinary user, on both hosts. Throws if it fails.
Pair strix_up(const Lab& lab, const std::string& options = {});
void strix_down(const Lab& lab);
// Waits until both hosts use exactly that many lanes.
void strix_await_lanes(const Lab& lab, unsigned lanes);
// Sets both modules' mode, until they are reloaded.
void strix_zero_copy(const Lab& lab, const std::string& mode);
// Stores how many seconds both hosts let a session pause. With 0, an outage fails requests.
void strix_outage(const Lab& lab, unsigned seconds);

// A value from `strixadm status --json`, named by a JSON pointer such as "/devices/0/state".
std::string strix_status(const Host& host, const std::string& pointer);
// The host's own address on the cable, without its prefix length.
std::string strix_address(const Host& host);
// The device's hardware counters, such as "rdma_tx_bytes".
Counts strix_counters(const Host& host, const std::string& device = "strix0");

// From `up` to `selftest`, as in the README. Shows each command's result, and throws at the first
// that is wrong.
void run_quick_start(const Lab& lab, const std::function<void(const Result&)>& show);

}  // namespace lab
