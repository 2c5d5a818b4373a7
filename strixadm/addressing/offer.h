// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/ipv4.h"

namespace strixadm {

// How many subnets a pair of hosts can choose from: one for each bit of Offer::free.
inline constexpr unsigned candidate_count = 32;

// Why two hosts have no pair of addresses.
enum class Clash {
    none,
    same_address,       // both were given the same one
    different_subnets,  // both were given one, and these do not match
    in_use,             // the peer's choice is taken on this host
    not_private,        // the peer's choice would capture public addresses
    exhausted,          // no candidate is free on both
};

// What one host tells the other about addresses. docs/strixadm.md defines the text.
struct Offer {
    std::string to;                // the end of the host id that it is meant for
    uint32_t free = 0;             // the candidates that the sender could use
    std::optional<unsigned> keep;  // the candidate that it has used so far
    std::optional<Cidr> pin;       // the address that its user chose
    std::optional<Cidr> has;       // the address that it has in place
    Clash clash = Clash::none;

    bool operator==(const Offer&) const = default;
};

std::string offer_recipient(const std::string& host_id);
std::string format_offer(const Offer& offer);

// Nothing unless `text` is well formed and meant for `host_id`: a device's offer may still be the
// one made for its previous peer.
std::optional<Offer> parse_offer(std::string_view text, const std::string& host_id);

// Whether `text` is something, but not of the version that we speak.
bool is_foreign_offer(std::string_view text);

}  // namespace strixadm
