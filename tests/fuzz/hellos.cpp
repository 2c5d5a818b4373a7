// SPDX-License-Identifier: GPL-2.0
// A handshake hears a peer's hellos as the input has altered or replayed them, and then the truth.
// A hello is authentic if the peer has sent just those bytes.
#include <algorithm>
#include <cstring>

#include "fuzz.h"

namespace fuzz {
namespace {

constexpr u64 kStep = 400'000'000;

struct Host {
    explicit Host(u8 id) : epoch{.nonce = u64{id} << 40, .peer_nonce = 0, .number = 0} {
        const u8 host_id[STRIX_HOST_ID_SIZE] = {id};
        strix_handshake_init(&handshake, host_id, id);
        handshake.self.rings = handshake.self.ready = STRIX_LINK_LANES;
    }
    std::vector<u8> speak(u64 now) {
        strix_hello hello;
        strix_epoch_state(&epoch, peer_data(handshake.self));
        if (!strix_handshake_compose(&handshake, now, &hello)) {
            return {};
        }
        return {reinterpret_cast<const u8*>(&hello), reinterpret_cast<const u8*>(&hello + 1)};
    }
    void hear(const std::vector<u8>& bytes, bool authentic, u64 now) {
        const strix_handshake before = handshake;
        const strix_hello_event event =
            strix_handshake_receive(&handshake, bytes.data(), bytes.size(), authentic, now);
        if (event != STRIX_HELLO_IGNORED) {
            strix_epoch_observe(&epoch, peer_data(handshake.peer));
        }
        if (event == STRIX_HELLO_RESTARTED) {
            sent_at_restart = handshake.seq;
        }
        require(authentic || !handshake.proven ||
                    (before.proven &&
                     std::memcmp(&before.peer, &handshake.peer, sizeof(strix_hello)) == 0),
                "nothing but an authentic hello proves a peer, or speaks for a proven one");
        require(before.proven || !handshake.proven || handshake.peer.ack > sent_at_restart,
                "a proof is fresh");
        require(handshake.proven || (strix_handshake_lanes(&handshake, now) == 0 &&
                                     (!handshake.heard || peer_data(handshake.peer)->nonce == 0)),
                "an unproven peer gets no lane, and has no say in the epoch");
        require(!handshake.heard || (handshake.peer.rings <= STRIX_LINK_LANES &&
                                     handshake.peer.ready <= handshake.peer.rings),
                "the peer has no more lanes than a link can");
    }
    bool is_connected(u64 now) const {
        return strix_handshake_lanes(&handshake, now) == STRIX_LINK_LANES &&
               strix_epoch_agreed(&epoch, peer_data(handshake.peer));
    }

    strix_handshake handshake{};
    strix_epoch epoch;
    u32 sent_at_restart = 0;
};

std::vector<u8> altered(FuzzedDataProvider& input, std::vector<u8> bytes) {
    for (int count = input.ConsumeIntegralInRange(0, 3); count > 0 && !bytes.empty(); --count) {
        bytes[input.ConsumeIntegralInRange<size_t>(0, bytes.size() - 1)] ^=
            input.ConsumeIntegral<u8>();
    }
    const size_t length = near(input, bytes.size()) % 256;
    bytes.resize(length);
    // A buffer of just that size, so that reading past it is seen.
    return {bytes.begin(), bytes.end()};
}

}  // namespace
}  // namespace fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    FuzzedDataProvider input(data, size);
    fuzz::Host own(1);
    fuzz::Host peer(2);
    u64 now = 1;
    std::vector<std::vector<u8>> sent;
    for (; input.remaining_bytes() > 0; now += fuzz::kStep) {
        sent.push_back(peer.speak(now));
        const size_t age =
            input.ConsumeBool() ? input.ConsumeIntegralInRange<size_t>(0, sent.size() - 1) : 0;
        const std::vector<u8> hello = fuzz::altered(input, sent[sent.size() - 1 - age]);
        own.hear(hello, std::ranges::find(sent, hello) != sent.end(), now);
        peer.hear(own.speak(now), true, now);
    }
    for (const u64 end = now + 3 * STRIX_HELLO_SILENT_NS; now < end; now += fuzz::kStep) {
        own.hear(peer.speak(now), true, now);
        peer.hear(own.speak(now), true, now);
    }
    fuzz::require(own.is_connected(now) && peer.is_connected(now) &&
                      strix_epoch_tag(&own.epoch) == strix_epoch_tag(&peer.epoch),
                  "the hosts agree once the lies end");
    return 0;
}
