// SPDX-License-Identifier: GPL-2.0
#include "emulator/protocol.h"

#include <algorithm>
#include <array>
#include <cstring>

namespace lab::emulator {
namespace {

using Bytes = std::span<const std::byte>;

struct Field {
    size_t offset;
    size_t size;

    uint64_t get(Bytes bytes) const {
        uint64_t value = 0;
        std::memcpy(&value, &bytes[offset], size);
        return value;
    }
    void set(std::span<std::byte> bytes, uint64_t value) const {
        std::memcpy(&bytes[offset], &value, size);
    }
};

constexpr uint8_t kStartTag = 1;
constexpr uint8_t kHeaderTag = 2;

constexpr size_t kHeaderSize = 96;
constexpr Field kSession{0, 4}, kCount{4, 4}, kType{8, 1}, kFlags{9, 1}, kLane{10, 1};
constexpr Field kDataFrames{11, 1}, kSeq{12, 4}, kDataBytes{16, 4}, kLength{20, 2},
    kReported{22, 1};
constexpr Field kAck{24, 4}, kSeen{32, 4}, kLimit{36, 4}, kSecondSeen{40, 4}, kSecondLimit{44, 4};
constexpr Field kDdpBusy{28, 1}, kDdpAborted{29, 1}, kSack{64, 8};
constexpr uint64_t kTypeStatus = 1, kTypeRun = 2;

// From the start of a packet's own header.
constexpr size_t kPacketHeaderSize = 8, kVerbsHeaderSize = 40;
constexpr Field kPacketLength{0, 2}, kUlp{2, 1}, kPacketReserved{3, 5};
constexpr Field kOp{8, 1}, kPacketFlags{9, 1}, kGeneration{10, 1}, kSyndrome{11, 1}, kDestQp{12, 4};
constexpr Field kSourceQp{16, 4}, kPsn{20, 4}, kOffset{24, 4}, kTotal{28, 4}, kKey{36, 4};
constexpr Field kAddress{40, 8};
constexpr uint64_t kOpSend = 1, kOpWrite = 2, kOpResponse = 7, kOpAck = 8;

// A packet of direct placement. An RTS has all these, and the others the first five.
constexpr size_t kPlacementSize = 24;
constexpr auto kPlacementFields = std::to_array<Field>({
    {8, 1},   // op
    {9, 1},   // lanes
    {10, 2},  // page_offset
    {12, 4},  // length
    {20, 4},  // the second lane's start
    {kPlacementSize + kOffset.offset, 4},
    {kPlacementSize + kTotal.offset, 4},
    {kPlacementSize + kKey.offset, 4},
    {kPlacementSize + kAddress.offset, 8},
});

// From the start of the XDomain header.
constexpr size_t kHelloSize = 252;
constexpr Field kProtocol{12, 8}, kVersion{60, 2};
constexpr uint64_t kProtocolStart = 0xe04b378a'c4521d6f;
constexpr auto kHelloFields = std::to_array<Field>({
    {62, 1},   // flags
    {63, 1},   // rings
    {64, 8},   // host_id
    {80, 4},   // seq
    {84, 8},   // nonce
    {92, 8},   // echo
    {100, 4},  // ack
    {104, 2},  // hops
    {108, 1},  // ready
    {116, 8},  // peer_nonce
    {124, 8},  // peer_echo
    {132, 4},  // epoch
    {148, 8},  // offer
    {244, 8},  // mac
});

bool is_header(const Frame& frame) {
    return frame.eof == kHeaderTag && frame.bytes.size() >= kHeaderSize;
}

// A run's packets, each with its header and its padding.
std::vector<Bytes> packets_of(const Frame& frame) {
    std::vector<Bytes> packets;
    if (!is_header(frame) || kType.get(frame.bytes) != kTypeRun) {
        return packets;
    }
    for (Bytes rest = frame.bytes.subspan(kHeaderSize); rest.size() >= kPacketHeaderSize;) {
        const size_t span = kPacketHeaderSize + (kPacketLength.get(rest) + 7) / 8 * 8;
        if (span > rest.size()) {
            break;
        }
        packets.push_back(rest.first(span));
        rest = rest.subspan(span);
    }
    return packets;
}

bool is_verbs(Bytes packet) {
    return kUlp.get(packet) == 0 && kPacketLength.get(packet) >= kVerbsHeaderSize;
}

bool is_placement(Bytes packet) {
    return kUlp.get(packet) == 2 && kPacketLength.get(packet) >= kPlacementSize;
}

bool is_clean(Bytes packet) {
    return kPacketReserved.get(packet) == 0 &&
           std::ranges::all_of(packet.subspan(kPacketHeaderSize + kPacketLength.get(packet)),
                               [](std::byte value) { return value == std::byte{}; });
}

// Near misses get further into a parser than noise does.
void falsify(std::span<std::byte> bytes, std::span<const Field> fields, Random& random) {
    const Field field = fields[random.below(fields.size())];
    const uint64_t value = field.get(bytes);
    const uint64_t step = 1 + random.below(4);
    const uint64_t pages = (1 + random.below(64)) << 12;
    const auto choices = std::to_array<uint64_t>({
        value + step,
        value - step,
        field.size > 2 ? value + pages : 0,
        field.size > 2 ? value - pages : 0,
        value ^ (uint64_t{1} << random.below(8 * field.size)),
        0,
        UINT64_MAX,
        random.next(),
    });
    field.set(bytes, choices[random.below(choices.size())]);
}

}  // namespace

Role LaneReader::read(const Frame& frame) {
    if (!is_header(frame)) {
        const bool ends_run = data_left_ == 1;
        data_left_ -= std::min(data_left_, 1U);
        return {.last = ends_run && run_ends_message_};
    }
    const std::vector<Bytes> packets = packets_of(frame);
    Role role{.ack = kType.get(frame.bytes) == kTypeStatus || !packets.empty()};
    data_left_ = kDataFrames.get(frame.bytes);
    run_ends_message_ = false;
    for (const Bytes& packet : packets) {
        const uint64_t op = is_verbs(packet) ? kOp.get(packet) : 0;
        role.ack &= op == kOpAck;
        role.unclean |= !is_clean(packet);
        if (op != kOpSend && op != kOpWrite && op != kOpResponse) {
            continue;
        }
        const bool continues = data_left_ != 0 && &packet == &packets.back();
        const uint64_t end = kOffset.get(packet) + kPacketLength.get(packet) - kVerbsHeaderSize +
                             (continues ? kDataBytes.get(frame.bytes) : 0);
        role.first |= kOffset.get(packet) == 0;
        (continues ? run_ends_message_ : role.last) |= end == kTotal.get(packet);
    }
    return role;
}

bool break_header(StoredFrame& frame, Random& random) {
    if (!is_header(frame.view())) {
        return false;
    }
    const auto changes = std::to_array<std::pair<Field, uint64_t>>({
        {kSession, kSession.get(frame.bytes) - 1},
        {kType, 128 + random.below(128)},
        {kFlags, 128 + random.below(128)},
        {kLane, 4 + random.below(252)},
        {kDataFrames, 128 + random.below(128)},
        {kLength, kLength.get(frame.bytes) + 1 + random.below(60000)},
        {kAck, kAck.get(frame.bytes) + 1000 + random.below(1 << 30)},
    });
    if (const size_t which = random.below(changes.size() + 1); which < changes.size()) {
        changes[which].first.set(frame.bytes, changes[which].second);
    } else {
        frame.bytes.resize(1 + random.below(frame.bytes.size() - 1));
    }
    return true;
}

bool falsify_header(StoredFrame& frame, Random& random) {
    if (!is_header(frame.view())) {
        return false;
    }
    const Field sack{kSack.offset + kSack.size * random.below(4), kSack.size};
    falsify(frame.bytes,
            std::array{kCount, kType, kFlags, kLane, kDataFrames, kSeq, kDataBytes, kReported, kAck,
                       kSeen, kLimit, kSecondSeen, kSecondLimit, kDdpBusy, kDdpAborted, sack},
            random);
    return true;
}

bool falsify_packet(StoredFrame& frame, Random& random) {
    std::vector<Bytes> packets = packets_of(frame.view());
    std::erase_if(packets, [](Bytes packet) { return !is_verbs(packet) && !is_placement(packet); });
    if (packets.empty()) {
        return false;
    }
    const Bytes packet = packets[random.below(packets.size())];
    const auto bytes = std::span(frame.bytes).subspan(packet.data() - frame.bytes.data());
    if (is_placement(packet)) {
        const bool is_rts = kPacketLength.get(packet) >= kPlacementSize + kVerbsHeaderSize;
        falsify(bytes, std::span(kPlacementFields).first(is_rts ? kPlacementFields.size() : 5),
                random);
        return true;
    }
    // The address and the key stand between a peer and memory, so they get more turns.
    falsify(bytes,
            std::array{kPacketLength, kUlp, kOp, kPacketFlags, kGeneration, kSyndrome, kDestQp,
                       kSourceQp, kPsn, kOffset, kTotal, kKey, kKey, kAddress, kAddress, kAddress},
            random);
    return true;
}

bool misdirect_responses(StoredFrame& frame) {
    constexpr uint64_t kNoQp = 0xfffffe;
    bool changed = false;
    for (const Bytes& packet : packets_of(frame.view())) {
        if (is_verbs(packet) && kOp.get(packet) == kOpResponse) {
            kDestQp.set(std::span(frame.bytes).subspan(packet.data() - frame.bytes.data()), kNoQp);
            changed = true;
        }
    }
    return changed;
}

StoredFrame stray_frame(Random& random) {
    StoredFrame frame({.bytes = {}, .sof = kStartTag, .eof = kHeaderTag});
    frame.bytes.resize(1 + random.below(random.chance(0.5) ? kHeaderSize : kMaxFrameSize));
    std::ranges::generate(frame.bytes, [&] { return static_cast<std::byte>(random.next()); });
    return frame;
}

bool is_hello(std::span<const std::byte> message) {
    return message.size() >= kHelloSize && kProtocol.get(message) == kProtocolStart;
}

void falsify_hello(std::span<std::byte> message, Random& random) {
    falsify(message, kHelloFields, random);
}

void raise_version(std::span<std::byte> message) {
    kVersion.set(message, kVersion.get(message) + 1);
}

}  // namespace lab::emulator
