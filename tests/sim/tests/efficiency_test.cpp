// SPDX-License-Identifier: GPL-2.0
// What is sent, copied or kept waiting when a receiver is busy or a user has many QPs, and in each
// zero-copy mode.
#include <algorithm>

#include "kernel/net.h"
#include "shim/thunderbolt.h"
#include "tests/fixture.h"

namespace sim {
namespace {

constexpr size_t kKiB = 1024;
constexpr size_t kMiB = 1024 * kKiB;

struct Srq : Immovable {
    explicit Srq(const Process& process) {
        ibv_srq_init_attr init{nullptr, {8, 1, 0}};
        srq = ibv_create_srq(process.pd, &init);
    }
    ~Srq() { ibv_destroy_srq(srq); }

    ibv_srq* srq;
};

// The parameters say whether it is in loopback, and whether the receives are an SRQ's.
struct BusyReceiver : testing::TestWithParam<std::tuple<bool, bool>>, Hosts {
    BusyReceiver() : Hosts({}, std::get<0>(GetParam())) {}

    // `wait` runs before each receive is posted. Returns the payload that was sent in all.
    uint64_t send_all(uint8_t rnr_timer, uint64_t count, size_t size,
                      const std::function<void(uint64_t)>& wait) const {
        const Srq shared(b);
        const Buffer source(a, count * size);
        const Buffer target(b, size);
        const Endpoint from(a, {.cap = {128, 1, 1, 1, 0}});
        const Endpoint to(
            b, {.srq = std::get<1>(GetParam()) ? shared.srq : nullptr, .min_rnr_timer = rnr_timer});
        from.qp.connect(to.qp);
        to.qp.connect(from.qp);
        for (uint64_t id = 0; id < count; ++id) {
            fill_pattern(source.bytes.subspan(id * size, size), id);
            from.qp.post({IBV_WR_SEND, {source.sge(id * size, size)}, id});
        }
        for (uint64_t id = 0; id < count; ++id) {
            wait(id);
            to.qp.receive({target.sge()});
            EXPECT_EQ(to.receives.next().status, IBV_WC_SUCCESS);
            EXPECT_TRUE(has_pattern(target.bytes, id));
        }
        for (uint64_t id = 0; id < count; ++id) {
            const ibv_wc wc = from.sends.next();
            EXPECT_EQ(wc.status, IBV_WC_SUCCESS);
            EXPECT_EQ(wc.wr_id, id);
        }
        return read_counter(a.host, "rdma_tx_bytes") + read_counter(a.host, "loopback_bytes");
    }
};

INSTANTIATE_TEST_SUITE_P(, BusyReceiver, testing::Combine(testing::Bool(), testing::Bool()),
                         [](const auto& info) {
                             return std::string(std::get<0>(info.param) ? "Loopback" : "Cable") +
                                    (std::get<1>(info.param) ? "WithSrq" : "");
                         });

TEST_P(BusyReceiver, GetsLargeMessagesOnceHoweverLongTheyWait) {
    const auto wait = [](uint64_t id) { sleep_for(id == 0 ? kSecond : 0); };
    EXPECT_EQ(send_all(1, 4, 256 * kKiB, wait), kMiB);
    EXPECT_LT(read_counter(b.host, "rnr_sent"), 10U);
    EXPECT_LT(world.counts(0).bytes + world.counts(1).bytes, 1'100'000U);
}

TEST_P(BusyReceiver, ThatKeepsFallingBehindWastesLittle) {
    constexpr size_t kTotal = 2 * kMiB;
    constexpr size_t kSize = 16 * kKiB;
    EXPECT_LE(send_all(1, kTotal / kSize, kSize, [](uint64_t) { sleep_for(3 * kMilli); }),
              kTotal + kTotal / 50 + 64 * kKiB);
}

// A sender that waited for its timer would need 655 ms for each message.
TEST_P(BusyReceiver, EndsTheWaitByPostingAReceive) {
    constexpr uint64_t kCount = 16;
    const Nanos start = now();
    send_all(0, kCount, 100, [&](uint64_t id) {
        EXPECT_TRUE(wait_until([&] { return read_counter(b.host, "rnr_sent") > id; }, kSecond));
    });
    EXPECT_LT(now() - start, kCount * 600 * kMilli);
}

struct EmptySrq : RouteTest {};

INSTANTIATE_TEST_SUITE_P(, EmptySrq, testing::Bool(), RouteTest::name);

TEST_P(EmptySrq, GivesNoReceiveToSendersThatDiedWhileWaiting) {
    const Srq shared(b);
    const Buffer source(a, kMiB);
    const Buffer target(b, kMiB);
    std::deque<Endpoint> receivers;
    std::deque<Endpoint> senders;
    for (int i = 0; i < 4; ++i) {
        const Qp& to = receivers.emplace_back(b, QpOptions{.srq = shared.srq}).qp;
        const Qp& from = senders.emplace_back(a, QpOptions{}).qp;
        from.connect(to);
        to.connect(from);
        const uint64_t refusals = read_counter(a.host, "rnr_received");
        from.post({IBV_WR_SEND, {source.sge()}});
        ASSERT_TRUE(
            wait_until([&] { return read_counter(a.host, "rnr_received") > refusals; }, kSecond));
    }
    while (senders.size() > 1) {
        senders.pop_front();
    }
    receivers.back().qp.receive({target.sge()});
    EXPECT_EQ(senders.back().sends.next().status, IBV_WC_SUCCESS);
    EXPECT_EQ(receivers.back().receives.next().status, IBV_WC_SUCCESS);
}

// The parameter says whether the busy user's QPs are in loopback.
struct BusyUser : testing::TestWithParam<bool>, Hosts {};

INSTANTIATE_TEST_SUITE_P(, BusyUser, testing::Bool(), RouteTest::name);

TEST_P(BusyUser, KeepsAnotherWaitingForOneTurnAndNotOneForEachQp) {
    constexpr size_t kQps = 500;
    constexpr size_t kProbe = 128 * kKiB;
    const Process busy(a.host, 2001);
    const Process busy_peer(GetParam() ? a.host : b.host, 2001);
    const Buffer source(busy, 8 * kMiB);
    const Buffer sink(busy_peer, 8 * kMiB);
    const Connection probe(a, b);
    const Buffer near(a, kProbe);
    const Buffer far(b, kProbe);
    std::deque<Connection> connections;
    while (connections.size() < kQps) {
        connections.emplace_back(busy, busy_peer, QpOptions{.cap = {4, 1, 1, 1, 0}});
    }
    // In loopback, a post to an idle device copies its own message. So one CPU is set to that
    // first.
    const auto post = [&](const Connection& connection) {
        connection.from.qp.post(Request(IBV_WR_RDMA_WRITE, {source.sge()}).at(sink));
    };
    const Thread first(a.host, [&] { post(connections[0]); }, 0);
    Thread(
        a.host,
        [&] {
            sleep_for(200 * kMicro);
            std::for_each(connections.begin() + 1, connections.end(), post);
        },
        1)
        .join();

    const char* counter = GetParam() ? "loopback_bytes" : "rdma_tx_bytes";
    std::vector<uint64_t> moved(20);
    for (uint64_t& bytes : moved) {
        const uint64_t before = read_counter(a.host, counter);
        probe.from.qp.post(Request(IBV_WR_RDMA_WRITE, {near.sge()}).at(far));
        EXPECT_EQ(probe.from.sends.next().status, IBV_WC_SUCCESS);
        bytes = read_counter(a.host, counter) - before;
    }
    std::ranges::sort(moved);
    const uint64_t median = moved[moved.size() / 2];
    EXPECT_GT(median, GetParam() ? 0 : kProbe) << "the busy QPs were no longer at work";
    EXPECT_LT(median, kQps * 32 * kKiB) << "the probe waited for each of them";
}

struct EveryMode : testing::TestWithParam<const char*>, Hosts {
    EveryMode() : Hosts({.cables = 1, .zero_copy = GetParam()}) {}
};

INSTANTIATE_TEST_SUITE_P(, EveryMode, testing::Values("off", "send", "direct"),
                         [](const auto& info) { return std::string(info.param); });

TEST_P(EveryMode, AReceiverThatStopsHoldsUpOnlyItsOwnQps) {
    constexpr size_t kSize = 192 * kKiB;
    const Connection stopped(a, b);
    const Buffer source(a, kSize);
    const Buffer target(b, kSize);
    const Packet packet(1000, 7);
    fill_pattern(source.bytes, 1);
    stopped.from.qp.post({IBV_WR_SEND, {source.sge()}});
    for (size_t second = 1; second <= 5; ++second) {
        Thread(a.host, [&] { send_packet(a.host, packet); }).join();
        EXPECT_TRUE(carries(a, b));
        EXPECT_TRUE(carries(b, a));
        EXPECT_FALSE(stopped.from.sends.wait(kSecond));
        EXPECT_EQ(received_packets(b.host).size(), second);
    }
    EXPECT_GT(read_counter(b.host, "rnr_sent"), 0U);
    stopped.to.qp.receive({target.sge()});
    EXPECT_EQ(stopped.from.sends.next().status, IBV_WC_SUCCESS);
    EXPECT_TRUE(has_pattern(target.bytes, 1));
}

TEST(Copying, IsAllThatHappensWithZeroCopyOff) {
    const Hosts hosts({.zero_copy = "off"});
    EXPECT_TRUE(carries(hosts.a, hosts.b, kMiB));
    EXPECT_EQ(read_counter(hosts.a.host, "zero_copy_bytes"), 0U);
    EXPECT_EQ(read_counter(hosts.a.host, "copied_bytes"), kMiB);
}

// Moves an aligned MiB from a to b, and returns how much of it b did not copy.
uint64_t placed_of_a_mib(const Hosts& hosts, ibv_wr_opcode opcode, int target_access) {
    const Connection connection(hosts.a, hosts.b);
    const Buffer source(hosts.a, kMiB);
    const Buffer target(hosts.b, kMiB, target_access);
    const bool reads = opcode == IBV_WR_RDMA_READ;
    const Endpoint& requester = reads ? connection.to : connection.from;
    const uint64_t before = read_counter(hosts.b.host, "placed_bytes");
    fill_pattern(source.bytes, 1);
    connection.to.qp.receive({target.sge()});
    requester.qp.post(
        Request(opcode, {(reads ? target : source).sge()}).at(reads ? source : target));
    EXPECT_EQ(requester.sends.next().status, IBV_WC_SUCCESS);
    EXPECT_TRUE(has_pattern(target.bytes, 1));
    return read_counter(hosts.b.host, "placed_bytes") - before;
}

TEST(Copying, IsLeftForOnlyTheLastPageByDirectPlacement) {
    const Hosts hosts({.cables = 1, .zero_copy = "direct"});
    for (const ibv_wr_opcode opcode :
         {IBV_WR_SEND, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_WRITE_WITH_IMM, IBV_WR_RDMA_READ}) {
        EXPECT_EQ(placed_of_a_mib(hosts, opcode, kAllAccess), kMiB - 4096) << opcode;
    }
}

TEST(Copying, IsHowARegionWithoutRelaxedOrderingIsFilled) {
    const Hosts hosts({.zero_copy = "direct"});
    EXPECT_EQ(placed_of_a_mib(hosts, IBV_WR_RDMA_WRITE, kAllAccess & ~IBV_ACCESS_RELAXED_ORDERING),
              0U);
}

// Its probes and headers still arrive, so those lanes never look dead.
TEST_P(EveryMode, ACableThatDamagesOnlyFullFramesIsWorkedAround) {
    size_t damaged = 0;
    world.plug(1);
    world.wait_for_lanes();
    world.faults(0, 0).alter = [&](Frame& frame) {
        if (frame.bytes.size() == 4096) {
            frame.bytes[rng().below(4096)] ^= 0xff;
            frame.error_flags = RING_DESC_CRC_ERROR;
            ++damaged;
        }
    };
    for (int i = 0; i < 4; ++i) {
        EXPECT_TRUE(carries(a, b, kMiB));
    }
    world.set_faults({});
    EXPECT_GE(damaged, 40U);
    EXPECT_EQ(read_counter(a.host, "sessions"), 1U);
}

}  // namespace
}  // namespace sim
