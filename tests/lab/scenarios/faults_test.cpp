// SPDX-License-Identifier: GPL-2.0
// Verified traffic while the wire, the controller, the peer or another program misbehaves.
#include <fmt/format.h>

#include <random>
#include <thread>

#include "scenarios/outages.h"
#include "scenarios/traffic.h"

namespace lab {
namespace {

struct Fault {
    const char* command;
    // The emulator's counter that shows it happening, and how often it must.
    const char* counter;
    uint64_t times;
    // The module's counter that must notice, if any.
    const char* noticed = nullptr;
};

// None of these may cost a byte, a completion or the session.
constexpr auto kFaults = std::to_array<Fault>({
    {"loss 0.1 SEED", "*.tx_lost", 3},
    {"loss 1 SEED", "*.tx_lost", 20, "lost_frames"},
    {"loss 10 SEED", "*.tx_lost", 200, "lost_frames"},
    {"frames burst any 0.5 SEED", "*.tx_lost", 200, "lost_frames"},
    {"frames lose first 20 SEED", "*.tx_lost", 20, "retransmits"},
    {"frames lose last 20 SEED", "*.tx_lost", 20, "retransmits"},
    {"frames lose ack 50 SEED", "*.tx_lost", 50, "lost_frames"},
    {"frames crc any 2 SEED", "*.tx_altered", 30, "damaged_frames"},
    {"frames overrun any 2 SEED", "*.tx_altered", 30, "damaged_frames"},
    {"frames bad-header any 10 SEED", "*.tx_altered", 50, "bad_frames"},
    {"flood 2 SEED", "*.tx_stray", 1000, "stale_frames"},
    {"delay 5000 a.0.ring1", "a.0.ring1.tx_frames", 200},
    {"interrupts 50 0 SEED", "*.interrupts_lost", 50},
    {"interrupts 100 0 SEED", "*.interrupts_lost", 50},
    {"interrupts 0 3000 SEED", "*.interrupts_late", 50},
});

constexpr const char* kLanes = "/sys/bus/thunderbolt/drivers/strix_rdma/*/strix/";

// The IOMMU turns any use of a page after its release into a DMA fault.
class Faults : public FaultScenario {
    Options options() const override {
        return {.kernel = "7.3", .kernel_b = "6.12", .iommu = "intel", .cpus = 2};
    }

  protected:
    static bool happens(const std::string& counter, uint64_t times) {
        const Counts before = lab().counters();
        return eventually([&] { return (lab().counters() - before).sum(counter) >= times; });
    }

    static uint64_t counted(const std::string& name) {
        const std::string command = "cat /sys/class/infiniband/strix0/ports/1/hw_counters/" + name;
        const Pair pair = run_on_both(a(), b(), command).checked();
        return parse_count(trim(pair.a.out)) + parse_count(trim(pair.b.out));
    }

    static void run_under(Traffic& traffic, const Fault& fault) {
        SCOPED_TRACE(fault.command);
        const uint64_t before = fault.noticed != nullptr ? counted(fault.noticed) : 0;
        inject("check-padding");
        inject(fault.command);
        EXPECT_TRUE(happens(fault.counter, fault.times));
        ASSERT_TRUE(traffic.progresses());
        inject("clear-faults");
        if (fault.noticed != nullptr) {
            EXPECT_GT(counted(fault.noticed), before);
        }
    }

    // Runs each fault in `count` of the three zero-copy modes, spread so that every mode gets some.
    static void run_under_all(size_t count, const std::string& program) {
        Traffic traffic(a(), b(), "strict", seed(), program);
        ASSERT_TRUE(traffic.progresses());
        for (size_t mode = 0; mode < kZeroCopyModes.size(); ++mode) {
            SCOPED_TRACE(kZeroCopyModes[mode]);
            strix_zero_copy(lab(), kZeroCopyModes[mode]);
            for (size_t i = 0; i < kFaults.size(); ++i) {
                if ((i + mode + seed()) % kZeroCopyModes.size() < count) {
                    ASSERT_NO_FATAL_FAILURE(run_under(traffic, kFaults[i]));
                }
            }
        }
        EXPECT_TRUE(traffic.stops());
        EXPECT_GT(lab().counters().sum("*.tx_padding_checked"), 1000U);
        EXPECT_EQ(lab().counters().sum("*.tx_dirty_padding"), 0U) << "stale bytes reached the wire";
        strix_zero_copy(lab(), "send");
    }

    static void run_rc_under_all(size_t count) {
        const uint64_t placed = counted("placed_bytes");
        run_under_all(count, "traffic");
        EXPECT_GT(counted("placed_bytes"), placed);
    }

    // The program fails if a byte outside its MRs is read or written. Afterwards, the link has to
    // work again by itself.
    static void run_under_forgery(const std::string& command, const std::string& counter,
                                  uint64_t times, const std::string& program = "traffic") {
        SCOPED_TRACE(command);
        const size_t logged = split_lines(a().console()).size();
        Traffic traffic(a(), b(), "untrusted", seed(), program);
        ASSERT_TRUE(traffic.progresses());
        inject(command);
        EXPECT_TRUE(happens(counter, times));
        inject("clear-faults");
        ASSERT_TRUE(traffic.progresses());
        ASSERT_TRUE(traffic.stops());
        EXPECT_LT(split_lines(a().console()).size(), logged + 100);
    }

    static void run_rogue(uint64_t rogue_seed) {
        const std::string command =
            fmt::format("VERBS_SERVER={} ROGUE_SEED={} rogue --gtest_filter='Rogue.*'",
                        quote(strix_address(b())), rogue_seed);
        Job first = b().start("VERBS_FIRST=1 " + command);
        const Result second = a().run(command, 120s);
        const Pair pair{.a = second, .b = first.wait(second.ok() ? 60s : 5s)};
        EXPECT_TRUE(pair.ok() ? printed(second, "[       OK ]") : succeeded(pair));
    }

    static void expect_no_pinned_page() {
        lab::expect_no_pinned_page(a());
        lab::expect_no_pinned_page(b());
    }
};

TEST_F(Faults, OfFramesAndInterruptsCostNothing) {
    run_rc_under_all(1);
}

// If a direct lane gets no frames, only a restart takes the MR's pages out of its RX ring. This
// case must precede those with forged packets, which can end direct placement for the session.
TEST_F(Faults, OfADirectLaneRestartItsRingOnlyOnceThePeerHasPausedIt) {
    const std::string restarts =
        "cat /sys/class/infiniband/strix0/ports/1/hw_counters/ring_restarts";
    strix_zero_copy(lab(), "direct");
    const std::string before = b().output(restarts);
    // One way and without a pause, so that b's RX ring always points at the MR.
    const std::string command = "ib_write_bw -F -s 4194304 -t 2 -D 6 -u 20 ";
    const uint64_t placed = counted("placed_bytes");
    Job server = b().start(command);
    ASSERT_TRUE(eventually([] { return b().listens_on(kVerbsExchangePort); }));
    Job client = a().start(command + strix_address(b()));
    ASSERT_TRUE(eventually([&] { return counted("placed_bytes") > placed; }))
        << Pair{.a = client.so_far(), .b = server.so_far()}.describe();

    inject("hellos lose 100");
    inject("loss 100 1 a.0.ring2");
    std::this_thread::sleep_for(2s);
    EXPECT_EQ(b().output(restarts), before);
    inject("hellos lose 0");
    EXPECT_TRUE(eventually([&] { return b().output(restarts) != before; }));
    inject("clear-faults");
    EXPECT_TRUE(succeeded(Pair{.a = client.wait(), .b = server.wait()}));
    await_link();
    EXPECT_EQ(lab().counters().sum("*.tx_unready"), 0U);
    strix_zero_copy(lab(), "send");
}

TEST_F(Faults, InForgedPacketsReachNothingOutsideAnMr) {
    strix_zero_copy(lab(), "direct");
    const uint64_t before = counted("bad_packets") + counted("refused_requests");
    ASSERT_NO_FATAL_FAILURE(
        run_under_forgery("frames forge-packet any 20 SEED", "*.tx_altered", 60));
    EXPECT_GT(counted("bad_packets") + counted("refused_requests"), before);
}

TEST_F(Faults, OfOneProgramLeaveAnotherAlone) {
    Traffic traffic(a(), b(), "strict", seed());
    ASSERT_TRUE(traffic.progresses());
    run_rogue(seed());
    EXPECT_TRUE(traffic.progresses());
    EXPECT_TRUE(traffic.stops());
    expect_no_pinned_page();
}

TEST_F(Faults, OfAUserWhoKeepsAskingLeaveTheControlChannelQuiet) {
    // A host whose hellos have arrived in the last 2.5 s is not asked at all.
    lab().control("hellos lose 100");
    a().output("sleep 2.6");
    const Counts before = lab().counters();
    EXPECT_TRUE(succeeded(a().as_user().run(
        "for i in {1..500}; do mapfile </sys/devices/platform/strix_rdma/silent_cables; done")));
    const uint64_t frames = (lab().counters() - before).sum("a.0.ring0.tx_frames");
    lab().control("clear-faults");
    strix_up(lab());
    EXPECT_GT(frames, 0U);
    EXPECT_LT(frames, 250U);
}

TEST_F(Faults, OfTheControllerCanWriteAnMrOnlyInDirectMode) {
    // How many lists the controller has mapped in that direction. 0 is DMA_BIDIRECTIONAL.
    const auto mapped = [](const std::string& direction) {
        return a().output("awk '/dir=" + direction +
                          "/ { n += / map:/ - / unmap:/ } END { print n + 0 }' "
                          "/sys/kernel/tracing/trace");
    };
    strix_zero_copy(lab(), "send");
    // The kernel's own event for unmapping names every page, and is dropped if the list is long.
    a().output(R"(set -e
        cd /sys/kernel/tracing
        echo 'p:lab/map dma_map_sgtable dir=$arg3:u32' >>kprobe_events
        echo 'p:lab/unmap dma_unmap_sg_attrs dir=$arg4:u32' >>kprobe_events
        echo >trace
        echo 1 >events/lab/enable)");
    Traffic traffic(a(), b(), "strict", seed());
    ASSERT_TRUE(traffic.progresses());
    for (const std::string mode : {"send", "direct", "send", "off", "direct", "off", "send"}) {
        strix_zero_copy(lab(), mode);
        ASSERT_TRUE(traffic.progresses());
        EXPECT_EQ(mapped("0") != "0", mode == "direct") << mode;
        EXPECT_EQ(mapped("") != "0", mode != "off") << mode;
    }
    EXPECT_TRUE(traffic.stops());
    EXPECT_EQ(mapped(""), "0");
    a().output("cd /sys/kernel/tracing && echo 0 >events/lab/enable && echo >kprobe_events");
}

TEST_F(Faults, LongOfFramesAndInterruptsCostNothingInAnyMode) {
    run_rc_under_all(kZeroCopyModes.size());
}

TEST_F(Faults, LongOfFramesAndInterruptsCostUcAndUdNothing) {
    run_under_all(1, "unreliable");
}

TEST_F(Faults, LongOfHellosCostNothing) {
    Traffic traffic(a(), b(), "strict", seed());
    ASSERT_TRUE(traffic.progresses());
    // A silent lane keeps the hosts asking each other for hellos.
    inject("loss 100 1 a.0.ring1");
    for (const std::string& mode : kZeroCopyModes) {
        strix_zero_copy(lab(), mode);
        for (const std::string kind : {"lose", "repeat", "reorder", "bounce"}) {
            inject("hellos " + kind + " 40 SEED");
            EXPECT_TRUE(happens("*.hello_faults", 4)) << mode << ' ' << kind;
            ASSERT_TRUE(traffic.progresses()) << mode << ' ' << kind;
        }
    }
    strix_zero_copy(lab(), "send");
    inject("clear-faults");
    await_link();
    EXPECT_TRUE(traffic.stops());
}

TEST_F(Faults, LongAStalledRingIsLeftOutAndNamed) {
    for (const std::string& mode : kZeroCopyModes) {
        SCOPED_TRACE(mode);
        strix_zero_copy(lab(), mode);
        Traffic traffic(a(), b(), "strict", seed());
        ASSERT_TRUE(traffic.progresses());
        for (const std::string ring : {"a.0.ring1", "a.0.ring2"}) {
            SCOPED_TRACE(ring);
            inject("quirk stall on " + ring);
            a().await(fmt::format("grep -qx 1 {}dead_lanes", kLanes), 20s);
            ASSERT_TRUE(traffic.progresses());
            EXPECT_TRUE(printed(a().run("strixadm status"), "1 dead"));
            inject("clear-faults");
            await_link();
            ASSERT_TRUE(traffic.progresses());
        }
        ASSERT_TRUE(traffic.stops());
    }
    strix_zero_copy(lab(), "send");
}

TEST_F(Faults, LongALaneThatDamagesOnlyFullFramesIsWorkedAround) {
    Traffic traffic(a(), b(), "strict", seed());
    ASSERT_TRUE(traffic.progresses());
    inject("frames crc full 100 SEED a.0.ring1");
    for (const std::string& mode : kZeroCopyModes) {
        strix_zero_copy(lab(), mode);
        EXPECT_TRUE(happens("*.tx_altered", 40)) << mode;
        ASSERT_TRUE(traffic.progresses(30s)) << mode;
    }
    strix_zero_copy(lab(), "send");
    EXPECT_TRUE(traffic.stops());
}

TEST_F(Faults, LongWithEveryRingStalledRequestsFailAndProcessesCanBeKilled) {
    strix_outage(lab(), 0);
    for (const std::string& mode : kZeroCopyModes) {
        SCOPED_TRACE(mode);
        strix_zero_copy(lab(), mode);
        Traffic traffic(a(), b(), "recover", seed());
        Traffic killed(b(), a(), "strict", seed());
        ASSERT_TRUE(traffic.progresses());
        ASSERT_TRUE(killed.progresses());
        inject("quirk stall on a");
        killed.second.signal(SIGKILL);
        EXPECT_TRUE(traffic.fails(10s));
        EXPECT_NE(killed.second.wait(5s).status, Result::kTimedOut);
        inject("clear-faults");
        ASSERT_TRUE(traffic.progresses());
        ASSERT_TRUE(traffic.stops());
    }
    strix_zero_copy(lab(), "send");
    expect_no_pinned_page();
    strix_outage(lab(), kDefaultOutage);
}

TEST_F(Faults, LongProgramsThatAreKilledOrBreakTheRulesLeaveAnotherAlone) {
    std::mt19937_64 random(seed());
    Traffic traffic(a(), b(), "strict", seed());
    ASSERT_TRUE(traffic.progresses());
    for (const std::string& mode : kZeroCopyModes) {
        SCOPED_TRACE(mode);
        strix_zero_copy(lab(), mode);
        run_rogue(random() % 1000);
        // Some die while setting up, and the others in mid-transfer.
        for (int round = 0; round < 4; ++round) {
            Traffic killed(b(), a(), "strict", seed());
            ASSERT_TRUE(round % 2 == 0 || killed.progresses());
            for (Job* job : {&killed.first, &killed.second}) {
                std::this_thread::sleep_for(std::chrono::milliseconds(random() % 400));
                job->signal(SIGKILL);
                EXPECT_NE(job->wait(10s).status, Result::kTimedOut);
            }
        }
        ASSERT_TRUE(traffic.progresses());
    }
    strix_zero_copy(lab(), "send");
    EXPECT_TRUE(traffic.stops());
    expect_no_pinned_page();
}

TEST_F(Faults, LongForgedPacketsReachNothingOutsideAnMr) {
    for (const std::string& mode : kZeroCopyModes) {
        strix_zero_copy(lab(), mode);
        ASSERT_NO_FATAL_FAILURE(
            run_under_forgery("frames forge-packet any 10 SEED", "*.tx_altered", 200));
    }
    strix_zero_copy(lab(), "send");
    EXPECT_TRUE(link_works());
}

TEST_F(Faults, LongForgedUcAndUdPacketsReachNothingOutsideAnMr) {
    for (const std::string& mode : kZeroCopyModes) {
        strix_zero_copy(lab(), mode);
        ASSERT_NO_FATAL_FAILURE(run_under_forgery("frames forge-packet any 30 SEED", "*.tx_altered",
                                                  200, "unreliable"));
    }
    strix_zero_copy(lab(), "send");
    EXPECT_TRUE(link_works());
}

TEST_F(Faults, LongForgedHeadersEndAtWorstTheSession) {
    for (const std::string& mode : kZeroCopyModes) {
        strix_zero_copy(lab(), mode);
        ASSERT_NO_FATAL_FAILURE(
            run_under_forgery("frames forge-header any 5 SEED", "*.tx_altered", 200));
    }
    strix_zero_copy(lab(), "send");
    EXPECT_TRUE(link_works());
    expect_no_pinned_page();
}

TEST_F(Faults, LongForgedHellosCostAtWorstAPause) {
    const size_t logged = split_lines(a().console()).size();
    const uint64_t sessions = counted("sessions");
    Traffic traffic(a(), b(), "strict", seed());
    ASSERT_TRUE(traffic.progresses());
    for (const std::string& mode : kZeroCopyModes) {
        SCOPED_TRACE(mode);
        strix_zero_copy(lab(), mode);
        // A silent lane keeps the hosts asking each other for hellos.
        inject("loss 100 1 a.0.ring1");
        inject("hellos forge 80 SEED");
        EXPECT_TRUE(happens("*.hello_faults", 30));
        inject("clear-faults");
        ASSERT_TRUE(traffic.progresses());
    }
    strix_zero_copy(lab(), "send");
    EXPECT_TRUE(traffic.stops());
    EXPECT_EQ(counted("sessions"), sessions);
    EXPECT_LT(split_lines(a().console()).size(), logged + 100);
    EXPECT_TRUE(link_works());
    EXPECT_EQ(a().output("ls /sys/class/infiniband"), "strix0");
}

TEST_F(Faults, LongAPeerThatAnswersQueriesButNoRequestIsGivenUpOn) {
    strix_zero_copy(lab(), "send");
    const uint64_t timeouts = counted("timeouts");
    const uint64_t sessions = counted("sessions");
    inject("frames misdirect any 100");
    const std::string command = "ib_read_bw -F -s 64 -n 5 -u 14 ";
    const Pair pair = run_server_and_client(a(), command, b(), command + strix_address(a()));
    EXPECT_TRUE(failed_with(pair.b, "Failed status 12"));
    EXPECT_EQ(counted("timeouts"), timeouts + 1);
    EXPECT_EQ(counted("sessions"), sessions);
    inject("clear-faults");
    EXPECT_TRUE(link_works());
}

TEST_F(Faults, LongAPeerOfAnotherVersionIsNamedAndSentNothing) {
    strix_outage(lab(), 0);
    Traffic traffic(a(), b(), "recover", seed());
    ASSERT_TRUE(traffic.progresses());
    inject("hellos version 100");
    EXPECT_TRUE(traffic.fails(10s));
    for (const Host* host : {&a(), &b()}) {
        host->await(fmt::format("grep -qx version_mismatch {}state", kLanes));
    }
    const Counts before = lab().counters();
    EXPECT_EQ(strix_status(a(), "/state"), "version_mismatch");
    EXPECT_EQ((lab().counters() - before).sum("*.ring[12].tx_frames"), 0U);
    inject("clear-faults");
    EXPECT_TRUE(traffic.progresses());
    EXPECT_TRUE(traffic.stops());
    strix_outage(lab(), kDefaultOutage);
}

TEST_F(Faults, LongAProgramThatUsesUpQueuesLeavesAnotherRunning) {
    Traffic traffic(a(), b(), "strict", seed());
    ASSERT_TRUE(traffic.progresses());
    EXPECT_TRUE(printed(a().run("rogue --gtest_filter='Exhaustion.*'", 300s), "[  PASSED  ] 2"));
    EXPECT_TRUE(traffic.progresses());
    EXPECT_TRUE(traffic.stops());
}

}  // namespace
}  // namespace lab
