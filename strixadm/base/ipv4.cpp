// SPDX-License-Identifier: GPL-2.0
#include "base/ipv4.h"

#include <arpa/inet.h>

#include <algorithm>
#include <array>

#include "base/text.h"

namespace strixadm {

std::optional<Cidr> Cidr::parse(std::string_view text) {
    const auto slash = text.find('/');
    if (slash == std::string_view::npos) {
        return std::nullopt;
    }
    const auto prefix = parse_number<unsigned>(text.substr(slash + 1));
    in_addr address{};
    if (!prefix || *prefix > 32 ||
        ::inet_pton(AF_INET, printable(text.substr(0, slash)).c_str(), &address) != 1) {
        return std::nullopt;
    }
    return Cidr{ntohl(address.s_addr), *prefix};
}

std::string Cidr::text() const {
    return address_text() + '/' + std::to_string(prefix);
}

std::string Cidr::address_text() const {
    std::array<char, INET_ADDRSTRLEN> buffer{};
    const in_addr raw{htonl(address)};
    return ::inet_ntop(AF_INET, &raw, buffer.data(), buffer.size());
}

bool Cidr::contains(const Cidr& other) const {
    return prefix <= other.prefix && ((address ^ other.address) & mask()) == 0;
}

bool Cidr::overlaps(const Cidr& other) const {
    return contains(other) || other.contains(*this);
}

bool Cidr::assignable() const {
    const uint32_t first_octet = address >> 24;
    if (prefix < 8 || prefix > 31 || first_octet == 0 || first_octet == 127 || first_octet >= 224) {
        return false;
    }
    const uint32_t host = address & ~mask();
    return prefix == 31 || (host != 0 && host != ~mask());
}

bool Cidr::is_private() const {
    static constexpr std::array<Cidr, 6> ranges{{
        {ipv4(10, 0, 0, 0), 8},
        {ipv4(100, 64, 0, 0), 10},
        {ipv4(169, 254, 0, 0), 16},
        {ipv4(172, 16, 0, 0), 12},
        {ipv4(192, 168, 0, 0), 16},
        {ipv4(198, 18, 0, 0), 15},
    }};
    return std::any_of(ranges.begin(), ranges.end(),
                       [this](const Cidr& range) { return range.contains(*this); });
}

Cidr Cidr::peer_address() const {
    if (prefix == 31) {
        return {address ^ 1U, prefix};
    }
    const Cidr above{address + 1, prefix};
    const Cidr below{address - 1, prefix};
    return address % 2 == 1 ? above : below;
}

}  // namespace strixadm
