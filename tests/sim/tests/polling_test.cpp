// SPDX-License-Identifier: GPL-2.0
// Who looks at the rings and when, and what that costs in interrupts, doorbells and CPUs.
#include <algorithm>
#include <utility>

#include "kernel/device.h"
#include "kernel/net.h"
#include "kernel/rings.h"
#include "tests/fixture.h"

namespace sim {
namespace {

constexpr size_t kMiB = 1 << 20;
// Far less than the product's slowest timer, which would hide a frame that nobody looks for.
constexpr Nanos kPromptly = kMilli;

ibv_wc busy_poll(const Cq& cq) {
    std::optional<ibv_wc> wc;
    while (!(wc = cq.poll())) {
        keep_polling();
    }
    return *wc;
}

// The CPUs that a host keeps busy while the caller sleeps.
double busy_cpus(const Host& host, Nanos duration) {
    const Nanos before = host.busy_time();
    sleep_for(duration);
    return static_cast<double>(host.busy_time() - before) / static_cast<double>(duration);
}

struct Pair : Hosts {
    explicit Pair(const Config& config) : Hosts(config) {}

    // Returns how long it took to complete.
    Nanos write(size_t size = 64) const {
        const Nanos start = now();
        connection.from.qp.post(Request(IBV_WR_RDMA_WRITE, {near.sge(0, size)}).at(far));
        EXPECT_EQ(connection.from.sends.next().status, IBV_WC_SUCCESS);
        return now() - start;
    }

    const Connection connection{a, b};
    const Buffer near{a, kMiB};
    const Buffer far{b, kMiB};
};

// The parameter is the number of CPUs.
struct Polling : testing::TestWithParam<unsigned>, Pair {
    Polling() : Pair({.cpus = GetParam()}) {}
};

INSTANTIATE_TEST_SUITE_P(, Polling, testing::Values(1, 4));

TEST_P(Polling, AProgramThatPollsItsCqTakesNoInterruptAfterAPause) {
    constexpr unsigned kMessages = 20;
    uint64_t interrupts = 0;
    for (unsigned i = 0; i <= kMessages; ++i) {
        connection.to.qp.receive({far.sge()});
    }
    const Thread receiver(b.host, [&] {
        busy_poll(connection.to.receives);
        const uint64_t before = world.counts(1).interrupts;
        for (unsigned i = 0; i < kMessages; ++i) {
            EXPECT_EQ(busy_poll(connection.to.receives).status, IBV_WC_SUCCESS);
        }
        interrupts = world.counts(1).interrupts - before;
    });
    for (unsigned i = 0; i <= kMessages; ++i) {
        connection.from.qp.post({IBV_WR_SEND, {near.sge(0, 64)}});
        sleep_for(10 * kMilli);
    }
    ASSERT_TRUE(receiver.done());
    EXPECT_LE(interrupts, kMessages / 5);
}

TEST_P(Polling, RingsGoBackToInterruptsWhenAProgramStopsPolling) {
    Thread(b.host, [&] {
        for (const Nanos end = now() + 2 * kMilli; now() < end; keep_polling()) {
            EXPECT_FALSE(connection.to.receives.poll());
        }
    }).join();
    EXPECT_LT(write(), kPromptly);
}

TEST_P(Polling, GoingBackToInterruptsRaisesNoneForFramesThatWerePolled) {
    constexpr unsigned kMessages = 20;
    const uint64_t before = world.counts(0).interrupts;
    for (unsigned i = 0; i < kMessages; ++i) {
        connection.to.qp.receive({far.sge()});
        connection.from.qp.post({IBV_WR_SEND, {near.sge(0, 64)}});
        EXPECT_EQ(busy_poll(connection.from.sends).status, IBV_WC_SUCCESS);
        spend(10 * kMilli);
    }
    EXPECT_LE(world.counts(0).interrupts - before, kMessages / 5);
}

TEST_P(Polling, ALostLastFrameCostsRoundTrips) {
    for (int i = 0; i < 20; ++i) {
        write();
    }
    for (const size_t size : {64, 20000}) {
        for (unsigned cable = 0; cable < World::kCables; ++cable) {
            world.faults(0, cable).lose = 1;
        }
        Timeline::get().after(30 * kMicro, [&] { world.set_faults({}); });
        const uint64_t resent = read_counter(a.host, "retransmits");
        EXPECT_LT(write(size), kPromptly);
        EXPECT_GT(read_counter(a.host, "retransmits"), resent);
    }
}

// Before Linux 7.4. The driver gives quirks only to Intel's controllers.
TEST(Masking, SparesTheInterruptOfAnAnswerAndReadsARegisterOnlyWithQuirks) {
    for (const unsigned long quirks : {0, 1}) {
        SCOPED_TRACE(quirks);
        const Pair pair({.cpus = 1});
        for (Nhi* nhi : controllers_of(pair.a.host)) {
            nhi->quirks = quirks;
        }
        pair.write();
        sleep_for(10 * kMilli);
        const auto before = pair.world.counts(0);
        pair.connection.from.qp.post(
            Request(IBV_WR_RDMA_WRITE, {pair.near.sge(0, 64)}).at(pair.far));
        EXPECT_EQ(busy_poll(pair.connection.from.sends).status, IBV_WC_SUCCESS);
        EXPECT_EQ(pair.world.counts(0).interrupts, before.interrupts);
        EXPECT_EQ(pair.world.counts(0).register_reads > before.register_reads, quirks != 0);
    }
}

// Bulk TCP, whose receiver answers each packet of several segments.
struct Segments : testing::Test, Pair {
    Segments() : Pair({.cpus = 2}) {
        for (int i = 0; i < 20; ++i) {
            write();
        }
    }

    static bool cross(Host& from, Host& to, size_t size, bool gso) {
        Thread(from, [&] { send_packet(from, Packet(size, 0xff), gso); }).join();
        const bool arrived = wait_until([&] { return !received_packets(to).empty(); }, kPromptly);
        received_packets(to).clear();
        return arrived;
    }
};

TEST_F(Segments, AreReportedByTheirAnswerAndByNoFrameOfItsOwn) {
    sleep_for(kMilli);
    const uint64_t before = read_counter(b.host, "tx_frames");
    ASSERT_TRUE(cross(a.host, b.host, 20000, true));
    ASSERT_TRUE(cross(b.host, a.host, 66, false));
    sleep_for(50 * kMilli);
    EXPECT_EQ(read_counter(b.host, "tx_frames") - before, 1U);
}

TEST_F(Segments, ThatAreLostCostRoundTrips) {
    for (unsigned cable = 0; cable < World::kCables; ++cable) {
        world.faults(0, cable).lose = 1;
    }
    Timeline::get().after(30 * kMicro, [&] { world.set_faults({}); });
    const uint64_t resent = read_counter(a.host, "retransmits");
    EXPECT_TRUE(cross(a.host, b.host, 20000, true));
    EXPECT_GT(read_counter(a.host, "retransmits"), resent);
}

TEST_P(Polling, IdleConnectionsCostNoCpuAndNoLatencyRequest) {
    write();
    sleep_for(kMilli);
    EXPECT_EQ(a.host.latency_requests + b.host.latency_requests, 2U);
    sleep_for(kSecond);
    EXPECT_EQ(a.host.latency_requests + b.host.latency_requests, 0U);
    EXPECT_LT(busy_cpus(a.host, kSecond), 0.01);
    EXPECT_LT(busy_cpus(b.host, kSecond), 0.01);
}

TEST(Poller, ServesWritesWithoutInterrupts) {
    Pair pair({.cpus = 4});
    pair.write();
    sleep_for(10 * kMilli);
    pair.world.set_faults({.lose_interrupts = 1});
    pair.near.bytes[0] = 1;
    pair.connection.from.qp.post(Request(IBV_WR_RDMA_WRITE, {pair.near.sge(0, 1)}).at(pair.far));
    EXPECT_TRUE(wait_until([&] { return pair.far.bytes[0] == 1; }, kPromptly));
}

TEST(Poller, LeavesEveryCpuToProgramsThatWantIt) {
    constexpr Nanos kWork = 50 * kMilli;
    const Pair pair({.cpus = 2});
    pair.write();
    const Nanos start = now();
    const Thread first(pair.b.host, [] { spend(kWork); }, 0);
    const Thread second(pair.b.host, [] { spend(kWork); }, 1);
    while (!first.done() || !second.done()) {
        pair.write();
        sleep_for(kMilli);
    }
    EXPECT_LT(now() - start, kWork + kWork / 10);
}

TEST(Poller, IsNotStartedForAProgramThatSleepsOnEvents) {
    const Hosts hosts({.cpus = 4});
    ibv_comp_channel* channel = ibv_create_comp_channel(hosts.b.context);
    {
        const Cq events(hosts.b, 16, channel);
        const Endpoint from(hosts.a, {});
        const Qp to(hosts.b, events, events);
        from.qp.connect(to);
        to.connect(from.qp);
        to.receive({});
        ibv_req_notify_cq(events.cq, 0);
        from.qp.post({IBV_WR_SEND, {}});
        EXPECT_TRUE(wait_for_event(channel, kPromptly));
        EXPECT_LT(busy_cpus(hosts.b.host, 100 * kMilli), 0.01);
    }
    ibv_destroy_comp_channel(channel);
}

TEST(Doorbells, AreRungForBatchesWithEitherRingInterface) {
    constexpr uint64_t kMessages = 16;
    for (const bool batching_calls : {false, true}) {
        Pair pair({.cpus = 4, .batching_calls = batching_calls});
        const Counts before[] = {pair.world.counts(0), pair.world.counts(1)};
        for (uint64_t i = 0; i < kMessages; ++i) {
            pair.connection.from.qp.post(
                Request(IBV_WR_RDMA_WRITE, {pair.near.sge()}).at(pair.far));
        }
        for (uint64_t i = 0; i < kMessages; ++i) {
            EXPECT_EQ(busy_poll(pair.connection.from.sends).status, IBV_WC_SUCCESS);
        }
        for (const unsigned host : {0, 1}) {
            EXPECT_LE(pair.world.counts(host).register_writes - before[host].register_writes,
                      48 * kMessages);
        }
    }
}

TEST(Lanes, AMidSizedMessageIsCutAcrossIdleCables) {
    Pair pair({});
    size_t bytes[World::kCables] = {};
    for (unsigned cable = 0; cable < World::kCables; ++cable) {
        pair.world.faults(0, cable).alter = [&bytes, cable](const Frame& frame) {
            bytes[cable] += frame.bytes.size() == 4096 ? 4096 : 0;
        };
    }
    pair.write(65536);
    pair.world.set_faults({});
    EXPECT_EQ(bytes[0], 32768U);
    EXPECT_EQ(bytes[1], 32768U);
}

TEST(Lanes, AreOneForEachCableWhereTheFirmwareAllowsOneTunnel) {
    Hosts hosts({.profile = "intel-tb5", .one_tunnel = true});
    // Each time, the second lane is given up while the first is being set up.
    for (unsigned i = 0; i < 40; ++i) {
        hosts.world.unplug(i % 2);
        hosts.world.wait_for_lanes();
        hosts.world.plug(i % 2);
        hosts.world.wait_for_lanes();
    }
    EXPECT_TRUE(carries(hosts.a, hosts.b));
    sleep_for(10 * kSecond);
    EXPECT_EQ(read_attribute(hosts.b.host, "strix_nhi.0/lanes"), "2");
    EXPECT_EQ(read_counter(hosts.b.host, "sessions"), 1U);
}

// Copying is made slow, so that several CPUs take part.
TEST(CopyHelpers, KeepTheOrderOfMessagesAndOfTheirLastBytes) {
    constexpr uint8_t kMessages = 12;
    const Pair pair({.cpus = 8, .assumed_cost_factor = 4});
    std::deque<Buffer> sources;
    for (uint8_t i = 1; i <= kMessages; ++i) {
        std::ranges::fill(sources.emplace_back(pair.a, kMiB).bytes, i);
    }
    const Nanos start = now();
    const Nanos busy = pair.b.host.busy_time();
    for (const Buffer& source : sources) {
        pair.connection.from.qp.post(Request(IBV_WR_RDMA_WRITE, {source.sge()}).at(pair.far));
    }
    Thread(pair.b.host, [&] {
        for (uint8_t seen = 0; seen != kMessages; keep_polling()) {
            if (std::exchange(seen, pair.far.bytes.back()) != pair.far.bytes.back()) {
                for (size_t at = 0; at < kMiB; at += 1024) {
                    ASSERT_GE(pair.far.bytes[at], seen) << "at " << at;
                }
            }
        }
    }).join();
    EXPECT_GT(pair.b.host.busy_time() - busy, 3 * (now() - start)) << "no helper took part";
    EXPECT_EQ(std::memcmp(pair.far.bytes.data(), sources.back().bytes.data(), kMiB), 0);
}

TEST(DirectPlacement, LeavesAShareOfEachLaterMessageToTheOtherLanes) {
    constexpr size_t kMessages = 8;
    for (const ibv_wr_opcode opcode : {IBV_WR_SEND, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ}) {
        const Hosts hosts({.zero_copy = "direct"});
        const Connection connection(hosts.a, hosts.b);
        const Buffer near(hosts.a, kMessages * kMiB);
        const Buffer far(hosts.b, kMessages * kMiB);
        const bool reads = opcode == IBV_WR_RDMA_READ;
        fill_pattern((reads ? far : near).bytes, 1);
        sleep_for(10 * kMilli);
        for (size_t at = 0; at < kMessages * kMiB; at += kMiB) {
            connection.to.qp.receive({far.sge(at, kMiB)});
            connection.from.qp.post(Request(opcode, {near.sge(at, kMiB)}).at(far, at));
        }
        for (size_t i = 0; i < kMessages; ++i) {
            EXPECT_EQ(connection.from.sends.next().status, IBV_WC_SUCCESS);
        }
        EXPECT_TRUE(has_pattern((reads ? near : far).bytes, 1));
        const uint64_t placed = read_counter((reads ? hosts.a : hosts.b).host, "placed_bytes");
        EXPECT_GT(placed, kMessages * kMiB / 2);
        EXPECT_LT(placed, kMessages * kMiB * 3 / 4);
    }
}

}  // namespace
}  // namespace sim
