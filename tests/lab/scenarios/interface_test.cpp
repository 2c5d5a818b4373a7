// SPDX-License-Identifier: GPL-2.0
// The interface and its port under the usual tools, as on any RoCE adapter.
#include "scenarios/tools.h"

namespace lab {
namespace {

const std::string kPort = "/sys/class/infiniband/strix0/ports/1/";

class Interface : public ConnectedScenario {
    Options options() const override { return {.kernel = "7.2", .kernel_b = "6.12"}; }

  protected:
    // Runs a script on both hosts, with $N 1 on `a` and 2 on `b`.
    static void on_both(const std::string& script) {
        Job first = a().start("set -e; N=1; " + script);
        const Result second = b().run("set -e; N=2; " + script);
        Pair{.a = first.wait(), .b = second}.checked();
    }
    static void await_port(const std::string& state) {
        for (const Host& host : {a(), b()}) {
            host.await("grep -q " + state + " " + kPort + "state", 30s);
        }
    }
    // The core fills the table some time after an address is added.
    static void await_gid(const Host& host, const std::string& address) {
        host.await("ibv_devinfo -v | grep -qF " + quote(address + ", RoCE v2"), 30s);
    }
    // The lowest index that belongs to that interface.
    static std::string gid_index(const Host& host, const std::string& interface) {
        const std::string find = "cd " + kPort + "gid_attrs/ndevs && grep -slx " + interface +
                                 " $(ls -v) | head -n 1 | grep .";
        host.await(find, 30s);
        return host.output(find);
    }
    static Counts port_counters(const Host& host) {
        return Counts(host.output("cd " + kPort + "counters && grep . * | tr : ' '"));
    }

    // From `b` to `a`. `prefix` runs the server in a namespace.
    static testing::AssertionResult rping(const std::string& server, const std::string& client,
                                          const std::string& prefix = "") {
        await_gid(a(), server);
        await_gid(b(), client);
        b().await("ping -c 1 -W 1 -I " + client + " " + server, 30s);
        Job serving = a().start(prefix + "rping -s -C 3 -V -a " + server);
        a().await("rdma resource show cm_id | grep -q LISTEN", 30s);
        const Result result = b().run("rping -c -C 3 -V -a " + server + " -I " + client, 20s);
        return succeeded(Pair{.a = serving.wait(result.ok() ? 30s : 1s), .b = result});
    }
    static testing::AssertionResult rping() {
        return rping(strix_address(a()), strix_address(b()));
    }
    static testing::AssertionResult pingpong(const std::string& command) {
        return succeeded(
            run_server_and_client(a(), command, b(), command + " " + strix_address(a()), 30s));
    }
};

TEST_F(Interface, HasTheStandardCounters) {
    constexpr uint64_t kBytes = 16 * 65536;
    const Counts a_before = port_counters(a());
    const Counts b_before = port_counters(b());
    const std::string command = "ib_write_bw -F -s 65536 -n 16";
    ASSERT_TRUE(
        succeeded(run_server_and_client(a(), command, b(), command + " " + strix_address(a()))));
    const Counts received = port_counters(a()) - a_before;
    const Counts sent = port_counters(b()) - b_before;

    // Data counts in words of four octets, and includes headers.
    EXPECT_GT(sent.sum("port_xmit_data"), kBytes / 4);
    EXPECT_LT(sent.sum("port_xmit_data"), kBytes / 4 * 102 / 100);
    EXPECT_EQ(received.sum("port_rcv_data"), sent.sum("port_xmit_data"));
    EXPECT_LT(sent.sum("port_rcv_data"), kBytes / 400);
    EXPECT_GE(sent.sum("port_xmit_packets"), 16U);
    EXPECT_EQ(received.sum("port_rcv_packets"), sent.sum("port_xmit_packets"));
    EXPECT_EQ(sent.sum("unicast_xmit_packets"), sent.sum("port_xmit_packets"));
    EXPECT_EQ(received.sum("unicast_rcv_packets"), received.sum("port_rcv_packets"));
    EXPECT_EQ(received.sum("*error*") + received.sum("multicast_*"), 0U);
    EXPECT_EQ(a().output("cd /sys/class/infiniband/strix0 && cat hca_type board_id"),
              "strix-rdma\nUSB4");
}

TEST_F(Interface, CountsMulticastApart) {
    const Counts a_before = port_counters(a());
    const Counts b_before = port_counters(b());
    b().output("mckey -m 239.1.2.3 -s -C 5 -b " + strix_address(b()));
    EXPECT_EQ((port_counters(b()) - b_before).sum("multicast_xmit_packets"), 5U);
    EXPECT_TRUE(eventually(
        [&] { return (port_counters(a()) - a_before).sum("multicast_rcv_packets") == 5; }, 10s));
    EXPECT_EQ((port_counters(a()) - a_before).sum("unicast_rcv_packets"), 0U);
}

TEST_F(Interface, AnswersEthtool) {
    EXPECT_TRUE(printed(a().run("ethtool strix0"), "Speed: 40000Mb/s"));
    EXPECT_TRUE(printed(a().run("ethtool -i strix0"), "driver: strix_rdma"));
    EXPECT_TRUE(printed(a().run("ethtool -T strix0"), "software-transmit"));
}

TEST_F(Interface, HasOffloadsAndDeliversTheSameBytesWithoutThem) {
    const std::string features = "\n" + b().output("ethtool -k strix0");
    for (const std::string name : {"scatter-gather", "tx-checksumming", "rx-checksumming",
                                   "tcp-segmentation-offload", "generic-receive-offload"}) {
        EXPECT_TRUE(contains(features, "\n" + name + ": on")) << name << features;
    }

    on_both(R"(ip address add 2001:db8::$N/64 dev strix0 nodad
        ip link add v10 link strix0 up type vlan id 10
        ip address add 192.0.2.$N/24 dev v10
        ip address add 2001:db8:10::$N/64 dev v10 nodad)");
    // Each answers with the digest of what it received.
    const Job tcp = a().start("socat -t 20 TCP6-LISTEN:5001,ipv6only=0,reuseaddr,fork EXEC:md5sum");
    const Job udp =
        a().start("socat -t 20 -b 65536 UDP6-RECVFROM:5001,ipv6only=0,fork EXEC:md5sum");
    a().await("(($(ss -Hltun sport = 5001 | wc -l) == 2))");
    // The larger datagram is fragmented.
    b().output("for size in 1000003 7001 20001; do head -c $size /dev/urandom >/tmp/$size; done");
    const std::string send_all = "addresses=(" + strix_address(a()) + R"sh( 192.0.2.1
            '[2001:db8::1]' '[2001:db8:10::1]')
        for address in "${addresses[@]}"; do
            for message in TCP:1000003 UDP:7001 UDP:20001; do
                file=/tmp/${message#*:}
                digest=$(socat -t 20 -b 65536 - "${message%:*}:$address:5001,readbytes=32" <$file)
                [[ "$digest  -" == "$(md5sum <$file)" ]] || { echo "$address $message"; exit 1; }
            done
        done)sh";
    const auto set_offloads = [](const Host& host, const std::string& state) {
        EXPECT_TRUE(succeeded(
            host.run("s=" + state + "; ethtool -K strix0 sg $s tx $s rx $s tso $s gro $s")));
    };
    EXPECT_TRUE(succeeded(b().run(send_all))) << "with offloads";
    EXPECT_TRUE(succeeded(
        b().run("grep -qvx 0 /sys/class/net/strix0/queues/tx-*/byte_queue_limits/limit")));
    // A now verifies the checksums that B has left to its interface.
    set_offloads(a(), "off");
    EXPECT_TRUE(succeeded(b().run(send_all))) << "with the sender's offloads only";
    set_offloads(b(), "off");
    EXPECT_TRUE(succeeded(b().run(send_all))) << "without offloads";

    set_offloads(a(), "on");
    set_offloads(b(), "on");
    on_both("ip link delete v10; ip address delete 2001:db8::$N/64 dev strix0");
}

TEST_F(Interface, CarriesRdmaOverVlans) {
    on_both(R"(ip link add v10 link strix0 up type vlan id 10
        ip address add 192.0.2.$N/24 dev v10
        ip address add 2001:db8:10::$N/64 dev v10 nodad)");
    EXPECT_TRUE(rping("192.0.2.1", "192.0.2.2"));
    EXPECT_TRUE(rping("2001:db8:10::1", "2001:db8:10::2"));
    on_both("ip link delete v10");
}

TEST_F(Interface, TakesNoDatagramFromAnotherVlan) {
    b().output("ip link add v10 link strix0 up type vlan id 10");
    const std::string tagged = "ibv_ud_pingpong -n 1 -g " + gid_index(b(), "v10") + " ";
    const Counts before = strix_counters(a());
    {
        const Job server = a().start("ibv_ud_pingpong -n 1 -g 0");
        ASSERT_TRUE(eventually([] { return a().listens_on(kVerbsExchangePort); }));
        Job client = b().start(tagged + strix_address(a()));
        EXPECT_TRUE(eventually(
            [&] { return (strix_counters(a()) - before).sum("dropped_messages") == 1; }, 20s));
        EXPECT_TRUE(client.is_running());
    }
    a().output("ip link add v10 link strix0 up type vlan id 10");
    EXPECT_TRUE(
        succeeded(run_server_and_client(a(), "ibv_ud_pingpong -n 1 -g " + gid_index(a(), "v10"),
                                        b(), tagged + strix_address(a()))));
    on_both("ip link delete v10");
}

// The client's host has the server's address too, on another VLAN, so this is not loopback.
TEST_F(Interface, KeepsTheAddressesOfVlansApart) {
    on_both(R"(ip netns add other
        ip link add v10 link strix0 up type vlan id 10
        ip address add 192.0.2.$N/24 dev v10
        ip link add v20 link strix0 netns other type vlan id 20
        ip -n other link set v20 up
        ip -n other address add 192.0.2.$((3 - N))/24 dev v20)");
    for (const Host& host : {a(), b()}) {
        await_gid(host, "192.0.2.1");
        await_gid(host, "192.0.2.2");
    }
    EXPECT_TRUE(rping("192.0.2.1", "192.0.2.2"));
    on_both("ip link delete v10; ip -n other link delete v20; ip netns delete other");
}

TEST_F(Interface, CarriesRdmaOverMacvlanAndIpvlan) {
    for (const std::string type : {"macvlan mode bridge", "ipvlan mode l2"}) {
        on_both("ip link add upper link strix0 up type " + type +
                "; ip address add 192.0.2.$N/24 dev upper");
        EXPECT_TRUE(rping("192.0.2.1", "192.0.2.2")) << type;
        on_both("ip link delete upper");
    }
}

TEST_F(Interface, CarriesRdmaOverABridge) {
    on_both(R"(ip link add br0 up type bridge
        ip link set strix0 master br0
        ip address add 192.0.2.$N/24 dev br0)");
    EXPECT_TRUE(rping("192.0.2.1", "192.0.2.2"));
    on_both("ip link delete br0");
}

TEST_F(Interface, CarriesRdmaOnEachOfManyAddresses) {
    on_both(
        "for i in {1..100}; do echo address add 198.51.100.$((2 * i + N))/24 dev strix0; done | "
        "ip -batch -");
    EXPECT_TRUE(rping("198.51.100.201", "198.51.100.202"));
    on_both("ip address flush dev strix0 to 198.51.100.0/24");
}

TEST_F(Interface, FollowsItsMtu) {
    on_both("ip link set strix0 mtu 1500");
    EXPECT_TRUE(printed(a().run("ibv_devinfo | grep active_mtu"), "1024"));
    EXPECT_TRUE(rping());

    // The largest packet fits with two tags too.
    on_both(R"(ip link set strix0 mtu $(ip -d link show strix0 | grep -oP 'maxmtu \K\d+')
        ip link add outer link strix0 up type vlan protocol 802.1ad id 10
        ip link add inner link outer up type vlan id 20
        ip address add 192.0.2.$N/24 dev inner)");
    EXPECT_TRUE(succeeded(
        b().run("ping -c 1 -W 20 -M do -s $(($(</sys/class/net/inner/mtu) - 28)) 192.0.2.1")));
    on_both("ip link delete outer; ip link set strix0 mtu 9000");
}

TEST_F(Interface, TakesAnotherMacAddress) {
    const std::string first = a().output("cat /sys/class/net/strix0/address");
    a().output("ip link set strix0 address 02:11:22:33:44:55");
    a().await("grep -qx fe80:0000:0000:0000:0011:22ff:fe33:4455 " + kPort + "gids/0", 30s);
    EXPECT_TRUE(printed(a().run("ethtool -P strix0"), first));
    b().output("ip neighbour flush dev strix0");
    EXPECT_TRUE(rping());
    // This gives only a LID, so `b` must have been told the new address.
    EXPECT_TRUE(pingpong("ibv_ud_pingpong -n 3"));
    a().output("ip link set strix0 address " + first);
    b().output("ip neighbour flush dev strix0");
}

TEST_F(Interface, TakesThePortDownWithIt) {
    std::vector<Job> watchers;
    for (const Host& host : {a(), b()}) {
        watchers.push_back(host.start("stdbuf -oL ibv_asyncwatch"));
        ASSERT_TRUE(watchers.back().wait_for_output("async event FD"));
    }
    const Counts before = port_counters(a());
    Job serving = a().start("ib_write_bw -F -D 100");
    ASSERT_TRUE(eventually([] { return a().listens_on(kVerbsExchangePort); }));
    Job writing = b().start("ib_write_bw -F -D 100 " + strix_address(a()));
    ASSERT_TRUE(
        eventually([&] { return (port_counters(a()) - before).sum("port_rcv_data") > 100'000; }));

    EXPECT_EQ(a().output("ip link set strix0 down && cat " + kPort + "{state,phys_state}"),
              "1: DOWN\n3: Disabled");
    for (Job& watcher : watchers) {
        ASSERT_TRUE(watcher.wait_for_output("IBV_EVENT_PORT_ERR", 20s));
    }
    EXPECT_TRUE(writing.wait_for_output("Failed status", 20s));
    serving.signal(SIGKILL);
    writing.signal(SIGKILL);
    // strixadm runs at each change of state, and must leave the interface down.
    on_both("udevadm settle; strixadm apply");
    EXPECT_EQ(strix_status(a(), "/devices/0/state"), "interface_down");
    EXPECT_EQ(strix_status(b(), "/devices/0/state"), "peer_interface_down");
    EXPECT_EQ(strix_status(a(), "/findings/0/id"), "interface_down");
    EXPECT_EQ(strix_status(b(), "/findings/0/id"), "peer_interface_down");
    EXPECT_EQ(b().output("cat /sys/class/net/strix0/carrier " + kPort + "{state,phys_state}"),
              "0\n1: DOWN\n2: Polling");
    EXPECT_EQ((port_counters(a()) - before).sum("link_downed"), 1U);
    EXPECT_TRUE(succeeded(
        run_server_and_client(a(), "ibv_rc_pingpong -n 3", a(), "ibv_rc_pingpong -n 3 localhost")));

    a().output("ip link set strix0 up");
    for (Job& watcher : watchers) {
        ASSERT_TRUE(watcher.wait_for_output("IBV_EVENT_PORT_ACTIVE", 30s));
    }
    EXPECT_TRUE(rping());
}

TEST_F(Interface, ComesBackFromQuickChangesOnBothHosts) {
    on_both(
        "for i in {1..10}; do echo link set strix0 down; echo link set strix0 up; done | "
        "ip -batch -");
    await_port("ACTIVE");
    EXPECT_TRUE(rping());
}

TEST_F(Interface, CarriesRdmaOverABond) {
    on_both(R"(ip link add bond7 address 02:11:22:33:44:0$N type bond mode active-backup miimon 100
        ip link set strix0 down
        ip link set strix0 master bond7
        ip link set bond7 up
        ip address add 192.0.2.$N/24 dev bond7)");
    on_both("until grep -qx up /sys/class/net/bond7/operstate; do sleep 0.1; done");
    EXPECT_TRUE(rping("192.0.2.1", "192.0.2.2"));

    // The peer's bond can fail over only if it sees the link go.
    a().output("ip link set strix0 down");
    b().await("grep -qx down /sys/class/net/strix0/bonding_slave/mii_status", 20s);
    on_both("ip link delete bond7; ip link set strix0 up");
    await_port("ACTIVE");
}

TEST_F(Interface, WorksUnderAnotherNameInAnotherNamespace) {
    a().output(R"(set -e; ip netns add other
        ip link set strix0 down
        ip link set strix0 name fabric netns other
        ip -n other link set fabric up
        ip -n other address add 192.0.2.1/24 dev fabric)");
    b().output("ip address add 192.0.2.2/24 dev strix0");
    await_port("ACTIVE");
    EXPECT_TRUE(rping("192.0.2.1", "192.0.2.2", "ip netns exec other "));

    b().output("ip address delete 192.0.2.2/24 dev strix0");
    a().output("ip -n other link set fabric name strix0 netns 1 && ip netns delete other");
    strix_up(lab());
    EXPECT_TRUE(rping());
}

TEST_F(Interface, TellsALaterRdmaCoreItsSpeed) {
    prepare_for_guests("userland", "forky");
    EXPECT_TRUE(printed(a().run("/lab/userland/forky/run ibv_devinfo -v | grep effective_speed"),
                        "40.0 Gbps"));
}

}  // namespace
}  // namespace lab
