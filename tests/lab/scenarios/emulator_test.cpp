// SPDX-License-Identifier: GPL-2.0
// The check on the emulator is that the kernel's own thunderbolt-net runs over it. No case here
// runs the product, so all are long ones.
#include <gmock/gmock.h>

#include <set>

#include "harness/thunderbolt_net.h"
#include "scenarios/scenario.h"

namespace lab {
namespace {

using testing::AllOf;
using testing::Ge;
using testing::HasSubstr;
using testing::Le;

Result ping(const Host& from, const std::string& options) {
    return from.run("ping -q " + options + " " + kThunderboltNetA);
}

// The shortest round trip in ping's summary, in milliseconds.
double fastest_reply(const Result& result) {
    const std::string times = result.checked().substr(result.out.rfind("= ") + 2);
    return parse_number(times.substr(0, times.find('/')));
}

class Emulator : public Scenario {
  protected:
    Options options() const override {
        return {.kernel = "7.3", .kernel_b = "6.12", .packages = "none"};
    }
    void prepare() override {
        run_on_both(a(), b(), "sysctl -qw net.ipv6.conf.{all,default}.disable_ipv6=1").checked();
        thunderbolt_net_up(lab());
    }
};

TEST_F(Emulator, LongHostsFindEachOtherAndBondTheirWireLanes) {
    EXPECT_EQ(a().output("cat /sys/bus/thunderbolt/devices/?-2/device_name"), "host-b");
    EXPECT_EQ(b().output("cat /sys/bus/thunderbolt/devices/?-2/device_name"), "host-a");
    EXPECT_EQ(a().output("cat /sys/bus/thunderbolt/devices/?-2/{rx_lanes,rx_speed}"),
              "2\n20.0 Gb/s");
    EXPECT_EQ(lab().control("links"), "a.0 b.0 bonded\na.1 unplugged\n");
}

TEST_F(Emulator, LongEveryPortHasItsOwnIdentity) {
    const Pair ids = run_on_both(a(), b(), "cat /sys/bus/thunderbolt/devices/?-0/unique_id");
    const Words all = split_words(ids.checked().a.out + ids.b.out);
    EXPECT_EQ(std::set(all.begin(), all.end()).size(), 4U) << ids.describe();
}

TEST_F(Emulator, LongCountsTheFramesOfPings) {
    const Counts before = lab().counters();
    EXPECT_TRUE(printed(ping(b(), "-c 20 -i 0.02 -s 8000"), " 0% packet loss"));
    const Counts moved = lab().counters() - before;
    // Each packet takes two frames, and ARP may add a few.
    EXPECT_THAT(moved.sum("b.0.ring1.tx_frames"), AllOf(Ge(40U), Le(44U)));
    EXPECT_THAT(moved.sum("b.0.ring1.tx_bytes"), AllOf(Ge(160'000U), Le(162'000U)));
    EXPECT_EQ(moved.sum("a.0.ring1.rx_bytes"), moved.sum("b.0.ring1.tx_bytes"));
    EXPECT_EQ(moved.sum("b.0.ring1.tx_doorbells"), moved.sum("b.0.ring1.tx_frames"));
    EXPECT_GT(moved.sum("a.0.interrupts"), 0U);
    EXPECT_GT(moved.sum("a.0.register_reads"), 0U);
    EXPECT_EQ(moved.sum("*.ring2.?x_frames") + moved.sum("?.1.ring[12].?x_frames"), 0U);
}

TEST_F(Emulator, LongCarriesTcpAndCapsARing) {
    constexpr double kCap = 1'000'000;
    EXPECT_GT(tcp_rate(lab(), kThunderboltNetA, 2), 2 * kCap);
    lab().control("cap 1000000 b.0.ring1");
    EXPECT_THAT(tcp_rate(lab(), kThunderboltNetA, 4), AllOf(Ge(0.7 * kCap), Le(1.02 * kCap)));
    lab().control("cap 0");
}

TEST_F(Emulator, LongLosesTheSameFramesForTheSameSeed) {
    // With no ARP, the ring carries the pings and nothing else.
    const std::string pin = "ip neighbour change $(ip neighbour | cut -d' ' -f1-5) nud permanent";
    ASSERT_TRUE(succeeded(run_on_both(a(), b(), pin)));
    const auto answered = [](const std::string& seed) {
        lab().control("loss 25 " + seed + " b");
        const Counts before = lab().counters();
        const Words replies = split_lines(b().output(
            "ping -c 100 -i 0.02 -W 1 " + kThunderboltNetA + " | grep -o 'icmp_seq=[0-9]*'"));
        const uint64_t lost = (lab().counters() - before).sum("*.tx_lost");
        EXPECT_THAT(lost, AllOf(Ge(10U), Le(40U)));
        EXPECT_EQ(replies.size(), 100 - lost);
        return replies;
    };
    const Words first = answered("7");
    EXPECT_EQ(answered("7"), first);
    EXPECT_NE(answered("8"), first);
    lab().control("loss 0");
}

TEST_F(Emulator, LongDelaysFrames) {
    lab().control("delay 50000");
    EXPECT_THAT(fastest_reply(ping(b(), "-c 5 -i 0.2")), AllOf(Ge(100), Le(150)));
    lab().control("delay 0");
    EXPECT_LT(fastest_reply(ping(b(), "-c 5 -i 0.05")), 50);
}

// thunderbolt-net has end-to-end flow control on its RX ring alone.
TEST_F(Emulator, LongWithholdsCreditsFromRingsWithFlowControl) {
    for (const std::string quirk : {"e2e-needs-both-rings", "e2e-no-credits"}) {
        const Counts before = lab().counters();
        lab().control("quirk " + quirk + " on b");
        EXPECT_TRUE(failed_with(ping(b(), "-c 1 -W 0.5"), "100% packet loss")) << quirk;
        EXPECT_EQ((lab().counters() - before).sum("b.0.ring1.tx_starved"), 1U) << quirk;
        lab().control("clear-faults");
        EXPECT_TRUE(succeeded(ping(b(), "-c 1 -W 5"))) << quirk;
    }
}

TEST_F(Emulator, LongAFrozenHostKeepsItsLink) {
    a().freeze();
    EXPECT_TRUE(failed_with(ping(b(), "-c 1 -W 1"), "100% packet loss"));
    EXPECT_THAT(lab().control("links"), HasSubstr("bonded"));
    a().thaw();
    EXPECT_TRUE(succeeded(ping(b(), "-c 1 -W 5")));
}

TEST_F(Emulator, LongUnplugsAndReplugsIntoAnotherPort) {
    lab().control("unplug");
    a().await("! test -e /sys/class/net/thunderbolt0");
    b().await("! test -e /sys/class/net/thunderbolt0");
    lab().control("plug 0 1");
    const Counts before = lab().counters();
    thunderbolt_net_up(lab());
    const Counts moved = lab().counters() - before;
    EXPECT_GT(moved.sum("b.1.ring1.rx_frames"), 0U);
    EXPECT_EQ(moved.sum("b.0.ring1.rx_frames"), 0U);
}

TEST_F(Emulator, LongRefusesBadCommands) {
    for (const char* command : {"loss", "loss 101", "cap fast", "cap 1 c", "plug 2", "plug 1 1",
                                "links now", "explode"}) {
        EXPECT_THROW(lab().control(command), std::runtime_error) << command;
    }
}

// The rest check the harness, here so as to share the boot.

TEST_F(Emulator, LongCommandsGiveTheirOutputAndStatus) {
    const Result result = a().as_user().run("id -un; sudo id -un >&2; exit 3");
    EXPECT_EQ(result.out, "tester\n");
    EXPECT_EQ(result.err, "root\n");
    EXPECT_EQ(result.status, 3);
    EXPECT_EQ(a().run("head -c 1000000 /dev/zero").out.size(), 1'000'000U);
    const std::string awkward = "it's $(a) \"b\" \\ *";
    EXPECT_EQ(a().output("printf %s " + quote(awkward)), awkward);
}

TEST_F(Emulator, LongCommandsRunTogetherAndCanBeEnded) {
    Job job = a().start("echo started; sleep 100");
    ASSERT_TRUE(job.wait_for_output("started"));
    EXPECT_EQ(a().run("sleep 101", 1s).status, Result::kTimedOut);
    EXPECT_TRUE(job.is_running());
    job.signal();
    EXPECT_EQ(job.wait().status, 128 + SIGTERM);
    a().await("! pgrep -x sleep");
}

TEST_F(Emulator, LongGuestsHaveNoOtherNetwork) {
    EXPECT_EQ(a().output("ls /sys/class/net"), "lo\nthunderbolt0");
    EXPECT_EQ(a().output("ip route show default"), "");
}

TEST_F(Emulator, LongADmaFaultIsAProblem) {
    // With the driver gone from A's spare NHI, start its first TX ring at an address beyond RAM.
    a().output(R"(set -e
        nhi=$(lspci -Dnd 1022:158e | cut -d' ' -f1)
        echo "$nhi" >/sys/bus/pci/drivers/thunderbolt/unbind
        setpci -s "$nhi" COMMAND=6:6
        read -r bar _ <"/sys/bus/pci/devices/$nhi/resource"
        for write in 4=0x7000 12=16 0x19800=0x80000000 8=0x10000; do
            busybox devmem $((bar + ${write%=*})) 32 "${write#*=}"
        done)");
    EXPECT_THAT(lab().take_problems(), HasSubstr("DMA fault on a.1, TX ring 0"));
}

TEST_F(Emulator, LongACrashIsAProblemAndFilesSurviveIt) {
    b().output("echo kept >/root/file && sync");
    EXPECT_EQ(b().run("echo c >/proc/sysrq-trigger").status, Result::kGuestDown);
    EXPECT_THAT(lab().take_problems(), HasSubstr("Kernel panic"));
    b().power_cycle();
    EXPECT_EQ(b().output("cat /root/file"), "kept");
    thunderbolt_net_up(lab());
}

}  // namespace
}  // namespace lab
