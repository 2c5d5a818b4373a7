// SPDX-License-Identifier: GPL-2.0
// apt and DKMS replace the packages of one host while verified traffic crosses the cable.
#include "scenarios/tools.h"
#include "scenarios/traffic.h"

namespace lab {
namespace {

// depmod reads every module that it can see, which takes an emulated guest minutes.
constexpr const char* kShowOnlyLoadedModules = R"(
    cd /usr/lib/modules/$(uname -r) && mkdir /tmp/loaded &&
    modinfo --field filename $(cut -d' ' -f1 /proc/modules) | grep -o 'kernel/.*' |
        xargs cp --parents -t /tmp/loaded &&
    for tree in /usr/lib/modules/*/kernel; do mount --bind /tmp/loaded/kernel $tree; done)";

class Upgrade : public ConnectedScenario {
    void SetUp() override {
        if (options().packages != "debs") {
            GTEST_SKIP() << "an upgrade needs the packages";
        }
        ConnectedScenario::SetUp();
    }
};

TEST_F(Upgrade, LongLeavesALinkInUseAloneUntilReload) {
    const std::string old = strix_status(a(), "/version");
    const std::string next = prepare_for_guests("next-release", options().kernel);
    ASSERT_NE(next, old);
    a().output(kShowOnlyLoadedModules);
    a().output("cp -r /lab/next/headers /usr/src/linux-headers-$(uname -r)");
    a().output("mkdir -p /var/lib/apt/lists /var/cache/apt/archives");
    const std::string address = strix_address(a());
    const std::string host_id = strix_status(a(), "/host_id");
    const uint64_t sessions = strix_counters(b()).sum("sessions");

    Traffic traffic(b(), a(), "strict", 1);
    ASSERT_TRUE(traffic.progresses());
    // A slow cable leaves the guest some time for apt.
    lab().control("cap 200000");
    ASSERT_TRUE(succeeded(
        a().run("DEBIAN_FRONTEND=noninteractive apt-get -y install /lab/next/*.deb", 900s)));
    lab().control("clear-faults");
    EXPECT_TRUE(traffic.progresses());
    EXPECT_TRUE(failed_with(a().run("strixadm reload"), "in use by traffic"));
    EXPECT_TRUE(traffic.stops());
    EXPECT_EQ(strix_counters(b()).sum("sessions"), sessions);

    EXPECT_EQ(a().output("dkms status"),
              "strix-rdma/" + next + ", " + a().output("uname -r") + ", x86_64: installed");
    EXPECT_EQ(strix_status(a(), "/version"), next);
    EXPECT_EQ(strix_status(a(), "/module_version"), old);
    EXPECT_EQ(findings(a()), "other_module");

    const auto pingpong = [&] {
        const std::string command = "ibv_rc_pingpong -c -n 20 ";
        return run_server_and_client(a().as_user(), command, b().as_user(), command + address);
    };
    EXPECT_TRUE(succeeded(pingpong())) << "the new provider with the old module";
    ASSERT_TRUE(succeeded(a().run("strixadm reload --wait", 120s)));
    EXPECT_EQ(strix_status(a(), "/module_version"), next);
    EXPECT_EQ(strix_status(a(), "/host_id"), host_id);
    EXPECT_EQ(findings(a().as_user()), "");
    EXPECT_TRUE(succeeded(pingpong())) << "the new module with the peer's old one";
}

}  // namespace
}  // namespace lab
