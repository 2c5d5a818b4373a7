// SPDX-License-Identifier: GPL-2.0
// Three and four hosts in a chain or a ring, set up by nothing but `strixadm up` on each.
#include "scenarios/cluster.h"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <algorithm>
#include <future>
#include <set>

#include "harness/json.h"
#include "harness/llama.h"
#include "scenarios/mpi.h"
#include "scenarios/tools.h"
#include "scenarios/traffic.h"

namespace lab {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;

const Layout kChain{.hosts = "abc"};
const Layout kTriangle{.hosts = "abc", .is_ring = true};
const Layout kRing{.hosts = "abcd", .is_ring = true};

class ChainOfThree : public ClusterScenario {
    Options options() const override { return {.hosts = 3, .memory = 640, .cables = "chain"}; }
};

TEST_F(ChainOfThree, ProgramsReachEveryHostAfterUpAlone) {
    await_neighbours("abc", kChain.cables());
    up("bca");
    await_group("abc", 2);
    expect_programs_between_all("abc");
    EXPECT_GE(counted("b", "forwarded_frames"), 2000U);
    EXPECT_EQ(counted("ac", "forwarded_frames"), 0U);
    EXPECT_EQ(b().output("ls /sys/class/infiniband"), "strix0");
}

// One boot of four hosts, which the cases cable as they need.
class Cluster : public ClusterScenario {
    Options options() const override { return {.hosts = 4, .memory = 1024, .cables = "none"}; }
    void prepare() override { formed = {}; }

  protected:
    // Leaves the hosts with those cables, and as if `up` had never run.
    static void start_afresh(const Words& cables) {
        formed = {};
        run_on(
            "abcd",
            "strixadm down --force && rm -rf /var/lib/strix-rdma /etc/strix-rdma/strix-rdma.conf");
        lab().control("unplug");
        await_neighbours("abcd", {});
        std::ranges::for_each(cables, plug);
        await_neighbours("abcd", cables);
    }
    static void form(const Layout& layout, const std::string& order) {
        start_afresh(layout.cables());
        up(order);
        await_group(layout.hosts, layout.cables().size());
        formed = layout;
    }
    // Takes over the group of the case before, if it is the same.
    static void use(const Layout& layout) {
        if (formed != layout) {
            form(layout, layout.hosts);
        }
    }

    static void expect_programs_with_any_cable_out(const Layout& ring) {
        const size_t cables = ring.cables().size();
        const auto addressed = addresses(ring.hosts);
        const uint64_t sessions = counted(ring.hosts, "sessions");
        expect_programs_between_all(ring.hosts);
        std::string order = ring.hosts;
        for (const std::string& cable : ring.cables()) {
            SCOPED_TRACE("without the cable " + cable);
            ASSERT_FALSE(HasFailure());
            unplug(cable);
            await_group(ring.hosts, cables - 1);
            // Servers and clients change places.
            std::ranges::reverse(order);
            expect_programs_between_all(order);
            plug(cable);
            await_group(ring.hosts, cables);
        }
        EXPECT_EQ(addresses(ring.hosts), addressed);
        EXPECT_EQ(counted(ring.hosts, "sessions"), sessions);
    }

    static bool comes_to_see(char name, char other, const std::string& state) {
        return eventually([&] { return view(name)[other]["state"] == state; });
    }

    // The group that the last case left whole, if any.
    static inline Layout formed;
};

TEST_F(Cluster, LongProgramsWorkInATriangleWithAnyCableOut) {
    form(kTriangle, "cab");
    expect_programs_with_any_cable_out(kTriangle);
}

// Hosts a and c, which no cable joins, are up before either has a peer.
TEST_F(Cluster, LongProgramsWorkInARingOfFourWithAnyCableOut) {
    form(kRing, "acdb");
    expect_programs_with_any_cable_out(kRing);
}

TEST_F(Cluster, LongMpiOutlastsACablePullInARing) {
    use(kRing);
    const uint64_t sessions = counted("abcd", "sessions");
    // Each round brings every host more than this.
    const auto goes_on = [](Job& job) {
        for (const char name : kRing.hosts) {
            const uint64_t goal = counted({name}, "rdma_rx_bytes") + 2'000'000;
            if (!eventually(
                    [&] { return !job.is_running() || counted({name}, "rdma_rx_bytes") > goal; },
                    180s)) {
                return false;
            }
        }
        return job.is_running();
    };
    a().output("rm -f /tmp/stop; strixadm hosts --hostfile >/tmp/hostfile");
    expect_mpi_job(hosts("abcd"), "strixadm run --for mpi -- \\",
                   "--hostfile /tmp/hostfile /lab/bin/mpi-allreduce /tmp/stop", [&](Job& job) {
                       EXPECT_TRUE(goes_on(job));
                       for (const std::string cable : {"ab", "cd"}) {
                           unplug(cable);
                           EXPECT_TRUE(goes_on(job)) << "without the cable " << cable;
                           plug(cable);
                           await_group("abcd", 4);
                       }
                       a().output("touch /tmp/stop");
                   });
    EXPECT_EQ(counted("abcd", "sessions"), sessions);
}

TEST_F(Cluster, LongIpv6AndDatagramsReachAHostThatIsNoNeighbour) {
    use(kRing);
    const Host c = host('c');
    ASSERT_EQ(view('a')['c']["hops"], "2");
    const std::string local =
        split_words(c.output("ip -6 -br address show strix0 scope link")).at(2);
    EXPECT_TRUE(
        printed(a().run("ping -c 2 -i 0.2 -W 20 " + local.substr(0, local.find('/')) + "%strix0"),
                " 0% packet loss"));
    // The host is named by its LID, and then by each of its GIDs.
    for (const std::string option : {"", "-g 0 ", "-g 1 ", "-g 2 ", "-g 3 "}) {
        const std::string command = "ibv_ud_pingpong -n 32 " + option;
        EXPECT_TRUE(succeeded(run_server_and_client(c, command, a(), command + address('c'))));
    }
    Job serving = c.start("udaddy");
    c.await("rdma resource show cm_id | grep -q LISTEN");
    const Result result = a().run("udaddy -s " + address('c'));
    EXPECT_TRUE(succeeded(Pair{.a = serving.wait(result.ok() ? 30s : 1s), .b = result}));
}

TEST_F(Cluster, LongMulticastReachesEachMemberOnce) {
    use(kRing);
    const auto received = [](char name) {
        return parse_count(host(name).output(
            "cat /sys/class/infiniband/strix0/ports/1/counters/multicast_rcv_packets"));
    };
    const std::string command = "stdbuf -oL mckey -m 239.1.2.3 -C 5 -b ";
    std::map<char, uint64_t> before;
    std::vector<Job> members;
    for (const char name : {'b', 'c', 'd'}) {
        before[name] = received(name);
        members.push_back(host(name).start(command + address(name)));
    }
    for (Job& member : members) {
        ASSERT_TRUE(member.wait_for_output("receiving data")) << member.so_far().describe();
    }
    EXPECT_TRUE(succeeded(a().run(command + address('a') + " -s")));
    for (Job& member : members) {
        EXPECT_TRUE(printed(member.wait(), "data transfers complete"));
    }
    for (const auto& [name, count] : before) {
        EXPECT_EQ(received(name) - count, 5U) << name;
    }
}

TEST_F(Cluster, LongABroadcastDoesNotCircle) {
    constexpr uint64_t kPings = 30;
    // ping does not fragment a broadcast.
    constexpr uint64_t kSize = 8000;
    use(kRing);
    const auto heard = [](char name) {
        return Counts(host(name).output("nstat -asz IcmpInEchos | awk '/^Icmp/ { print $1, $2 }'"))
            .sum("IcmpInEchos");
    };
    std::map<char, uint64_t> before;
    for (const char name : kRing.hosts) {
        before[name] = heard(name);
    }
    const Counts start = lab().counters();
    // Linux counts these and does not answer. It also gives the sender a copy.
    EXPECT_TRUE(failed_with(a().run(fmt::format("ping -b -I strix0 -c {} -s {} -i 0.2 -W 2 "
                                                "255.255.255.255",
                                                kPings, kSize)),
                            "100% packet loss"));
    for (const auto& [name, count] : before) {
        ASSERT_TRUE(eventually([&] { return heard(name) >= count + kPings; }, 10s)) << name;
    }
    for (const auto& [name, count] : before) {
        EXPECT_EQ(heard(name) - count, kPings) << name;
    }
    // One cable leads to b, one to d and two to c.
    EXPECT_LT((lab().counters() - start).sum("*.ring[12].tx_bytes"), 5 * kPings * kSize);
}

TEST_F(Cluster, LongHostsShowsTheRing) {
    use(kRing);
    const Host user = a().as_user();
    const auto addressed = addresses("abcd");
    const std::string drawing = user.output("strixadm hosts");
    EXPECT_THAT(drawing, HasSubstr("ring of 4 hosts"));

    const std::string json = user.output("strixadm hosts --json");
    EXPECT_EQ(json_value(json, "/shape"), "ring");
    EXPECT_EQ(json_value(json, "/cables/3/gbps"), "40");
    std::map<char, std::string> hops;
    for (const char* index : {"0", "1", "2", "3"}) {
        const std::string entry = json_value(json, std::string("/hosts/") + index);
        const char name = json_value(entry, "/name").back();
        EXPECT_EQ(json_value(entry, "/address"), addressed.at(name));
        EXPECT_THAT(drawing, ContainsRegex(fmt::format("host-{} +{} ", name, addressed.at(name))));
        hops[name] = json_value(entry, "/hops");
    }
    EXPECT_EQ(hops, (decltype(hops){{'a', "null"}, {'b', "1"}, {'c', "2"}, {'d', "1"}}));

    // Ranks follow the cables, from any host and in either direction.
    const std::string hostfile = user.output("strixadm hosts --hostfile");
    EXPECT_EQ(host('c').output("strixadm hosts --hostfile"), hostfile);
    std::string order;
    for (const std::string& line : split_lines(hostfile)) {
        for (const auto& [name, address] : addressed) {
            order += line == address + " slots=1" ? std::string{name} : "";
        }
    }
    EXPECT_THAT(order, testing::SizeIs(4));
    EXPECT_THAT("abcdabc dcbadcb", HasSubstr(order)) << hostfile;

    EXPECT_THAT(
        split_words(user.output("strixadm hosts --rpc | tr , ' '")),
        testing::UnorderedElementsAre(addressed.at('b') + ":50052", addressed.at('c') + ":50052",
                                      addressed.at('d') + ":50052"));
}

TEST_F(Cluster, LongDoctorNamesAMissingCable) {
    use(kRing);
    EXPECT_EQ(findings(a()), "");
    unplug("bc");
    await_group("abcd", 3);
    EXPECT_EQ(findings(a()), "missing_cable");
    const std::string cause = a().output("strixadm doctor --json | grep -o 'a cable .* is out'");
    EXPECT_THAT(cause, testing::AllOf(HasSubstr("host-b"), HasSubstr("host-c")));
    EXPECT_TRUE(printed(a().run("strixadm hosts"), "chain of 4 hosts"));
    plug("bc");
    await_group("abcd", 4);
    EXPECT_EQ(findings(a()), "");
}

TEST_F(Cluster, LongARingRoutesRoundADeadHost) {
    use(kRing);
    const uint64_t sessions = counted("ac", "sessions");
    Traffic traffic(a(), host('c'), "strict", 1);
    ASSERT_TRUE(traffic.progresses());
    // Whichever way the traffic goes, it loses a host. No unplug event tells of that.
    for (const char dead : {'b', 'd'}) {
        host(dead).freeze();
        EXPECT_TRUE(comes_to_see('a', dead, "paused"));
        EXPECT_TRUE(traffic.progresses());
        host(dead).thaw();
        await_group("abcd", 4);
    }
    EXPECT_TRUE(traffic.stops());
    EXPECT_EQ(counted("ac", "sessions"), sessions);
}

TEST_F(Cluster, LongAddressesStayAcrossReboots) {
    use(kRing);
    const auto before = addresses("abcd");
    Traffic traffic(a(), host('c'), "strict", 1);
    ASSERT_TRUE(traffic.progresses());
    b().reboot();
    await_group("abcd", 4);
    EXPECT_TRUE(traffic.progresses());
    EXPECT_TRUE(traffic.stops());
    EXPECT_EQ(addresses("abcd"), before);

    // Now no host is left that knows them other than from its disk.
    std::vector<std::future<void>> reboots;
    for (const Host& each : hosts("abcd")) {
        reboots.push_back(std::async(std::launch::async, &Host::reboot, each));
    }
    std::ranges::for_each(reboots, &std::future<void>::get);
    await_group("abcd", 4);
    EXPECT_EQ(addresses("abcd"), before);
    expect_programs_between('b', 'd');
}

TEST_F(Cluster, LongTheGroupFollowsOneHostsAddressAndStaysAfterAuto) {
    use(kRing);
    ASSERT_TRUE(succeeded(b().as_user().run("sudo strixadm up --address 10.77.0.1/24")));
    for (const Host& each : hosts("abcd")) {
        each.await("ip -4 -o address show strix0 | grep -qF ' 10.77.0.'");
    }
    await_group("abcd", 4);
    const auto followed = addresses("abcd");
    EXPECT_EQ(followed.at('b'), "10.77.0.1");
    expect_programs_between('b', 'd');

    ASSERT_TRUE(succeeded(b().as_user().run("sudo strixadm up --address auto")));
    await_group("abcd", 4);
    EXPECT_EQ(addresses("abcd"), followed);
}

TEST_F(Cluster, LongAChainFormsInAnyOrder) {
    for (const std::string order : {"acb", "abc"}) {
        SCOPED_TRACE(order);
        form(kChain, order);
        expect_programs_between('c', 'a');
    }
}

TEST_F(Cluster, LongAChainPausesWhileItIsCutOrItsMiddleIsDead) {
    use(kChain);
    const uint64_t sessions = counted("abc", "sessions");
    Traffic traffic(a(), host('c'), "strict", 1);
    ASSERT_TRUE(traffic.progresses());
    unplug("bc");
    EXPECT_TRUE(comes_to_see('a', 'c', "paused"));
    EXPECT_TRUE(succeeded(a().run("ping -c 1 -W 20 " + address('b'))));
    plug("bc");
    ASSERT_TRUE(traffic.progresses());

    b().freeze();
    EXPECT_TRUE(comes_to_see('a', 'c', "paused"));
    b().thaw();
    ASSERT_TRUE(traffic.progresses());
    EXPECT_TRUE(traffic.stops());
    await_group("abc", 2);
    EXPECT_EQ(counted("abc", "sessions"), sessions);
}

TEST_F(Cluster, LongSelftestChecksEveryHost) {
    use(kChain);
    std::map<char, Job> jobs;
    for (const char name : kChain.hosts) {
        jobs.emplace(name, host(name).as_user().start("strixadm selftest --all --json"));
    }
    for (auto& [name, job] : jobs) {
        const Result result = job.wait(600s);
        ASSERT_TRUE(succeeded(result));
        std::set<char> tested{name};
        for (const char* entry : {"/hosts/0", "/hosts/1"}) {
            const std::string one = json_value(result.out, entry);
            EXPECT_EQ(json_value(one, "/passed"), "true");
            EXPECT_GT(parse_count(json_value(one, "/verified/read/bytes")), 0U);
            tested.insert(json_value(one, "/name").back());
        }
        EXPECT_THAT(tested, testing::ElementsAre('a', 'b', 'c'));
    }
}

// The client is on host a, so all that it sends to c passes through b.
TEST_F(Cluster, LongLlamaCppRunsOnThreeHosts) {
    constexpr unsigned kTokens = 16;
    constexpr unsigned kRdmaPort = 50052;
    constexpr unsigned kTcpPort = 50053;
    // Each server gets at least one of the model's four layers.
    constexpr uint64_t kLeastShare = 10 << 20;
    use(kChain);
    for (const Host& each : hosts("abc")) {
        llama_mount(each);
        llama_add_provider(each);
    }
    std::vector<Job> servers;
    for (const char name : {'b', 'c'}) {
        servers.push_back(host(name).start(llama_server("", address(name), kRdmaPort)));
        servers.push_back(host(name).start(llama_server(kLlamaOverTcp, address(name), kTcpPort)));
    }
    for (const Host& each : hosts("bc")) {
        ASSERT_TRUE(eventually(
            [&] { return each.listens_on(kRdmaPort) && each.listens_on(kTcpPort); }, 180s));
    }
    const auto generate = [](const std::string& environment, unsigned port) {
        const std::string list = a().output(fmt::format("strixadm hosts --rpc {}", port));
        return split_words(
            a().output(llama_client(environment, list, "-m /dense.gguf -sm layer", kTokens), 600s));
    };
    const Words expected = generate(kLlamaOverTcp, kTcpPort);
    // A model that repeats itself would say the same with wrong weights.
    ASSERT_THAT(expected, testing::SizeIs(kTokens));
    EXPECT_GT(std::set(expected.begin(), expected.end()).size(), kTokens / 2);

    const std::map<char, Counts> before{{'b', strix_counters(b())},
                                        {'c', strix_counters(host('c'))}};
    EXPECT_EQ(generate("", kRdmaPort), expected);
    for (const auto& [name, start] : before) {
        const Counts moved = strix_counters(host(name)) - start;
        fmt::print("Host {} received {} bytes by RDMA and {} by IP.\n", name,
                   moved.sum("rdma_rx_bytes"), moved.sum("ip_rx_bytes"));
        EXPECT_GE(moved.sum("rdma_rx_bytes"), kLeastShare) << name;
        // TCP only sets up the connections.
        EXPECT_LT(moved.sum("ip_rx_bytes"), 64U << 10) << name;
    }
}

TEST_F(Cluster, LongAStrangerOnAFreePortGetsNothingUntilItsNeighbourAcceptsIt) {
    use(kChain);
    formed = {};
    const Host d = host('d');
    const auto before = addresses("abc");
    const Counts start = lab().counters();
    plug("cd");
    await_neighbours("d", {"cd"});
    up("d");
    host('c').await("grep -qx unpaired /sys/bus/thunderbolt/drivers/strix_rdma/*/strix/state");
    // Neither udev's run of strixadm nor `up` on a host further away accepts it.
    run_on("abcd", "udevadm settle && strixadm apply");
    up("a");
    a().run("ping -b -I strix0 -c 2 -i 0.2 -W 1 255.255.255.255");

    const Counts moved = lab().counters() - start;
    for (const std::string name : {"starts", "tx_frames", "rx_frames"}) {
        EXPECT_EQ(moved.sum("c.1.ring[12]." + name) + moved.sum("d.?.ring[12]." + name), 0U)
            << name;
    }
    EXPECT_EQ(d.run("ip -4 address show strix0").out, "");
    for (const char name : kChain.hosts) {
        EXPECT_FALSE(view(name).contains('d')) << name;
    }
    EXPECT_FALSE(view('d').contains('a') || view('d').contains('b'));

    up("c");
    await_group("abcd", 3);
    EXPECT_EQ(addresses("abc"), before);
    expect_programs_between('a', 'd');
}

TEST_F(Cluster, LongAThirdHostJoinsAndLeavesWhileAPairWorks) {
    form({.hosts = "ab"}, "ab");
    formed = {};
    const auto before = addresses("ab");
    const std::string lid = "cat /sys/class/infiniband/strix0/ports/1/lid";
    const Words lids{a().output(lid), b().output(lid)};
    Traffic traffic(a(), b(), "strict", 1);
    ASSERT_TRUE(traffic.progresses());

    plug("bc");
    await_neighbours("bc", kChain.cables());
    up("cb");
    await_group("abc", 2);
    EXPECT_TRUE(traffic.progresses());
    EXPECT_EQ(addresses("ab"), before);
    EXPECT_EQ((Words{a().output(lid), b().output(lid)}), lids);
    expect_programs_between('c', 'a');

    host('c').output("strixadm down");
    await_group("ab", 1);
    EXPECT_TRUE(traffic.progresses());
    EXPECT_TRUE(traffic.stops());
    EXPECT_EQ(addresses("ab"), before);
}

// Both pairs have the LIDs 1 and 2, and each has a subnet of its own.
TEST_F(Cluster, LongTwoPairsBecomeOneGroup) {
    start_afresh({"ab", "cd"});
    up("abcd");
    await_group("ab", 1);
    await_group("cd", 1);
    const auto before = addresses("abcd");
    plug("bc");
    await_neighbours("bc", {"ab", "bc", "cd"});
    up("bc");
    await_group("abcd", 3);
    const auto after = addresses("abcd");
    const auto kept = [&](char name) { return after.at(name) == before.at(name); };
    EXPECT_TRUE((kept('a') && kept('b')) || (kept('c') && kept('d')));
    // These pairs are the ones that could have shared a LID or a number in the subnet.
    for (const char server : {'a', 'b'}) {
        for (const char client : {'c', 'd'}) {
            expect_programs_between(server, client);
        }
    }
}

}  // namespace
}  // namespace lab
