// SPDX-License-Identifier: GPL-2.0
// Cables come and go, and so do the module and the peer.
#include "harness/discovery.h"
#include "harness/thunderbolt_net.h"
#include "scenarios/outages.h"
#include "scenarios/traffic.h"
#include "scenarios/verbs_program.h"

namespace lab {
namespace {

constexpr const char* kDevice = "/sys/devices/platform/strix_rdma/strix_nhi.0";
constexpr const char* kRecovers = "Load.FailsWithTheLinkAndCarriesOnAfterIt";

void await_lanes(const Host& host, int lanes) {
    host.await("grep -qx " + std::to_string(lanes) + " " + kDevice + "/lanes");
}

void await_state(const Host& host, const std::string& state) {
    EXPECT_TRUE(eventually([&] { return strix_status(host, "/state") == state; }))
        << host.run("strixadm status").describe();
}

std::string gids(const Host& host) {
    return host.output("cat /sys/class/infiniband/*/ports/1/gids/[0-3]");
}

// Linux 6.12 unbinds under the domain's lock and later kernels do not, so one host runs each.
class Lifecycle : public ConnectedScenario {
    Options options() const override {
        return {.kernel = "6.12", .kernel_b = "7.3", .iommu = "intel", .cpus = 2};
    }

  protected:
    static void change_cables_under_load(bool crossed);
    static void expect_a_working_link() {
        for (const Host* host : {&a(), &b()}) {
            await_lanes(*host, 2);
            host->await("ip -4 address show strix0 | grep -q inet");
        }
        const std::string command = "ibv_rc_pingpong -c -n 20 -s 100000 ";
        EXPECT_TRUE(succeeded(run_server_and_client(a().as_user(), command, b().as_user(),
                                                    command + strix_address(a()))));
    }
    static void start_during_discovery(const Host& host) {
        host.output("rmmod strix_rdma");
        run_during_discovery(lab(), host, kStartAsAtBoot);
        ASSERT_NO_THROW(host.await(std::string("grep -qx 2 ") + kDevice + "/lanes", 20s));
        expect_a_working_link();
    }
};

TEST_F(Lifecycle, WithNoOutageAllowedUnpluggingFailsRequestsAndRepluggingReconnects) {
    strix_outage(lab(), 0);
    const std::string before = gids(a()) + gids(b());
    VerbsProgram load(a(), b(), kRecovers);
    ASSERT_TRUE(load.says("running"));
    lab().control("unplug");
    ASSERT_TRUE(load.says("failed as it should", 10s));
    await_state(a(), "no_cable");
    EXPECT_TRUE(printed(b().run("ibv_devinfo"), "PORT_DOWN"));
    lab().control("plug");
    EXPECT_TRUE(load.passes());
    EXPECT_EQ(gids(a()) + gids(b()), before);
    strix_outage(lab(), kDefaultOutage);
}

TEST_F(Lifecycle, UnpluggingPausesTrafficAndStatusShowsTheTimeLeft) {
    const auto seconds_left = [] {
        return parse_count(strix_status(a().as_user(), "/devices/0/pause_seconds_left"));
    };
    Job watcher = a().start("stdbuf -oL ibv_asyncwatch");
    ASSERT_TRUE(watcher.wait_for_output("async event FD"));
    Traffic traffic(a(), b(), "strict", 1);
    ASSERT_TRUE(traffic.progresses());
    const uint64_t sessions = strix_counters(a()).sum("sessions");
    lab().control("unplug");
    ASSERT_TRUE(watcher.wait_for_output("IBV_EVENT_PORT_ERR", 10s));
    const uint64_t left = seconds_left();
    EXPECT_GT(left, kDefaultOutage / 2);
    EXPECT_LE(left, kDefaultOutage);
    for (const char* command : {"strixadm status", "strixadm monitor --count 1 --interval 0.1"}) {
        const Result result = a().as_user().run(command);
        EXPECT_TRUE(contains(result.out, "paused")) << result.describe();
    }
    EXPECT_TRUE(eventually([&] { return seconds_left() < left; }, 5s));
    lab().control("plug");
    EXPECT_TRUE(watcher.wait_for_output("IBV_EVENT_PORT_ACTIVE"));
    ASSERT_TRUE(traffic.progresses());
    EXPECT_TRUE(traffic.stops());
    EXPECT_EQ(seconds_left(), 0U);
    EXPECT_EQ(strix_counters(a()).sum("sessions"), sessions);
}

TEST_F(Lifecycle, LongVerifiedTrafficOutlastsOutagesInEveryZeroCopyMode) {
    Traffic traffic(a(), b(), "strict", 1);
    for (const std::string& mode : kZeroCopyModes) {
        SCOPED_TRACE(mode);
        strix_zero_copy(lab(), mode);
        ASSERT_TRUE(traffic.progresses());
        ASSERT_NO_FATAL_FAILURE(run_through_outages(lab(), traffic.first));
    }
    strix_zero_copy(lab(), "send");
    EXPECT_TRUE(traffic.progresses());
    EXPECT_TRUE(traffic.stops());
}

TEST_F(Lifecycle, LongRequestsFailOnlyOnceTheOutageLimitHasPassed) {
    constexpr std::chrono::seconds kLimit{5};
    strix_outage(lab(), kLimit.count());
    Traffic traffic(a(), b(), "recover", 1);
    ASSERT_TRUE(traffic.progresses());
    const Time start = Clock::now();
    lab().control("unplug");
    ASSERT_TRUE(traffic.fails(kLimit + 10s));
    // The guest's clock and ours need not agree exactly.
    EXPECT_GT(Clock::now() - start, kLimit - 500ms);
    EXPECT_EQ(strix_status(a(), "/devices/0/pause_seconds_left"), "0");
    lab().control("plug");
    ASSERT_TRUE(traffic.progresses());
    EXPECT_TRUE(traffic.stops());
    strix_outage(lab(), kDefaultOutage);
}

TEST_F(Lifecycle, LongAPauseHoldsUpNeitherSigkillNorDown) {
    const std::vector<std::pair<std::function<void()>, std::function<void()>>> outages{
        {[] { lab().control("unplug"); }, [] { lab().control("plug"); }},
        {[] { b().freeze(); }, [] { b().thaw(); }},
    };
    for (const auto& [begin, end] : outages) {
        strix_zero_copy(lab(), "direct");
        Traffic killed(a(), b(), "strict", 1);
        Traffic forced(b(), a(), "strict", 1);
        ASSERT_TRUE(killed.progresses());
        ASSERT_TRUE(forced.progresses());
        begin();
        a().await(kIsPaused, 15s);
        killed.first.signal(SIGKILL);
        EXPECT_EQ(killed.first.wait(20s).status, 128 + SIGKILL);
        EXPECT_TRUE(succeeded(a().run(kIsPaused)));
        EXPECT_TRUE(succeeded(a().run("strixadm down --force", 30s)));
        EXPECT_FALSE(a().run("test -e /sys/module/strix_rdma").ok());
        forced.second.signal(SIGKILL);
        EXPECT_NE(forced.second.wait(10s).status, Result::kTimedOut);
        expect_no_pinned_page(a());
        end();
        // A has lost the session, so B need not wait for the limit.
        ASSERT_TRUE(succeeded(a().run("strixadm up --wait")));
        EXPECT_TRUE(failed_with(forced.first.wait(10s), "a request failed"));
        expect_a_working_link();
    }
    strix_zero_copy(lab(), "send");
}

void Lifecycle::change_cables_under_load(bool crossed) {
    VerbsProgram load(a(), b(), "Load.NeverFails");
    ASSERT_TRUE(load.says("running"));
    const Counts sessions = strix_counters(a());
    const auto carries = [](const std::string& port) {
        const Counts before = lab().counters();
        return eventually([&] {
            return (lab().counters() - before).sum("a." + port + ".ring[12].tx_bytes") > 1'000'000;
        });
    };
    lab().control(crossed ? "plug 1 0" : "plug 1 1");
    await_lanes(a(), 4);
    EXPECT_TRUE(carries("1"));
    lab().control("unplug 0");
    await_lanes(a(), 2);
    EXPECT_TRUE(carries("1"));
    lab().control(crossed ? "plug 0 1" : "plug 0 0");
    await_lanes(a(), 4);
    lab().control("unplug 1");
    EXPECT_TRUE(carries("0"));
    EXPECT_TRUE(load.stops());
    EXPECT_EQ((strix_counters(a()) - sessions).sum("sessions"), 0U);
    EXPECT_EQ(a().output("ls /sys/class/infiniband"), "strix0");
}

TEST_F(Lifecycle, ASecondCableJoinsAndEitherCanBePulledUnderLoad) {
    change_cables_under_load(false);
}

TEST_F(Lifecycle, LongCrossedCablesComeAndGoUnderDirectPlacement) {
    const auto move_cable = [](const std::string& ports) {
        lab().control("unplug");
        await_lanes(a(), 0);
        await_lanes(b(), 0);
        lab().control("plug " + ports);
        expect_a_working_link();
    };
    strix_zero_copy(lab(), "direct");
    move_cable("0 1");
    change_cables_under_load(true);
    move_cable("0 0");
    EXPECT_GT(strix_counters(a()).sum("placed_bytes"), 1'000'000U);
    strix_zero_copy(lab(), "send");
}

TEST_F(Lifecycle, ADmaBufIsSentInEveryZeroCopyModeThroughTheIommu) {
    for (const auto& [mode, counter] :
         {std::pair{"off", "copied_bytes"}, std::pair{"direct", "placed_bytes"},
          std::pair{"send", "zero_copy_bytes"}}) {
        strix_zero_copy(lab(), mode);
        const Counts before = strix_counters(a());
        for (int i = 0; i < 2; ++i) {
            EXPECT_TRUE(VerbsProgram(a(), b(), "Transfer.ADmaBuf*").passes());
        }
        EXPECT_GT((strix_counters(a()) - before).sum(counter), 490'000U) << mode;
    }
}

TEST_F(Lifecycle, PagesInADirectRingAreTakenBackFromASilentPeer) {
    strix_zero_copy(lab(), "direct");
    lab().control("cap 1000000 b");
    const std::string command = "ib_write_bw -F -s 4194304 -n 5 ";
    const Counts own = strix_counters(a());
    const Counts before = lab().counters();
    Job server = a().start("exec " + command);
    ASSERT_TRUE(eventually([] { return a().listens_on(kVerbsExchangePort); }));
    Job client = b().start("exec " + command + strix_address(a()));
    ASSERT_TRUE(eventually(
        [&] { return (lab().counters() - before).sum("b.0.ring2.tx_bytes") > 500'000; }));
    b().freeze();
    server.signal(SIGKILL);
    EXPECT_EQ(server.wait(20s).status, 128 + SIGKILL);
    EXPECT_EQ((strix_counters(a()) - own).sum("ring_restarts"), 1U);
    b().thaw();
    lab().control("cap 0");
    client.signal(SIGKILL);
    client.wait();
    // Any DMA into the pages that were let go would now be a fault.
    expect_a_working_link();
    strix_zero_copy(lab(), "send");
}

TEST_F(Lifecycle, ALaneThatCarriesNothingIsLeftOutUntilItWorksAgain) {
    VerbsProgram load(a(), b(), "Load.NeverFails");
    ASSERT_TRUE(load.says("running"));
    lab().control("loss 100 1 a.0.ring1");
    a().await("grep -qx 1 /sys/bus/thunderbolt/drivers/strix_rdma/*/strix/dead_lanes");
    EXPECT_TRUE(printed(a().run("strixadm status"), "1 dead"));
    lab().control("loss 0");
    await_lanes(a(), 2);
    EXPECT_TRUE(load.stops());
}

TEST_F(Lifecycle, DownNamesWhoUsesTheDeviceAndForceEndsThem) {
    const std::string address = strix_address(a());
    VerbsProgram load(a(), b(), "Load.NeverFails");
    ASSERT_TRUE(load.says("running"));
    const Counts before = lab().counters();
    EXPECT_TRUE(failed_with(a().run("strixadm down"), "verbs"));
    EXPECT_TRUE(succeeded(a().run("strixadm down --force")));
    EXPECT_TRUE(load.says("FAILED"));
    EXPECT_FALSE(a().run("test -e /sys/module/strix_rdma").ok());
    await_state(b(), "peer_not_running");
    EXPECT_EQ((lab().counters() - before).sum("*.tx_unready"), 0U);
    // B begins to resolve A's address, and will not ask again by itself.
    b().output("address=" + quote(address) + R"(
        interval=/proc/sys/net/ipv4/neigh/strix0/retrans_time_ms
        echo 600000 >$interval
        ip neighbour flush dev strix0
        echo >/dev/udp/$address/9
        echo 1000 >$interval
        ip neighbour show $address | grep INCOMPLETE)");
    EXPECT_TRUE(succeeded(a().as_user().run("sudo strixadm up --wait")));
    EXPECT_TRUE(succeeded(b().run("ping -c 1 -w 5 " + quote(address))));
    expect_a_working_link();
}

TEST_F(Lifecycle, EitherHostCanReload) {
    const std::string address = strix_address(a());
    for (const Host* host : {&b(), &a()}) {
        EXPECT_TRUE(succeeded(host->run("strixadm reload")));
        expect_a_working_link();
    }
    EXPECT_EQ(strix_address(a()), address);
}

TEST_F(Lifecycle, AHostThatStartsDuringDiscoveryIsFound) {
    start_during_discovery(b());
}

TEST_F(Lifecycle, LongAHostOnTheOldestKernelThatStartsDuringDiscoveryIsFound) {
    start_during_discovery(a());
}

TEST_F(Lifecycle, WithNoOutageAllowedAFrozenPeerFailsRequestsAndComesBack) {
    strix_outage(lab(), 0);
    const std::string command = "ib_write_bw -F -s 1048576 -D 60 -u 0 ";
    const Job server = b().start(command);
    ASSERT_TRUE(eventually([] { return b().listens_on(kVerbsExchangePort); }));
    const Counts before = lab().counters();
    Job client = a().start(command + strix_address(b()));
    ASSERT_TRUE(eventually(
        [&] { return (lab().counters() - before).sum("a.0.ring[12].tx_bytes") > 5'000'000; }));
    b().freeze();
    EXPECT_TRUE(failed_with(client.wait(15s), "Completion with error"));
    EXPECT_TRUE(printed(a().run("ibv_devinfo"), "PORT_DOWN"));
    b().thaw();
    b().run("pkill ib_write_bw");
    expect_a_working_link();
    strix_outage(lab(), kDefaultOutage);
}

TEST_F(Lifecycle, TheControllersDriverCanBeUnbound) {
    for (const Host* host : {&a(), &b()}) {
        const std::string controller =
            host->output("basename $(readlink -f /sys/bus/thunderbolt/devices/domain0/..)");
        const std::string driver = " >/sys/bus/pci/drivers/thunderbolt/";
        ASSERT_TRUE(succeeded(host->run("echo " + controller + driver + "unbind")));
        EXPECT_TRUE(printed(host->run("ibv_devinfo"), "PORT_DOWN"));
        // Later kernels keep the old cable's devices, whose names a new binding would need.
        if (host->output("uname -r").starts_with("6.")) {
            ASSERT_TRUE(succeeded(host->run("echo " + controller + driver + "bind")));
            expect_a_working_link();
        }
    }
    a().await(std::string("grep -qvx active ") + kDevice + "/state");
    EXPECT_TRUE(succeeded(run_on_both(a(), b(), "strixadm down")));
}

class Admin : public Scenario {
    Options options() const override { return {.cables = "none"}; }

  protected:
    static bool has_cable() { return contains(lab().control("links"), " b."); }
    // Does nothing if an earlier case has left the hosts connected.
    static void connect() {
        if (!has_cable()) {
            lab().control("plug");
        }
        strix_up(lab());
    }
    static void finish_in_every_mode(Traffic& traffic) {
        for (const std::string& mode : kZeroCopyModes) {
            strix_zero_copy(lab(), mode);
            EXPECT_TRUE(traffic.progresses()) << mode;
        }
        strix_zero_copy(lab(), "send");
        EXPECT_TRUE(traffic.stops());
    }
};

TEST_F(Admin, LoopbackWorksWithNoCableAndTheDeviceIsForItsGroup) {
    EXPECT_TRUE(succeeded(a().as_user().run("sudo strixadm up --dry-run")));
    EXPECT_FALSE(a().run("test -e /sys/module/strix_rdma").ok());
    ASSERT_TRUE(succeeded(a().as_user().run("sudo strixadm up")));
    await_state(a(), "no_cable");
    EXPECT_TRUE(printed(a().as_user().run("strixadm selftest --loopback"), "loopback"));
    EXPECT_FALSE(a().as_user().run("strixadm selftest").ok());
    EXPECT_FALSE(a().run("strixadm up --wait=1").ok());
    EXPECT_EQ(a().output("stat -c '%a %G' /dev/infiniband/uverbs0"), "660 rdma");
    EXPECT_FALSE(a().run("setpriv --reuid=65534 --clear-groups ibv_devinfo").ok());
}

TEST_F(Admin, ALaterCableAndALaterPeerConnectByThemselves) {
    ASSERT_TRUE(succeeded(a().run("strixadm up")));
    lab().control("plug 1 0");
    await_state(a(), "peer_not_running");
    ASSERT_TRUE(succeeded(b().as_user().run("sudo strixadm up --wait")));
    EXPECT_TRUE(succeeded(b().run("ping -c 1 -w 10 -s 8000 " + strix_address(a()))));
}

TEST_F(Admin, ARenamedDeviceStillWorks) {
    connect();
    ASSERT_TRUE(succeeded(a().run("rdma dev set strix0 name foo")));
    EXPECT_TRUE(printed(a().as_user().run("ibv_devinfo"), "PORT_ACTIVE"));
    EXPECT_EQ(strix_status(a(), "/devices/0/name"), "foo");
    EXPECT_TRUE(succeeded(a().run("rdma dev set foo name strix0")));
}

TEST_F(Admin, AChosenAddressAndMtuAreUsedAndSurviveAReboot) {
    const std::string mtu = "cat /sys/class/net/strix0/mtu";
    connect();
    ASSERT_TRUE(succeeded(a().as_user().run("sudo strixadm up --mtu 16000")));
    ASSERT_TRUE(succeeded(a().as_user().run("sudo strixadm up --wait --address 172.31.9.5/30")));
    EXPECT_EQ(a().output(mtu), "16000");
    EXPECT_TRUE(eventually([] { return strix_address(b()) == "172.31.9.6"; }));
    a().reboot();
    b().await("ping -c 1 -w 2 172.31.9.5", 120s);
    a().as_user().await("ibv_devinfo | grep -q PORT_ACTIVE");
    EXPECT_EQ(a().output(mtu), "16000");

    ASSERT_TRUE(succeeded(a().as_user().run("sudo strixadm up --wait --address auto --mtu 9000")));
    EXPECT_FALSE(a().run("grep -F 172.31.9.5 /etc/strix-rdma/strix-rdma.conf").ok());
    b().await("ping -c 1 -w 2 " + strix_address(a()));
}

TEST_F(Admin, AClonedHostIsRefusedWithTheFix) {
    connect();
    ASSERT_TRUE(succeeded(b().run("strixadm down")));
    const std::string id = a().output("cat /sys/devices/platform/strix_rdma/host_id");
    b().output("sed -i -E 's/[0-9a-f]{32}/" + id + "/' /etc/strix-rdma/*.conf");
    EXPECT_TRUE(failed_with(b().run("strixadm up --wait"), "--new-host-id"));
    EXPECT_TRUE(succeeded(b().run("strixadm up --new-host-id")));
    // To A, that is a host which it has never met.
    a().await("grep -qx unpaired /sys/bus/thunderbolt/drivers/strix_rdma/*/strix/state");
    strix_up(lab());
}

TEST_F(Admin, ThunderboltNetKeepsItsRingOnlyIfItHasAnAddress) {
    connect();
    strix_down(lab());
    thunderbolt_net_up(lab());
    EXPECT_TRUE(printed(strix_up(lab()).a, "thunderbolt"));
    await_lanes(a(), 1);
    Traffic on_one_lane(a(), b(), "strict", 1);
    EXPECT_TRUE(succeeded(b().run("ping -c 1 -w 10 " + kThunderboltNetA)));
    EXPECT_TRUE(succeeded(b().run("ping -c 1 -w 10 " + strix_address(a()))));
    finish_in_every_mode(on_one_lane);

    strix_down(lab());
    run_on_both(a(), b(), "ip -4 address flush thunderbolt0").checked();
    strix_up(lab());
    await_lanes(a(), 2);
    Traffic on_two_lanes(a(), b(), "strict", 1);
    finish_in_every_mode(on_two_lanes);
    strix_down(lab());
    EXPECT_TRUE(succeeded(run_on_both(a(), b(), "test -e /sys/module/thunderbolt_net")));
}

TEST_F(Admin, LongThunderboltNetThatComesLaterIsToldWhoHoldsTheRings) {
    connect();
    await_lanes(a(), 2);
    Traffic traffic(a(), b(), "strict", 1);
    ASSERT_TRUE(traffic.progresses());
    run_on_both(a(), b(), "modprobe thunderbolt_net").checked();
    for (const Host* host : {&a(), &b()}) {
        host->await("test -e /sys/class/net/thunderbolt0");
    }
    EXPECT_TRUE(contains(a().run("strixadm status").out, "strix-rdma holds both ring pairs"));
    EXPECT_TRUE(succeeded(b().run("ping -c 1 -w 10 " + strix_address(a()))));
    finish_in_every_mode(traffic);

    EXPECT_TRUE(succeeded(run_on_both(
        a(), b(), "ip address add 198.18.0.9/32 dev thunderbolt0 && strixadm up --lanes 1")));
    thunderbolt_net_up(lab());
    strix_up(lab());
    await_lanes(a(), 1);
    EXPECT_TRUE(succeeded(b().run("ping -c 1 -w 10 " + strix_address(a()))));
    thunderbolt_net_down(lab());
    strix_up(lab(), "--lanes 2");
}

class NoController : public Scenario {
    Options options() const override { return {.controller = false}; }
};

TEST_F(NoController, LoopbackStillWorks) {
    ASSERT_TRUE(succeeded(a().as_user().run("sudo strixadm up")));
    await_state(a(), "no_controller");
    EXPECT_TRUE(printed(a().as_user().run("strixadm selftest --loopback"), "loopback"));
}

}  // namespace
}  // namespace lab
