// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/paths.h"

// This host's X25519 key pair, and the secrets that it shares with other hosts. Ids, keys and
// secrets are in lower-case hexadecimal, as the module takes them.
namespace strixadm {

class KeyPair {
  public:
    // None if the file is missing or damaged, or was made for another host id. So a new id brings a
    // new key, however it came about. Throws if the file cannot be read.
    static std::optional<KeyPair> load(const Paths& paths, const std::string& host_id);
    // Draws a key, and stores it in place of any other.
    static KeyPair create(const Paths& paths, const std::string& host_id);

    [[nodiscard]] std::string public_key() const;
    // The other host gets the same from its own key pair. Its key must pass is_public_key().
    [[nodiscard]] std::string secret_with(const std::string& peer_id,
                                          const std::string& peer_key) const;

  private:
    KeyPair(std::string host_id, std::string private_key);

    std::string host_id_;
    std::string private_key_;
};

// False also for a point of low order, with which anybody could work out the secret.
bool is_public_key(std::string_view text);

}  // namespace strixadm
