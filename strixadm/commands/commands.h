// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/deadline.h"
#include "base/error.h"
#include "host/host.h"

// The subcommands, free of any command-line parsing. Each throws Error when it fails.
namespace strixadm {

struct UpOptions {
    std::optional<Seconds> wait;
    std::optional<std::string> address;
    std::optional<std::string> zero_copy;
    bool dry_run = false;
    bool new_host_id = false;
    bool force = false;
};

// For the commands that both hosts run together.
struct MeetingOptions {
    bool json = false;
    std::string device;  // empty: the first that is ready
    Seconds wait{60};
    uint16_t port = 18620;
};

struct SelftestOptions : MeetingOptions {
    bool loopback = false;
};

struct BenchOptions : MeetingOptions {
    std::vector<size_t> sizes{64, 256, 1 << 10, 4 << 10, 16 << 10, 64 << 10, 256 << 10, 1 << 20};
    Milliseconds duration{500};
};

void run_up(const Host& host, const UpOptions& options);
void run_reload(const Host& host, const UpOptions& options);
void run_down(const Host& host, bool force);
void run_apply(const Host& host);
void run_status(const Host& host, bool json);
void run_selftest(const Host& host, const SelftestOptions& options);
void run_bench(const Host& host, const BenchOptions& options);

// Reads a list such as "64,4K,1M".
std::vector<size_t> parse_sizes(const std::string& text);

// What `up` and `reload` share.
void bring_up(const Host& host, const UpOptions& options, bool reload);

}  // namespace strixadm
