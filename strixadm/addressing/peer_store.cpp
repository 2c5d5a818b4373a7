// SPDX-License-Identifier: GPL-2.0
#include "addressing/peer_store.h"

#include "base/files.h"
#include "base/text.h"

namespace strixadm {

PeerStore::PeerStore(const Paths& paths) : path_(paths.peers()) {
    for (const auto& line : split(read_attribute(path_), "\r\n")) {
        const auto words = split(line);
        const auto address = words.size() >= 2 ? Cidr::parse(words[1]) : std::nullopt;
        if (address && address->assignable()) {
            entries_.push_back({words[0], *address});
        }
    }
}

std::optional<Cidr> PeerStore::address_for(const std::string& peer) const {
    for (const Entry& entry : entries_) {
        if (entry.peer == peer) {
            return entry.address;
        }
    }
    return std::nullopt;
}

std::vector<Cidr> PeerStore::addresses_apart_from(const std::string& peer) const {
    std::vector<Cidr> addresses;
    for (const Entry& entry : entries_) {
        if (entry.peer != peer) {
            addresses.push_back(entry.address);
        }
    }
    return addresses;
}

void PeerStore::remember(const std::string& peer, const Cidr& address) {
    if (address_for(peer) == address) {
        return;
    }
    std::erase_if(entries_, [&](const Entry& entry) { return entry.peer == peer; });
    entries_.push_back({peer, address});
    while (entries_.size() > capacity) {
        entries_.erase(entries_.begin());
    }
    std::string text;
    for (const Entry& entry : entries_) {
        text += entry.peer + ' ' + entry.address.text() + '\n';
    }
    replace_file(path_, text);
}

}  // namespace strixadm
