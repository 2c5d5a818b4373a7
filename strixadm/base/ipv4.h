// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace strixadm {

// An IPv4 address, in host byte order, with the prefix length of its subnet.
struct Cidr {
    uint32_t address = 0;
    unsigned prefix = 0;

    static std::optional<Cidr> parse(std::string_view text);

    [[nodiscard]] std::string text() const;
    [[nodiscard]] std::string address_text() const;
    [[nodiscard]] uint32_t mask() const { return prefix == 0 ? 0 : ~0U << (32 - prefix); }
    [[nodiscard]] Cidr subnet() const { return {address & mask(), prefix}; }
    [[nodiscard]] bool contains(const Cidr& other) const;
    [[nodiscard]] bool overlaps(const Cidr& other) const;

    // Whether an interface can have this address and still leave one for the peer.
    [[nodiscard]] bool assignable() const;
    // Whether the whole subnet lies in ranges that the Internet does not route.
    [[nodiscard]] bool is_private() const;
    // The address for the other end: the neighbour that would share a /30 with this one.
    [[nodiscard]] Cidr peer_address() const;

    bool operator==(const Cidr&) const = default;
};

constexpr uint32_t ipv4(uint32_t a, uint32_t b, uint32_t c, uint32_t d) {
    return a << 24 | b << 16 | c << 8 | d;
}

}  // namespace strixadm
