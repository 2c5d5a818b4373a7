// SPDX-License-Identifier: GPL-2.0
#include <random>

#include "addressing/agreement.h"
#include "addressing/peer_store.h"
#include "fake_host.h"

namespace strixadm {
namespace {

UpRequest with_address(const std::string& address) {
    UpRequest request;
    request.address = address;
    return request;
}

class Addressing : public testing::Test {
  public:
    void bring_up(const std::string& on_a = "auto", const std::string& on_b = "auto") const {
        a.up(with_address(on_a));
        b.up(with_address(on_b));
        converge(a, b);
    }

    void expect_ready() const {
        EXPECT_EQ(a.blocker().cause, "");
        EXPECT_EQ(b.blocker().cause, "");
        EXPECT_TRUE(are_neighbours(cidr(a.addresses()), cidr(b.addresses())));
    }

    void expect_clash(const std::string& words) const {
        for (const FakeHost* host : {&a, &b}) {
            EXPECT_EQ(host->blocker().code, Exit::configuration);
            EXPECT_TRUE(contains(host->blocker().cause, words));
        }
    }

    FakeHost a{low_id};
    FakeHost b{high_id};
};

// Hosts of different releases must derive the same subnets.
TEST(Candidates, AreFixedByTheFormat) {
    EXPECT_EQ(candidate(low_id, high_id, 0).text(), "10.134.19.1/30");
    EXPECT_EQ(candidate(high_id, low_id, 0).text(), "10.134.19.2/30");
    EXPECT_EQ(candidate(low_id, high_id, 31).text(), "198.18.255.1/30");
}

TEST_F(Addressing, OrderDoesNotMatter) {
    bring_up();
    expect_ready();
    const FakeHost c(low_id);
    const FakeHost d(high_id);
    d.up();
    c.up();
    converge(d, c);
    EXPECT_EQ(c.addresses(), a.addresses());
    EXPECT_EQ(d.addresses(), b.addresses());
}

TEST_F(Addressing, IsNotReadyUntilThePeerHasItsAddress) {
    a.up();
    b.up();
    deliver(a, b);
    b.apply();
    deliver(b, a);
    a.apply();
    EXPECT_NE(a.addresses(), "");
    EXPECT_EQ(b.addresses(), "");
    EXPECT_EQ(a.blocker().id, "no_peer_address");
}

TEST_F(Addressing, AvoidsWhatEitherHostUses) {
    a.add_lan("10.1.2.3/8");
    b.network.routes.push_back({cidr("172.16.0.0/12"), "vpn"});
    b.network.routes.push_back({cidr("128.0.0.0/1"), "vpn"});
    bring_up();
    expect_ready();
    EXPECT_TRUE(a.addresses().starts_with("192.168.")) << a.addresses();
}

TEST_F(Addressing, SurvivesReloadAfterTheReasonForTheChoiceHasGone) {
    b.network.routes.push_back({cidr("10.0.0.0/8"), "vpn"});
    bring_up();
    const std::string before = a.addresses();
    b.network.routes.clear();
    for (const FakeHost* host : {&a, &b}) {
        host->down();
        host->up();
    }
    converge(b, a);
    expect_ready();
    EXPECT_EQ(a.addresses(), before);
}

TEST_F(Addressing, StaysWhileThePeerRestarts) {
    bring_up("auto", "192.168.77.1/24");
    b.down();
    b.up();
    deliver(b, a);
    a.apply();
    EXPECT_EQ(a.addresses(), "192.168.77.2/24");
}

TEST_F(Addressing, YieldsToANetworkButNotToAWideRoute) {
    bring_up();
    const std::string before = a.addresses();
    b.network.routes.push_back({cidr("10.0.0.0/8"), "vpn"});
    converge(a, b);
    EXPECT_EQ(a.addresses(), before);
    b.network.routes.push_back({{cidr(before).address, 24}, "eth0"});
    converge(a, b);
    expect_ready();
    EXPECT_NE(a.addresses(), before);
}

TEST_F(Addressing, AnotherPeerGetsAnotherSubnetAndTheFirstKeepsItsOwn) {
    bring_up();
    const std::string with_b = a.addresses();
    const FakeHost c(third_id);
    c.up();
    converge(c, a);
    EXPECT_TRUE(are_neighbours(cidr(a.addresses()), cidr(c.addresses())));
    EXPECT_FALSE(cidr(a.addresses()).overlaps(cidr(with_b)));
    converge(a, b);
    EXPECT_EQ(a.addresses(), with_b);
}

TEST_F(Addressing, SkipsASubnetThatIsKeptForAnAbsentPeer) {
    PeerStore(a.host.paths).remember(third_id, candidate(low_id, high_id, 0));
    bring_up();
    EXPECT_EQ(a.addresses(), candidate(low_id, high_id, 1).text());
}

TEST_F(Addressing, FollowsAChosenAddressAndReturnsToAutomatic) {
    for (const auto& [chosen, follows] : {std::pair{"10.77.0.2/30", "10.77.0.1/30"},
                                          {"192.168.9.254/24", "192.168.9.253/24"},
                                          {"10.77.0.0/31", "10.77.0.1/31"}}) {
        bring_up(chosen);
        expect_ready();
        EXPECT_EQ(a.addresses(), chosen);
        EXPECT_EQ(b.addresses(), follows);
    }
    bring_up();
    EXPECT_EQ(a.addresses(), candidate(low_id, high_id, 0).text());
}

TEST_F(Addressing, HonoursAChoiceOnBothHosts) {
    bring_up("192.0.2.10/24", "192.0.2.99/24");
    expect_ready();
    EXPECT_EQ(b.addresses(), "192.0.2.99/24");
}

TEST_F(Addressing, BothHostsReportClashes) {
    bring_up("10.77.0.1/30", "10.77.0.1/30");
    expect_clash("both hosts were given the address 10.77.0.1/30");
    bring_up("10.77.0.1/30", "10.78.0.2/30");
    expect_clash("another subnet");
    bring_up("192.0.2.1/24");
    expect_clash("only private addresses");
    b.add_lan("10.9.9.9/8");
    bring_up("10.0.0.2/30");
    expect_clash("in use on");
    EXPECT_EQ(b.addresses(), "");
}

TEST_F(Addressing, ReportsThatNoSubnetIsFree) {
    for (const char* range : {"10.0.0.0/8", "172.0.0.0/8", "192.0.0.0/8", "198.0.0.0/8"}) {
        a.network.routes.push_back({cidr(range), ""});
    }
    bring_up();
    expect_clash("every automatic subnet");
}

TEST_F(Addressing, LeavesTheUsersOwnAddressAlone) {
    a.up(with_address("10.77.0.1/30"));
    a.host.network->add_address(FakeHost::netdev, cidr("10.5.5.5/24"));
    a.up(with_address("10.78.0.1/30"));
    EXPECT_EQ(a.addresses(), "10.5.5.5/24 10.78.0.1/30");
}

TEST(Agreement, ConvergesFromAnyHistoryInAnyOrder) {
    std::mt19937 random(testing::UnitTest::GetInstance()->random_seed());
    for (int round = 0; round < 100; ++round) {
        std::array<AddressInputs, 2> sides;
        sides[0].host_id = sides[1].peer_host_id = low_id;
        sides[1].host_id = sides[0].peer_host_id = high_id;
        for (AddressInputs& side : sides) {
            side.remembered = candidate(side.host_id, side.peer_host_id, random() % 4);
            side.used.push_back({candidate(low_id, high_id, random() % 4), "eth0"});
        }
        std::array<Decision, 2> decisions;
        for (size_t step = 0; step < 12; ++step) {
            const size_t who = step < 8 ? random() % 2 : step % 2;
            decisions.at(who) = decide(sides.at(who));
            if (decisions.at(who).address) {
                sides.at(who).remembered = decisions.at(who).address;
            }
            if (step >= 8 || random() % 2 == 0) {
                sides.at(1 - who).peer_offer = decisions.at(who).offer;
            }
        }
        const Cidr low = decisions[0].address.value_or(Cidr{});
        ASSERT_TRUE(are_neighbours(low, decisions[1].address.value_or(Cidr{})));
        ASSERT_FALSE(low.overlaps(sides[0].used[0].subnet) ||
                     low.overlaps(sides[1].used[0].subnet));
    }
}

TEST(OfferText, TheLongestFitsTheModuleAndSurvives) {
    const Cidr wide = cidr("192.168.200.200/31");
    const Offer offer{offer_recipient(low_id), ~0U, 31, wide, wide, Clash::different_subnets};
    EXPECT_LE(format_offer(offer).size(), 96U);
    EXPECT_TRUE(parse_offer(format_offer(offer), low_id) == offer);
}

TEST(OfferText, RejectsNonsenseAndToleratesAdditions) {
    for (const char* text :
         {"", "v2 to=89abcdef", "v1 free=1", "v1 to=00000000", "v1 to=89abcdef keep=32",
          "v1 to=89abcdef keep=-1", "v1 to=89abcdef free=100000000", "v1 to=89abcdef pin=0.0.0.1/0",
          "v1 to=89abcdef pin=127.0.0.2/8", "v1 to=89abcdef has=10.0.0.1"}) {
        EXPECT_FALSE(parse_offer(text, low_id)) << text;
    }
    EXPECT_TRUE(parse_offer("v1 to=89abcdef free=3 mtu=9000 no=later word", low_id));
}

TEST(Peers, OnlyTheLatestAreRemembered) {
    const FakeHost host;
    for (size_t peer = 0; peer <= PeerStore::capacity; ++peer) {
        PeerStore(host.host.paths).remember(std::to_string(peer), cidr("10.0.0.1/30"));
    }
    EXPECT_FALSE(PeerStore(host.host.paths).address_for("0"));
    EXPECT_TRUE(PeerStore(host.host.paths).address_for("1"));
}

}  // namespace
}  // namespace strixadm
