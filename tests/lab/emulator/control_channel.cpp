// SPDX-License-Identifier: GPL-2.0
#include "emulator/control_channel.h"

#include <endian.h>

#include <algorithm>
#include <cstring>

#include "emulator/crc32c.h"

namespace lab::emulator {
namespace {

constexpr unsigned kRouteHigh = 0;
constexpr unsigned kRouteLow = 1;
constexpr unsigned kDetail = 2;
constexpr unsigned kHeaderWords = 3;
constexpr uint32_t kTowardDriver = bit(31);

constexpr uint32_t kErrorNotConnected = 0;
constexpr uint32_t kErrorBadAddress = 2;
constexpr uint32_t kErrorOtherDomain = 6;
constexpr uint32_t kHotplugAcknowledged = 7;

constexpr std::chrono::milliseconds kEventRepeat{500};
// A host that is frozen must not make the emulator grow without bound.
constexpr size_t kMostQueued = 256;

// Words of a message of the discovery protocol.
constexpr unsigned kProtocol = 3;
constexpr unsigned kKind = 7;
constexpr unsigned kExtent = 16;  // a chunk's offset, and above it the length of the whole block
constexpr unsigned kChunk = 18;

constexpr uint32_t kPropertiesRequest = 3;
constexpr uint32_t kPropertiesResponse = 4;

bool is_discovery(const std::vector<uint32_t>& packet) {
    constexpr uint32_t kDiscovery = 0x0ed738b6;
    return packet.size() > kKind && packet[kProtocol] == kDiscovery;
}

bool holds_properties(const std::vector<uint32_t>& packet) {
    return packet.size() > kChunk && is_discovery(packet) && packet[kKind] == kPropertiesResponse;
}

// Empty if the frame is malformed.
std::vector<uint32_t> decode(std::span<const std::byte> bytes) {
    if (bytes.size() % 4 != 0 || bytes.size() / 4 <= kHeaderWords) {
        return {};
    }
    std::vector<uint32_t> words(bytes.size() / 4);
    std::memcpy(words.data(), bytes.data(), bytes.size());
    for (uint32_t& word : words) {
        word = be32toh(word);
    }
    if (words.back() != crc32c(bytes.first(bytes.size() - 4))) {
        return {};
    }
    words.pop_back();
    return words;
}

}  // namespace

void ControlChannel::reset() {
    to_driver_.clear();
    link_events_.clear();
    chunks_.clear();
    repeat_at_ = {};
    wedged_ = false;
}

void ControlChannel::wedge() {
    wedged_ = true;
    ++nhi_.counters.wedges;
}

void ControlChannel::announce_link(bool up) {
    if (!router_.is_enumerated()) {
        return;
    }
    // Of the link's changes that are still queued, the driver needs only an unplug and the last.
    if (!up && link_events_.size() > 2) {
        link_events_.pop_back();
        return;
    }
    link_events_.push_back(up);
}

bool ControlChannel::process(ControlChannel* peer) {
    bool any = false;
    while (const auto frame = nhi_.next_frame(0)) {
        any = true;
        Packet packet = decode(frame->bytes);
        nhi_.finish_frame(0, *frame);
        if (!packet.empty() && !wedged_) {
            handle(static_cast<Type>(frame->eof), std::move(packet), peer);
        }
    }
    return any;
}

void ControlChannel::handle(Type type, Packet packet, ControlChannel* peer) {
    const bool is_configuration = type == Type::kRead || type == Type::kWrite;
    const bool is_between_hosts = type == Type::kHostRequest || type == Type::kHostResponse;
    const uint32_t route = packet[kRouteLow];
    const bool reaches_peer = peer != nullptr && route == Router::kLaneAdapter;
    if (type == Type::kError) {
        acknowledge(packet[kDetail]);
    } else if (is_configuration && route == 0) {
        configure(type, std::move(packet));
    } else if (is_between_hosts && reaches_peer) {
        pass_on(type, std::move(packet), *peer);
    } else if (reaches_peer) {
        // This refusal is how the driver tells another host from a device.
        send(Type::kError, {0, route, Router::kLaneAdapter << 8 | kErrorOtherDomain});
    } else {
        send(Type::kError, {0, route, Router::kLaneAdapter << 8 | kErrorNotConnected});
    }
}

void ControlChannel::pass_on(Type type, Packet packet, ControlChannel& peer) {
    if (type == Type::kHostResponse && holds_properties(packet)) {
        pass_on_properties(std::move(packet), peer);
        return;
    }
    if (type == Type::kHostRequest && is_discovery(packet)) {
        ++nhi_.counters.discovery_requests;
        if (packet[kKind] == kPropertiesRequest &&
            property_reads.take(PropertyFault::Kind::kLose, nhi_.counters)) {
            return;
        }
    }
    if (!is_hello(std::as_bytes(std::span(packet)))) {
        peer.send(type, std::move(packet));
        return;
    }
    std::vector<Packet> arriving = hellos.apply(std::move(packet), nhi_.counters);
    if (arriving.empty() && hellos.bounces()) {
        send(Type::kError,
             {0, Router::kLaneAdapter, Router::kLaneAdapter << 8 | kErrorNotConnected});
    }
    for (Packet& hello : arriving) {
        peer.send(type, std::move(hello));
    }
}

void ControlChannel::pass_on_properties(Packet packet, ControlChannel& peer) {
    const uint32_t offset = bits(packet[kExtent], 15, 0);
    Packet chunk(packet.begin() + kChunk, packet.end());
    chunk.push_back(packet[kExtent]);
    if (properties_.contains(offset) && properties_[offset] != chunk) {
        ++nhi_.counters.property_changes;
        properties_.clear();
    }
    properties_[offset] = std::move(chunk);

    // A block begins with a magic number, without which it cannot be parsed.
    if (offset == 0 &&
        peer.property_reads.take(PropertyFault::Kind::kCorrupt, peer.nhi_.counters)) {
        packet[kChunk] = 0;
    }
    // The reader asks for the next chunk only once it has this one.
    if (chunk_delay != Duration::zero()) {
        ++nhi_.counters.property_chunks_delayed;
        peer.chunks_.emplace_back(Clock::now() + chunk_delay, std::move(packet));
    } else {
        peer.send(Type::kHostResponse, std::move(packet));
    }
}

void ControlChannel::configure(Type type, Packet packet) {
    const uint32_t detail = packet[kDetail];
    const Router::Address address{.space = static_cast<Router::Space>(bits(detail, 26, 25)),
                                  .adapter = bits(detail, 24, 19),
                                  .offset = bits(detail, 12, 0)};
    packet.resize(kHeaderWords + bits(detail, 18, 13));
    const auto data = std::span(packet).subspan(kHeaderWords);
    if (!(type == Type::kRead ? router_.read(address, data) : router_.write(address, data))) {
        send(Type::kError, {0, 0, address.adapter << 8 | kErrorBadAddress});
        return;
    }
    if (type == Type::kWrite) {
        packet.resize(kHeaderWords);
    }
    if (address.space == Router::Space::kRouter) {
        packet[kDetail] = (detail & ~(0x3fU << 19)) | Router::kHostAdapter << 19;
    }
    send(type, std::move(packet));
}

void ControlChannel::acknowledge(uint32_t word) {
    const bool is_for_plug = bits(word, 31, 30) == 2;
    if (bits(word, 7, 0) == kHotplugAcknowledged && !link_events_.empty() &&
        link_events_.front() == is_for_plug) {
        link_events_.pop_front();
        repeat_at_ = {};
    }
}

void ControlChannel::send(Type type, Packet packet) {
    if (wedged_) {
        return;
    }
    if (to_driver_.size() >= kMostQueued) {
        ++nhi_.counters.rings[0].rx_overflow;
        return;
    }
    packet[kRouteHigh] |= kTowardDriver;
    for (uint32_t& word : packet) {
        word = htobe32(word);
    }
    packet.push_back(htobe32(crc32c(std::as_bytes(std::span(packet)))));
    to_driver_.emplace_back(
        Frame{.bytes = std::as_bytes(std::span(packet)), .eof = static_cast<uint8_t>(type)});
}

Time ControlChannel::flush(Time now) {
    if (!link_events_.empty() && now >= repeat_at_) {
        send(Type::kHotplug, {0, 0, (link_events_.front() ? 0 : bit(31)) | Router::kLaneAdapter});
        repeat_at_ = now + kEventRepeat;
    }
    for (; !chunks_.empty() && chunks_.front().first <= now; chunks_.pop_front()) {
        send(Type::kHostResponse, std::move(chunks_.front().second));
    }
    while (!to_driver_.empty() &&
           nhi_.receive(0, to_driver_.front().view()) != Nhi::Receipt::kFull) {
        to_driver_.pop_front();
    }
    return std::min(link_events_.empty() ? kNever : repeat_at_,
                    chunks_.empty() ? kNever : chunks_.front().first);
}

}  // namespace lab::emulator
