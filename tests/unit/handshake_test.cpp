// SPDX-License-Identifier: GPL-2.0
// Two handshakes and their epochs, over a control channel that drops, repeats and reorders.
#include <gtest/gtest.h>

#include <map>
#include <random>
#include <set>

#include "protocol.h"

namespace unit {
namespace {

constexpr u64 kStep = 10'000'000;
constexpr u64 kSecond = 100 * kStep;

// Acts on hellos as a link and its peer do.
struct Host {
    void load(u8 id, u64 nonce) {
        const u8 host_id[STRIX_HOST_ID_SIZE] = {id};
        strix_handshake_init(&handshake, host_id, nonce);
        handshake.self.rings = STRIX_LINK_LANES;
        epoch = {.nonce = nonce * 0x9e3779b97f4a7c15, .peer_nonce = 0, .number = 0};
        running = false;
    }
    void end_session() {
        epoch.number += running ? 1 : 0;
        running = false;
    }
    void receive(const strix_hello& hello, u64 now) {
        const strix_hello_event event = strix_handshake_receive(&handshake, &hello, sizeof(hello),
                                                                paired && hello.echo != 0, now);
        if (event == STRIX_HELLO_RESTARTED) {
            end_session();
        }
        if (event != STRIX_HELLO_IGNORED &&
            strix_epoch_observe(&epoch, peer_data(handshake.peer))) {
            running = false;
        }
    }
    void act(u64 now) {
        handshake.self.ready = handshake.heard ? STRIX_LINK_LANES : 0;
        if (strix_handshake_lanes(&handshake, now) == 0 ||
            !strix_epoch_agreed(&epoch, peer_data(handshake.peer))) {
            end_session();
        } else if (!running) {
            running = true;
            reused_a_tag |= !tags.insert(strix_epoch_tag(&epoch)).second;
        }
        strix_epoch_state(&epoch, peer_data(handshake.self));
    }

    strix_handshake handshake{};
    strix_epoch epoch{};
    bool paired = true;  // so that the peer's hellos are authentic, once it knows whom to sign for
    bool running = false;
    std::set<u32> tags;
    bool reused_a_tag = false;
};

struct Control {
    explicit Control(u32 seed) : random(seed) {
        hosts[0].load(1, random());
        hosts[1].load(2, random());
    }
    void run(u64 time) {
        for (const u64 end = now + time; now < end; now += kStep) {
            for (; !received.empty() && received.begin()->first <= now;
                 received.erase(received.begin())) {
                hosts[received.begin()->second.first].receive(received.begin()->second.second, now);
            }
            send(0);
            send(1);
        }
    }
    void send(int side) {
        strix_hello hello;
        hosts[side].act(now);
        if (!strix_handshake_compose(&hosts[side].handshake, now, &hello)) {
            return;
        }
        ++hellos;
        for (u64 copies = 1 + random() % max_copies; copies > 0; --copies) {
            if (!std::bernoulli_distribution(loss)(random)) {
                received.emplace(now + random() % max_delay, std::pair{1 - side, hello});
            }
        }
    }
    bool in_session() const {
        return hosts[0].running && hosts[1].running &&
               strix_epoch_tag(&hosts[0].epoch) == strix_epoch_tag(&hosts[1].epoch);
    }

    std::mt19937_64 random;
    Host hosts[2];
    std::multimap<u64, std::pair<int, strix_hello>> received;
    u64 now = kSecond;
    double loss = 0;
    u64 max_delay = 1;
    u64 max_copies = 1;
    int hellos = 0;
};

TEST(Handshake, AlwaysConvergesAndNeverRestartsInAnOldEpoch) {
    for (u32 seed = 1; seed <= 200; ++seed) {
        Control control(seed);
        control.loss = 0.3;
        control.max_delay = 30 * kStep;
        control.max_copies = 3;
        for (int upset = 0; upset < 12; ++upset) {
            const int side = static_cast<int>(control.random() % 2);
            if (control.random() % 2 == 0) {
                control.hosts[side].load(1 + side, control.random());
            } else {
                control.hosts[side].end_session();
            }
            control.run(control.random() % kSecond);
        }
        control.run(20 * kSecond);
        ASSERT_TRUE(control.in_session()) << seed;
        ASSERT_FALSE(control.hosts[0].reused_a_tag || control.hosts[1].reused_a_tag) << seed;
    }
}

TEST(Handshake, IsQuietWhileNothingChangesAndDeliversAChangeAtOnce) {
    Control control(1);
    control.run(kSecond);
    ASSERT_TRUE(control.in_session());
    control.hellos = 0;
    control.run(20 * kSecond);
    EXPECT_LE(control.hellos, 22);
    EXPECT_EQ(control.hosts[0].tags.size(), 1U);
    control.hosts[0].handshake.self.private_data[STRIX_PRIVATE_SIZE - 1] = 'x';
    control.run(3 * kStep);
    EXPECT_EQ(control.hosts[1].handshake.peer.private_data[STRIX_PRIVATE_SIZE - 1], 'x');
}

// Host 0 states a new credit in the last byte of its data.
struct StreamHandshake : testing::Test, Control {
    StreamHandshake() : Control(1) {
        for (Host& host : hosts) {
            host.handshake.self.named = 1;
        }
        run(kSecond);
        hellos = 0;
    }
    static u8& credit(strix_hello& hello) { return hello.private_data[STRIX_PRIVATE_SIZE - 1]; }
    void state_credit() {
        ++credit(hosts[0].handshake.self);
        run(2 * kStep);
    }
    bool delivered() { return credit(hosts[1].handshake.peer) == credit(hosts[0].handshake.self); }
};

TEST_F(StreamHandshake, ACreditCostsOneHelloAndOnlyTheLastIsAnswered) {
    for (int i = 0; i < 500; ++i) {
        state_credit();
        ASSERT_TRUE(delivered());
        ASSERT_TRUE(in_session());
    }
    // The other host sends one every two seconds anyway.
    EXPECT_LE(hellos, 500 + 5);
    run(STRIX_HELLO_RETRY_NS + kStep);
    EXPECT_TRUE(strix_handshake_answered(&hosts[0].handshake));
}

TEST_F(StreamHandshake, ALostCreditIsRepeated) {
    loss = 1;
    state_credit();
    ASSERT_FALSE(delivered());
    loss = 0;
    run(STRIX_HELLO_RETRY_NS);
    EXPECT_TRUE(delivered());
}

TEST_F(StreamHandshake, ACreditDoesNotDelayAnAnswerThatIsNeeded) {
    strix_handshake& own = hosts[0].handshake;
    strix_handshake_ping(&own);
    state_credit();
    run(kStep);
    EXPECT_TRUE(strix_handshake_answered(&own));

    own.self.flags |= STRIX_HELLO_BYE;
    state_credit();
    run(kStep);
    EXPECT_TRUE(strix_handshake_answered(&own));
}

TEST_F(StreamHandshake, CreditsDoNotKeepASilentPeerFromBeingAsked) {
    strix_handshake& own = hosts[0].handshake;
    strix_hello hello;
    ++credit(own.self);
    ASSERT_TRUE(strix_handshake_compose(&own, own.heard_at + STRIX_HELLO_OVERDUE_NS, &hello));
    EXPECT_TRUE(hello.flags & STRIX_HELLO_ASK);
}

TEST(Handshake, GivesUpOnASilentPeerAndOnOneThatSaysBye) {
    Control control(1);
    control.run(kSecond);
    control.loss = 1;
    control.run(STRIX_HELLO_SILENT_NS);
    EXPECT_FALSE(control.hosts[0].running);
    control.loss = 0;
    control.run(2 * kSecond);
    ASSERT_TRUE(control.in_session());

    control.hosts[0].handshake.self.flags = STRIX_HELLO_BYE;
    control.run(4 * kStep);
    EXPECT_TRUE(strix_handshake_answered(&control.hosts[0].handshake));
    EXPECT_EQ(strix_handshake_lanes(&control.hosts[1].handshake, control.now), 0U);
}

TEST(Handshake, RefusesACloneAndAnotherVersion) {
    Control clones(1);
    clones.hosts[1].load(1, 99);
    clones.run(kSecond);
    EXPECT_TRUE(strix_handshake_is_clone(&clones.hosts[0].handshake));
    EXPECT_TRUE(clones.hosts[0].tags.empty());

    Control versions(1);
    versions.hosts[1].handshake.self.version = STRIX_WIRE_VERSION + 1;
    versions.run(kSecond);
    EXPECT_EQ(versions.hosts[0].handshake.peer_version, STRIX_WIRE_VERSION + 1);
    EXPECT_TRUE(versions.hosts[0].tags.empty() && versions.hosts[1].tags.empty());
}

TEST(Handshake, ShowsAnUnpairedPeerOnlyItsPublicKey) {
    Control control(1);
    const strix_handshake& stranger = control.hosts[1].handshake;
    strix_handshake& own = control.hosts[0].handshake;
    control.hosts[0].paired = false;
    own.public_key[0] = 7;
    own.self.private_data[STRIX_PRIVATE_SIZE - 1] = 'x';
    control.run(kSecond);
    EXPECT_TRUE(strix_handshake_refused(&own));
    EXPECT_EQ(stranger.peer_public_key[0], 7);
    EXPECT_EQ(stranger.peer.private_data[STRIX_PRIVATE_SIZE - 1], 0);
    EXPECT_TRUE(control.hosts[0].tags.empty() && control.hosts[1].tags.empty());

    control.hellos = 0;
    control.run(20 * kSecond);
    EXPECT_LE(control.hellos, 22);
    control.hosts[0].paired = true;
    strix_handshake_ping(&own);
    control.run(kSecond);
    EXPECT_TRUE(control.in_session());
}

TEST(Handshake, IgnoresShortAndImpossibleHellos) {
    Control control(1);
    strix_hello hello;
    ASSERT_TRUE(strix_handshake_compose(&control.hosts[1].handshake, 0, &hello));
    strix_handshake* own = &control.hosts[0].handshake;
    for (size_t length = 0; length < sizeof(hello); ++length) {
        const auto* raw = reinterpret_cast<const u8*>(&hello);
        const std::vector<u8> bytes(raw, raw + length);
        EXPECT_EQ(strix_handshake_receive(own, bytes.data(), length, true, 0), STRIX_HELLO_IGNORED);
    }
    hello.ready = STRIX_LINK_LANES + 1;
    EXPECT_EQ(strix_handshake_receive(own, &hello, sizeof(hello), true, 0), STRIX_HELLO_IGNORED);
    EXPECT_FALSE(own->heard);
}

}  // namespace
}  // namespace unit
