// SPDX-License-Identifier: GPL-2.0
#include "emulator/router.h"

#include <algorithm>
#include <cstring>
#include <string>

#include "emulator/counters.h"
#include "emulator/crc32c.h"
#include "emulator/frame.h"

namespace lab::emulator {
namespace {

constexpr uint32_t kVendor = 0x1022;

// Words of the router's space.
constexpr unsigned kRouteHigh = 3;
constexpr unsigned kOperationData = 9;
constexpr unsigned kOperationDataWords = 16;
constexpr unsigned kOperationMetadata = 25;
constexpr unsigned kOperation = 26;
constexpr unsigned kTimeCapability = 0x20;

constexpr uint32_t kOperationValid = bit(31);
constexpr uint32_t kOperationUnsupported = bit(30);
constexpr uint32_t kOperationReadDrom = 0x24;
constexpr uint32_t kOperationBuffers = 0x33;

// Words of a lane adapter's space.
constexpr unsigned kLaneCapability = 0x10;
constexpr unsigned kLaneState = kLaneCapability + 1;
constexpr unsigned kPortCapability = 0x20;
constexpr unsigned kSideband = kPortCapability + 1;
constexpr unsigned kPortControl = kPortCapability + 19;

constexpr uint32_t kLaneDisable = bit(14);
constexpr uint32_t kLaneBond = bit(15);
constexpr uint32_t kSidebandPending = bit(31);
constexpr uint32_t kSidebandNoResponse = bit(25);
constexpr unsigned kHighestLaneHop = 19;

constexpr uint32_t capability(uint32_t id, uint32_t next) {
    return id << 8 | next;
}

std::string drom_entry(char index, const std::string& data) {
    return std::string{static_cast<char>(data.size() + 2), index} + data;
}

std::string make_drom(uint32_t identity) {
    constexpr size_t kCrcAt = 9;
    constexpr size_t kDataAt = 13;
    std::string product(13, '\0');
    product[1] = 4;  // USB 4.0
    std::memcpy(&product[2], &identity, sizeof identity);

    std::string drom(16, '\0');
    drom += drom_entry(1, std::string("strix-rdma lab") + '\0');
    drom += drom_entry(2, std::string("Emulated host router") + '\0');
    drom += drom_entry(9, product);
    drom[kDataAt] = 3;  // the layout's revision
    drom[kDataAt + 1] = static_cast<char>(drom.size() - kDataAt);
    const uint32_t crc = crc32c(std::as_bytes(std::span(drom)).subspan(kDataAt));
    std::memcpy(&drom[kCrcAt], &crc, sizeof crc);
    return drom;
}

}  // namespace

void Router::reset(uint16_t device_id, uint64_t uid) {
    constexpr uint32_t kUsb4Version1 = 0x20;
    *this = {};
    config_[0] = uint32_t{device_id} << 16 | kVendor;
    config_[1] = kSecondLaneAdapter << 14 | kHostAdapter << 8 | kTimeCapability;
    config_[4] = kUsb4Version1 << 24;
    config_[7] = static_cast<uint32_t>(uid >> 32);
    config_[8] = static_cast<uint32_t>(uid);
    config_[kTimeCapability] = capability(3, 0);
    for (unsigned number = kHostAdapter; number <= kSecondLaneAdapter; ++number) {
        reset_adapter(number);
    }
    refresh_lanes();
}

void Router::reset_adapter(unsigned number) {
    constexpr uint32_t kBuffers = 60;
    const bool is_lane = number != kHostAdapter;
    const uint32_t highest_hop = is_lane ? kHighestLaneHop : kRings - 1;
    Words& config = adapters_[number].config;
    config[0] = config_[0];
    config[2] = is_lane ? 1 : 2;
    config[3] = number << 20;
    config[4] = kBuffers << 20;
    config[5] = highest_hop << 11 | highest_hop;
    if (!is_lane) {
        return;
    }
    constexpr uint32_t kGen2And3 = 0xc;
    constexpr uint32_t kOneOrTwoLanes = 3;
    config[1] = kLaneCapability;
    config[kLaneCapability] = kOneOrTwoLanes << 20 | kGen2And3 << 16 |
                              capability(1, number == kLaneAdapter ? kPortCapability : 0);
    config[kLaneState] = 1 << 4 | kGen2And3;
    if (number == kLaneAdapter) {
        config[kPortCapability] = capability(6, 0);
    }
}

std::span<uint32_t> Router::find(Address address, size_t count) {
    Words* words = &config_;
    if (address.space != Space::kRouter) {
        if (address.adapter < kHostAdapter || address.adapter > kSecondLaneAdapter) {
            return {};
        }
        Adapter& adapter = adapters_[address.adapter];
        words = address.space == Space::kPath ? &adapter.paths : &adapter.config;
        words = address.space == Space::kCounters ? &adapter.counters : words;
    }
    if (address.offset + count > words->size()) {
        return {};
    }
    return std::span(*words).subspan(address.offset, count);
}

bool Router::read(Address address, std::span<uint32_t> into) {
    const auto words = find(address, into.size());
    std::ranges::copy(words, into.begin());
    return !words.empty();
}

bool Router::write(Address address, std::span<const uint32_t> from) {
    const auto words = find(address, from.size());
    if (words.empty()) {
        return false;
    }
    std::ranges::copy(from, words.begin());
    if ((config_[kOperation] & kOperationValid) != 0) {
        run_operation();
    }
    // The cable has no retimers, so nothing answers on the sideband.
    if (uint32_t& sideband = adapters_[kLaneAdapter].config[kSideband];
        (sideband & kSidebandPending) != 0) {
        sideband = (sideband & ~kSidebandPending) | kSidebandNoResponse;
    }
    refresh_lanes();
    return true;
}

void Router::run_operation() {
    const uint32_t opcode = bits(config_[kOperation], 15, 0);
    uint32_t& metadata = config_[kOperationMetadata];
    config_[kOperation] = opcode;
    if (opcode == kOperationBuffers) {
        constexpr uint32_t kMostForHostInterface = 5;
        metadata = 1;
        config_[kOperationData] = 32 << 16 | kMostForHostInterface;
    } else if (opcode == kOperationReadDrom) {
        constexpr size_t kBytes = kOperationDataWords * sizeof(uint32_t);
        const size_t start = bits(metadata, 14, 2) * sizeof(uint32_t);
        std::string drom = make_drom(config_[0]);
        drom.resize(std::max(drom.size(), start + kBytes));
        std::memcpy(&config_[kOperationData], &drom[start], kBytes);
    } else {
        config_[kOperation] |= kOperationUnsupported;
    }
}

void Router::refresh_lanes() {
    constexpr uint32_t kGen3 = 4;
    constexpr uint32_t kUp = 2;
    constexpr uint32_t kUnplugged = 7;
    for (const unsigned number : {kLaneAdapter, kSecondLaneAdapter}) {
        uint32_t& word = adapters_[number].config[kLaneState];
        const uint32_t plugged = link_up_ ? kUp : kUnplugged;
        const uint32_t state = (word & kLaneDisable) != 0 ? 0 : plugged;
        word = state << 26 | (bonded_ ? 2U : 1U) << 20 | kGen3 << 16 | bits(word, 15, 0);
    }
}

void Router::show_link(bool up, bool bonded) {
    if (link_up_ && !up) {
        adapters_[kLaneAdapter].config[kLaneState] &= ~kLaneBond;
    }
    link_up_ = up;
    bonded_ = bonded;
    refresh_lanes();
}

bool Router::is_enumerated() const {
    return (config_[kRouteHigh] & bit(31)) != 0;
}

bool Router::holds_port_reset() const {
    return (adapters_[kLaneAdapter].config[kPortControl] & bit(0)) != 0;
}

bool Router::wants_two_lanes() const {
    return bits(adapters_[kLaneAdapter].config[kLaneState], 5, 4) == 3;
}

bool Router::requests_bonding() const {
    return (adapters_[kLaneAdapter].config[kLaneState] & kLaneBond) != 0;
}

std::optional<unsigned> Router::follow(unsigned adapter, unsigned hop, unsigned to_adapter) const {
    if (hop > kHighestLaneHop) {
        return std::nullopt;
    }
    const uint32_t entry = adapters_[adapter].paths[size_t{2} * hop];
    if ((entry & bit(31)) == 0 || bits(entry, 16, 11) != to_adapter) {
        return std::nullopt;
    }
    return bits(entry, 10, 0);
}

std::optional<unsigned> Router::hop_for_ring(unsigned ring) const {
    return follow(kHostAdapter, ring, kLaneAdapter);
}

bool Router::has_path_to(unsigned ring) const {
    for (unsigned hop = 0; hop <= kHighestLaneHop; ++hop) {
        if (ring_for_hop(hop) == ring) {
            return true;
        }
    }
    return false;
}

void Router::leave_pending(unsigned ring) {
    adapters_[kHostAdapter].paths[size_t{2} * ring + 1] |= bit(28);
}

std::optional<unsigned> Router::ring_for_hop(unsigned hop) const {
    const auto ring = follow(kLaneAdapter, hop, kHostAdapter);
    return ring && *ring > 0 && *ring < kRings ? ring : std::nullopt;
}

}  // namespace lab::emulator
