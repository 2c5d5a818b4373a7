// SPDX-License-Identifier: GPL-2.0
// The link is taken away from under verified traffic, on controllers with every known quirk.
#include <fmt/format.h>

#include <algorithm>
#include <random>
#include <thread>

#include "harness/discovery.h"
#include "scenarios/traffic.h"

namespace lab {
namespace {

class Recovery : public FaultScenario {
    Options options() const override { return {.kernel = "6.12", .kernel_b = "7.3"}; }

  protected:
    void pause_up_to(std::chrono::milliseconds most) {
        std::this_thread::sleep_for(std::chrono::milliseconds(random() % most.count()));
    }
    static void use_mode_of(uint64_t round) {
        strix_zero_copy(lab(), kZeroCopyModes[round % kZeroCopyModes.size()]);
    }
    // What real controllers are reported to do to a driver that gets its order or flags wrong.
    static void enable_quirks() {
        for (const std::string quirk :
             {"teardown-halts-rings", "needs-rx-buffers", "e2e-needs-both-rings", "e2e-no-credits",
              "undrained-hop"}) {
            inject("quirk " + quirk + " on");
        }
    }
    // Replugs the cable, and runs the command on B while A is between two chunks of B's properties.
    static void change_properties_mid_read(const std::string& command) {
        pull_cable(lab());
        inject("chunk-delay 400");
        inject("plug");
        ASSERT_TRUE(
            eventually([] { return lab().counters().sum("b.0.property_chunks_delayed") > 0; }));
        // A is frozen so that its read cannot finish, however long the command takes.
        a().freeze();
        EXPECT_TRUE(succeeded(b().run(command)));
        inject("reset-counters");
        inject("chunk-delay 0");
        a().thaw();
        EXPECT_TRUE(eventually([] { return lab().counters().sum("b.0.property_changes") > 0; }));
    }
    static size_t parse_failures() {
        return std::ranges::count_if(split_lines(a().console() + b().console()), [](auto& line) {
            return contains(line, "failed to parse XDomain properties");
        });
    }
    static std::string addresses() {
        const std::string command =
            "ip -4 -br address show strix0; cat /sys/class/infiniband/strix0/ports/1/gids/[0-3]";
        return a().output(command) + b().output(command);
    }
    // In KiB: what the kernel holds outside its caches and its lists of free pages. KASAN keeps
    // freed objects until their slab cache is shrunk, and every call stack it has seen for good.
    static int64_t kernel_memory(const Host& host) {
        return static_cast<int64_t>(parse_count(host.output(R"(
            sync
            echo 3 >/proc/sys/vm/drop_caches
            for cache in /sys/kernel/slab/*; do [[ -L $cache ]] || echo 1 >"$cache/shrink"; done
            awk '/^MemTotal/ { n += $2 }
                 /^(Buffers|Cached|AnonPages|SReclaimable):/ { n -= $2 }
                 $1 == "nr_free_pages" || $1 == "count:" { n -= 4 * $2 }
                 $1 == "pools:" { n -= 16 * $2 }
                 END { print n }' /proc/meminfo /proc/zoneinfo \
                $(compgen -G /sys/kernel/debug/stackdepot/stats))")));
    }
    // A leaked ring or HopID shows as a missing lane, so only memory needs measuring.
    static void expect_no_leak(const std::function<void()>& action) {
        constexpr int64_t kNoise = 4096;
        const std::array before{kernel_memory(a()), kernel_memory(b())};
        action();
        const std::array grown{kernel_memory(a()) - before[0], kernel_memory(b()) - before[1]};
        fmt::print("The kernels grew by {} and {} KiB.\n", grown[0], grown[1]);
        EXPECT_LT(std::max(grown[0], grown[1]), kNoise);
    }

    void unplug_under(Traffic& traffic) {
        pause_up_to(100ms);
        inject("unplug");
        ASSERT_TRUE(traffic.fails(10s));
        pause_up_to(300ms);
        inject("plug");
    }
    // Reloads one host's module under traffic, while hellos are repeated or reordered.
    void reload_under_traffic(uint64_t round) {
        const bool b_leaves = random() % 2 == 0;
        const Host& leaving = b_leaves ? b() : a();
        use_mode_of(round);
        Traffic traffic(b_leaves ? a() : b(), leaving, "recover", random() % 1000);
        ASSERT_TRUE(traffic.progresses());
        inject(round % 2 == 0 ? "hellos repeat 50 SEED" : "hellos reorder 30 SEED");
        pause_up_to(100ms);
        ASSERT_TRUE(succeeded(leaving.run("rmmod strix_rdma")));
        ASSERT_TRUE(traffic.fails(10s));
        ASSERT_TRUE(succeeded(leaving.run("strixadm up")));
        await_link();
    }
    // Paths were disabled on a live cable, and in an order that set off none of the quirks.
    static void expect_orderly_teardowns() {
        const Counts counts = lab().counters();
        EXPECT_GT(counts.sum("*.teardown_halts"), 0U);
        for (const char* counter : {"*.tx_unready", "*.tx_starved", "*.undrained_hops"}) {
            EXPECT_EQ(counts.sum(counter), 0U) << counter;
        }
    }

    std::mt19937_64 random{seed()};
};

TEST_F(Recovery, FromAReloadWithoutAWedge) {
    const std::string before = addresses();
    inject("quirk wedge on");
    enable_quirks();
    ASSERT_NO_FATAL_FAILURE(reload_under_traffic(0));
    EXPECT_TRUE(link_works());
    expect_orderly_teardowns();
    EXPECT_EQ(addresses(), before);
}

TEST_F(Recovery, FromUnpluggingUnderDirectPlacement) {
    strix_outage(lab(), 0);
    strix_zero_copy(lab(), "direct");
    Traffic traffic(a(), b(), "recover", seed());
    ASSERT_TRUE(traffic.progresses());
    const std::string before = addresses();
    enable_quirks();
    ASSERT_NO_FATAL_FAILURE(unplug_under(traffic));
    await_link();
    ASSERT_TRUE(traffic.progresses());
    EXPECT_TRUE(traffic.stops());
    EXPECT_EQ(addresses(), before);
    strix_outage(lab(), kDefaultOutage);
}

TEST_F(Recovery, LongFromUnpluggingAtAnyMoment) {
    strix_outage(lab(), 0);
    Traffic traffic(a(), b(), "recover", seed());
    ASSERT_TRUE(traffic.progresses());
    const std::string before = addresses();
    enable_quirks();
    expect_no_leak([&] {
        for (uint64_t round = 0; round < rounds(4); ++round) {
            SCOPED_TRACE(round);
            use_mode_of(round);
            ASSERT_NO_FATAL_FAILURE(unplug_under(traffic));
            // Also while the hosts are finding each other.
            if (random() % 4 == 0) {
                pause_up_to(4s);
                inject("unplug");
                pause_up_to(300ms);
                inject("plug");
            }
            await_link();
            ASSERT_TRUE(traffic.progresses());
        }
    });
    EXPECT_TRUE(traffic.stops());
    EXPECT_EQ(addresses(), before);
    EXPECT_EQ(lab().counters().sum("*.property_changes"), 0U);
    strix_outage(lab(), kDefaultOutage);
}

TEST_F(Recovery, LongFromEitherHostsReloadWithoutAWedge) {
    const std::string before = addresses();
    inject("quirk wedge on");
    enable_quirks();
    expect_no_leak([&] {
        for (uint64_t round = 0; round < rounds(4); ++round) {
            SCOPED_TRACE(round);
            ASSERT_NO_FATAL_FAILURE(reload_under_traffic(round));
        }
    });
    EXPECT_TRUE(link_works());
    expect_orderly_teardowns();
    EXPECT_EQ(addresses(), before);
}

TEST_F(Recovery, LongFromAReloadWhileThePeersRingsAreFull) {
    Traffic traffic(a(), b(), "recover", seed());
    ASSERT_TRUE(traffic.progresses());
    inject("quirk wedge on");
    inject("cap 4000000 a");
    ASSERT_TRUE(succeeded(b().run("rmmod strix_rdma")));
    EXPECT_TRUE(traffic.fails(10s));
    EXPECT_EQ(lab().counters().sum("*.tx_unready"), 0U);
    inject("clear-faults");
    ASSERT_TRUE(succeeded(b().run("strixadm up")));
    traffic.first.signal(SIGKILL);
    traffic.first.wait();
    EXPECT_TRUE(link_works());
}

// Loading thunderbolt-net changes a host's properties while the other is reading them. The stock
// driver may then give up on that cable.
TEST_F(Recovery, LongFromPropertiesThatChangeWhileTheyAreRead) {
    strix_outage(lab(), 0);
    Traffic traffic(a(), b(), "recover", seed());
    ASSERT_TRUE(traffic.progresses());
    inject("unplug");
    ASSERT_TRUE(traffic.fails(10s));
    change_properties_mid_read("modprobe thunderbolt_net");
    await_link();
    EXPECT_TRUE(traffic.progresses());
    EXPECT_TRUE(traffic.stops());
    EXPECT_TRUE(succeeded(b().run("rmmod thunderbolt_net")));
    strix_outage(lab(), kDefaultOutage);
}

// A's copy has the old keys under the new generation, so only a later generation replaces it.
TEST_F(Recovery, LongFromAStartWhileThePeerReadsTheProperties) {
    // With another service, the properties take two chunks.
    b().output("rmmod strix_rdma && modprobe thunderbolt_net");
    change_properties_mid_read(kStartAsAtBoot);
    EXPECT_TRUE(link_works());
}

TEST_F(Recovery, LongFromPropertiesThatCannotBeParsed) {
    // In the last round neither host lists the other, so neither is told of any event.
    for (const std::string readers : {"a", "b", ""}) {
        SCOPED_TRACE(readers);
        pull_cable(lab());
        if (readers.empty()) {
            b().output("rmmod strix_rdma");
        }
        const size_t before = parse_failures();
        inject("properties corrupt 1 " + readers);
        inject("plug");
        ASSERT_TRUE(
            eventually([&] { return parse_failures() == before + (readers.empty() ? 2 : 1); }));
        // Asking for the status must not set the peer's driver bonding the lanes again.
        run_on_both(a(), b(), "strixadm status");
        if (readers.empty()) {
            b().output(kStartAsAtBoot);
        }
        await_link();
    }
    // The stock driver also gives up on a host that it has listed, and then ignores its changes.
    const size_t before = parse_failures();
    inject("properties corrupt 1 a");
    b().output("rmmod strix_rdma");
    ASSERT_TRUE(eventually([&] { return parse_failures() > before; }));
    b().output("strixadm up && strixadm stream add lab");
    // Nothing tells A's module of that until B's end of the stream says hello.
    a().output("strixadm stream add lab");
    for (const Host& host : {a(), b()}) {
        host.await("grep -qx ready /sys/class/strix_stream/*/state", 20s);
    }
    run_on_both(a(), b(), "strixadm stream remove lab && rmmod strix_stream").checked();
    // That gives RDMA its second lane back.
    strix_up(lab());
    EXPECT_TRUE(link_works());
    EXPECT_FALSE(contains(a().console() + b().console(), "link state change"));
}

TEST_F(Recovery, LongAPeerThatNeverStartsIsSoonLeftAlone) {
    const auto requests_in = [](std::chrono::seconds time) {
        const Counts before = lab().counters();
        std::this_thread::sleep_for(time);
        return (lab().counters() - before).sum("*.discovery_requests");
    };
    b().output("rmmod strix_rdma");
    pull_cable(lab());
    inject("plug");
    a().await(kHasFoundPeer);
    b().await(kHasFoundPeer);
    // The stock driver logs one more line just after it has listed the peer.
    std::this_thread::sleep_for(1s);
    const std::string logs = a().console() + b().console();
    // Five announcements, each a ping, a notification and a read of two chunks
    EXPECT_LE(requests_in(75s), 5U * 4);
    EXPECT_EQ(requests_in(70s), 0U);
    EXPECT_EQ(a().console() + b().console(), logs);
    b().output(kStartAsAtBoot);
    await_link();
    EXPECT_EQ(requests_in(10s), 0U);
}

// From Linux 7.2 on, the stock driver cannot be bound again once it has seen a cable: it keeps the
// old cable's devices, whose names it would need. There, a reboot has to stand in for that.
TEST_F(Recovery, LongFromUnbindingTheController) {
    strix_outage(lab(), 0);
    const bool can_rebind = a().output("uname -r").starts_with("6.");
    const std::string before = addresses();
    for (uint64_t round = 0; round < (can_rebind ? kZeroCopyModes.size() : 1); ++round) {
        use_mode_of(round);
        Traffic traffic(a(), b(), "recover", seed());
        ASSERT_TRUE(traffic.progresses());
        const std::string driver =
            "echo " +
            a().output("basename $(readlink -f /sys/bus/thunderbolt/devices/?-2/../../..)") +
            " >/sys/bus/pci/drivers/thunderbolt/";
        pause_up_to(100ms);
        ASSERT_TRUE(succeeded(a().run(driver + "unbind")));
        ASSERT_TRUE(traffic.fails(10s));
        if (can_rebind) {
            ASSERT_TRUE(succeeded(a().run(driver + "bind")));
            ASSERT_TRUE(traffic.progresses());
            ASSERT_TRUE(traffic.stops());
        } else {
            a().power_cycle();
        }
    }
    EXPECT_TRUE(link_works());
    EXPECT_EQ(addresses(), before);
    strix_outage(lab(), kDefaultOutage);
}

TEST_F(Recovery, LongFromAFrozenPeer) {
    strix_outage(lab(), 0);
    Traffic traffic(a(), b(), "recover", seed());
    ASSERT_TRUE(traffic.progresses());
    for (const std::string& mode : kZeroCopyModes) {
        SCOPED_TRACE(mode);
        strix_zero_copy(lab(), mode);
        b().freeze();
        EXPECT_TRUE(traffic.fails(10s));
        EXPECT_TRUE(printed(a().run("ibv_devinfo"), "PORT_DOWN"));
        EXPECT_EQ(strix_status(a(), "/state"), "silent");
        b().thaw();
        ASSERT_TRUE(traffic.progresses());
    }
    EXPECT_TRUE(traffic.stops());
    strix_outage(lab(), kDefaultOutage);
}

TEST_F(Recovery, LongAControllerThatHangsOnRestartIsNamed) {
    ASSERT_TRUE(link_works());
    inject("quirk hang-on-restart on a.0.ring1");
    ASSERT_TRUE(succeeded(a().run("strixadm reload")));
    EXPECT_TRUE(eventually([] { return contains(a().run("strixadm status").out, "1 dead"); }));
    {
        Traffic traffic(a(), b(), "strict", seed());
        EXPECT_TRUE(traffic.progresses());
        EXPECT_TRUE(traffic.stops());
    }
    inject("quirk hang-on-restart on a");
    a().run("rmmod strix_rdma && strixadm up");
    EXPECT_TRUE(eventually([] { return strix_status(a(), "/state") == "dead"; }));
    EXPECT_TRUE(contains(a().run("strixadm status").out, "reboot"));
    inject("clear-faults");
    EXPECT_TRUE(link_works());
}

TEST_F(Recovery, LongFromEitherHostsShutdown) {
    const std::string before = addresses();
    inject("quirk wedge on");
    for (uint64_t round = 0; round < kZeroCopyModes.size(); ++round) {
        const bool b_leaves = round % 2 == 0;
        const Host& leaving = b_leaves ? b() : a();
        use_mode_of(round);
        Traffic traffic(b_leaves ? a() : b(), leaving, "recover", seed());
        ASSERT_TRUE(traffic.progresses());
        leaving.reboot();
        EXPECT_TRUE(traffic.fails(1s));
        await_link();
    }
    EXPECT_TRUE(link_works());
    EXPECT_EQ(lab().counters().sum("*.wedges"), 0U);
    EXPECT_EQ(addresses(), before);
}

// Rings too slow to drain before the peer's are gone wedge their controller. Only a reboot mends
// that, but nothing may hang on the way there.
TEST_F(Recovery, LongAWedgedControllerHoldsNoProcess) {
    strix_zero_copy(lab(), "send");
    {
        Traffic traffic(a(), b(), "recover", seed());
        ASSERT_TRUE(traffic.progresses());
        inject("quirk wedge on a");
        inject("cap 20000 a");
        ASSERT_TRUE(succeeded(b().run("rmmod strix_rdma")));
        EXPECT_TRUE(traffic.fails(10s));
        traffic.first.signal(SIGKILL);
        EXPECT_NE(traffic.first.wait(10s).status, Result::kTimedOut);
    }
    EXPECT_TRUE(eventually([] { return strix_status(a(), "/state") == "silent"; }));
    EXPECT_TRUE(contains(a().run("strixadm status").out, "controller has hung"));
    EXPECT_TRUE(succeeded(a().run("rmmod strix_rdma", 120s)));
    EXPECT_GT(lab().counters().sum("a.0.wedges"), 0U);
    inject("clear-faults");
    a().power_cycle();
    strix_up(lab());
    EXPECT_TRUE(link_works());
}

// The guests cannot sleep, so this goes through every driver's suspend and resume and no further.
// The lab's own channel to the guest does not survive that, so the other host is checked.
TEST_F(Recovery, LongFromEitherHostsSuspend) {
    inject("quirk wedge on");
    for (uint64_t round = 0; round < kZeroCopyModes.size(); ++round) {
        const bool b_sleeps = round % 2 == 0;
        const Host& sleeper = b_sleeps ? b() : a();
        const size_t logged = sleeper.console().size();
        use_mode_of(round);
        Traffic traffic(b_sleeps ? a() : b(), sleeper, "recover", seed());
        ASSERT_TRUE(traffic.progresses());
        const Job sleep = sleeper.start(
            "echo 1 >/sys/module/suspend/parameters/pm_test_delay && "
            "echo platform >/sys/power/pm_test && echo freeze >/sys/power/state");
        ASSERT_TRUE(eventually(
            [&] { return contains(sleeper.console().substr(logged), "PM: suspend exit"); }));
        EXPECT_TRUE(traffic.fails(10s));
        ASSERT_TRUE(traffic.progresses());
        traffic.first.signal(SIGTERM);
        EXPECT_TRUE(printed(traffic.first.wait(), "verified"));
        EXPECT_EQ(lab().counters().sum("*.tx_unready"), 0U);
        sleeper.power_cycle();
        await_link();
    }
}

}  // namespace
}  // namespace lab
