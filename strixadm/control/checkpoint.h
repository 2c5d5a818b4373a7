// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <vector>

#include "base/files.h"
#include "host/config.h"
#include "host/host.h"
#include "host/topology.h"

namespace strixadm {

// All that strixadm's commands change, as it was before one of them. `host` must outlive it.
class Checkpoint {
  public:
    explicit Checkpoint(const Host& host);

    // Changes only what differs, and warns of whatever it cannot put back. The caller holds the
    // Lock.
    void restore() const;

  private:
    void restore_module() const;
    void restore_thunderbolt_net() const;

    const Host* host_;
    std::vector<FileContent> files_;
    Topology topology_;
    Config running_;  // the stored configuration, with the module's own values where it has them
    bool had_stream_module_;
    bool had_thunderbolt_net_;
    bool blocked_thunderbolt_net_;
};

}  // namespace strixadm
