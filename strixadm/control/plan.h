// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "host/config.h"
#include "host/host.h"

// Bringing the host up and down. Planning changes nothing and raises every objection that can be
// foreseen, so a refusal leaves the host as it was and a dry run shows what a real one does.
// A run that fails all the same is undone. The caller holds the Lock from planning to the end of
// the run.
namespace strixadm {

struct Plan {
    struct Step {
        std::string description;
        std::function<void()> action;
    };

    std::vector<Step> steps;
    std::vector<std::string> notes;
    std::vector<std::string> warnings;  // for before the run
    std::function<void()> undo;         // for after a step has failed

    void add(std::string description, std::function<void()> action);
    void run() const;
};

struct UpRequest {
    std::optional<std::string> address;    // "auto" or a CIDR; none leaves the setting alone
    std::optional<std::string> zero_copy;  // likewise
    std::optional<std::string> user;
    bool new_host_id = false;
    bool reload = false;
    bool force = false;
    std::optional<std::string> lanes{};
    std::optional<StreamSetting> new_stream{};
    std::optional<std::string> mtu{};
    std::optional<std::string> outage{};

    // Only `up` itself accepts hosts: scripts run the others when nobody is looking at the cable.
    [[nodiscard]] bool accepts_hosts() const { return !reload && !new_stream; }
};

// The plans refer to `host`, which must outlive them.
Plan plan_up(const Host& host, const UpRequest& request);
Plan plan_down(const Host& host, bool force);
Plan plan_stream_add(const Host& host, const StreamSetting& stream, bool force);
Plan plan_stream_remove(const Host& host, const std::string& name, bool force);
Plan plan_grant(const Host& host, const std::string& user);
Plan plan_revoke(const Host& host, const std::string& user);

}  // namespace strixadm
