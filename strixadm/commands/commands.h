// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/deadline.h"
#include "base/error.h"
#include "host/host.h"

// The subcommands, free of any command-line parsing. Each throws Error when it fails.
namespace strixadm {

struct UpOptions {
    std::optional<Seconds> wait;
    std::optional<std::string> address;
    bool dry_run = false;
    bool new_host_id = false;
    bool force = false;
};

struct SelftestOptions {
    bool json = false;
    bool loopback = false;
    std::string device;  // empty: the first that can run the test
    Seconds wait{60};
    uint16_t port = 18620;
};

void run_up(const Host& host, const UpOptions& options);
void run_reload(const Host& host, const UpOptions& options);
void run_down(const Host& host, bool force);
void run_apply(const Host& host);
void run_status(const Host& host, bool json);
void run_selftest(const Host& host, const SelftestOptions& options);

// What `up` and `reload` share.
void bring_up(const Host& host, const UpOptions& options, bool reload);

}  // namespace strixadm
