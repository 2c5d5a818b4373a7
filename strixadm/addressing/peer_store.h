// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/ipv4.h"
#include "base/paths.h"

namespace strixadm {

// The address that this host last had toward each peer. It is state, not configuration: automatic
// runs write it, and losing it costs at most a new agreement.
class PeerStore {
  public:
    // Peers choose their own ids, so the list must not grow without end.
    static constexpr size_t capacity = 64;

    explicit PeerStore(const Paths& paths);

    [[nodiscard]] std::optional<Cidr> address_for(const std::string& peer) const;
    [[nodiscard]] std::vector<Cidr> addresses_apart_from(const std::string& peer) const;
    void remember(const std::string& peer, const Cidr& address);

  private:
    struct Entry {
        std::string peer;
        Cidr address;
    };

    std::string path_;
    std::vector<Entry> entries_;  // oldest first
};

}  // namespace strixadm
