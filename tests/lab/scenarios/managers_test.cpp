// SPDX-License-Identifier: GPL-2.0
// The real network managers and a real firewall, and doctor's fix for each that is in the way.
#include "scenarios/tools.h"

namespace lab {
namespace {

TEST_F(Tools, DoctorSeesAFirewallThatDropsOrRejects) {
    for (const std::string verdict : {"drop", "reject"}) {
        b().output(
            "nft 'flush ruleset; table ip filter { chain input { type filter hook input "
            "priority 0; ct state established accept; " +
            verdict + "; }; }'");
        EXPECT_TRUE(printed(a().as_user().run("strixadm doctor"), "a firewall " + verdict + "s"));
    }
    b().output("nft insert rule ip filter input iifname strix0 accept");
    EXPECT_EQ(findings(a().as_user()), "");
    b().output("nft flush ruleset");
}

TEST_F(ToolsWithSystemd, LongNetworkOnlineWaitsForTheAddressButNotWithoutAPeer) {
    // Like a mount, the client tries once. The lab's commands do not wait for it, and since an
    // emulated guest can take a minute to accept them, the product's limit is longer here.
    a().output("cd /etc/systemd/system && echo " +
               quote("[Unit]\nDefaultDependencies=no\nWants=network-online.target\n"
                     "After=network-online.target\n[Service]\nType=oneshot\nRemainAfterExit=yes\n"
                     "ExecStart=ping -c 1 -W 5 " +
                     strix_address(b())) +
               " >client.service && systemctl add-wants multi-user.target client.service && "
               "mkdir strix-rdma-wait-online.service.d && echo " +
               quote("[Service]\nTimeoutStartSec=10min\nExecStart=\n"
                     "ExecStart=strixadm wait-online --timeout 500") +
               " >strix-rdma-wait-online.service.d/longer.conf");
    const std::string unit = " strix-rdma-wait-online";
    const std::string log = "journalctl -b -o short-monotonic -u client -u" + unit;
    lab().control("hellos lose 100");
    a().reboot();
    a().await("strixadm status | grep -q 'strix-rdma: connecting'");
    EXPECT_EQ(a().output("systemctl show -P ActiveState network-online.target"), "inactive");
    lab().control("clear-faults");
    a().await("systemctl is-active client || systemctl is-failed client");
    EXPECT_TRUE(succeeded(a().run("systemctl is-active client"))) << a().output(log);
    a().output("rm -r /etc/systemd/system/strix-rdma-wait-online.service.d");

    // With a timeout of 0, wait-online fails if there is anything to wait for.
    const std::string nothing_awaited = "strixadm wait-online --timeout 0";
    b().output("strixadm down");
    a().await("strixadm status | grep -q 'peer not running'");
    a().await(nothing_awaited, 10s);
    b().output("strixadm up");
    lab().control("unplug");
    a().reboot();
    a().await("systemctl is-active network-online.target");
    EXPECT_TRUE(succeeded(a().run("systemctl is-active" + unit))) << a().output(log);
    EXPECT_TRUE(succeeded(a().run(nothing_awaited)));
    a().output("systemctl stop client && rm /etc/systemd/system/{,*.wants/}client.service");
    a().output("systemctl daemon-reload && systemctl reset-failed");
    lab().control("plug");
    strix_up(lab());
}

TEST_F(ToolsWithSystemd, LongNetworkManagerLeavesTheInterfaceAloneAndDoctorSeesIfItDoesNot) {
    // Any interface is unmanaged until udev has finished with it, which proves nothing.
    const auto await_state = [](const std::string& state) {
        a().output("udevadm wait --settle /sys/class/net/strix0", 120s);
        a().await("nmcli -g GENERAL.STATE device show strix0 | grep -q " + quote(state));
    };
    const std::string address = strix_address(a());
    const std::string ping = "ping -c 1 -w 10 " + address;
    // A desktop's profile, which takes any Ethernet interface that it may.
    a().output(
        "systemctl start NetworkManager && "
        "nmcli connection add type ethernet con-name any connection.multi-connect multiple",
        180s);
    await_state("unmanaged");
    EXPECT_TRUE(succeeded(b().run(ping)));
    ASSERT_TRUE(succeeded(a().run("strixadm reload --wait")));
    await_state("unmanaged");
    EXPECT_EQ(findings(a()), "");
    EXPECT_TRUE(succeeded(b().run(ping)));

    a().output(
        "nmcli device set strix0 managed yes && nmcli --wait 0 connection up any ifname strix0");
    await_state("connecting");
    EXPECT_TRUE(eventually([] { return contains(findings(a()), "networkmanager"); }));
    ASSERT_TRUE(succeeded(a().run("nmcli device set strix0 managed no && strixadm up --wait")));
    await_state("unmanaged");
    EXPECT_FALSE(contains(findings(a()), "networkmanager"));
    EXPECT_TRUE(succeeded(b().run(ping)));
    // While NetworkManager managed the interface, it may have changed the order of the GIDs.
    ASSERT_TRUE(succeeded(a().run("strixadm reload --wait")));
    EXPECT_EQ(findings(a()), "");
    EXPECT_TRUE(succeeded(b().run(ping)));
    a().output("systemctl stop NetworkManager");
}

TEST_F(ToolsWithSystemd, LongNetworkdLeavesTheInterfaceAloneAndDoctorSeesIfItDoesNot) {
    const auto await_setup = [](const std::string& state) {
        a().await("networkctl list strix0 | grep -q " + state);
    };
    a().output(
        "printf '[Match]\\nType=ether\\n[Network]\\nDHCP=yes\\n' "
        ">/etc/systemd/network/10-all.network && systemctl start systemd-networkd");
    ASSERT_TRUE(succeeded(a().run("strixadm reload --wait")));
    await_setup("unmanaged");
    EXPECT_EQ(findings(a()), "");

    // Without the udev rule's mark, as before systemd 255.
    a().output(
        "sed '/ID_NET_MANAGED_BY/d' /usr/lib/udev/rules.d/90-strix-rdma.rules "
        ">/etc/udev/rules.d/90-strix-rdma.rules && udevadm control --reload");
    ASSERT_TRUE(succeeded(a().run("strixadm reload --wait")));
    await_setup("unmanaged");
    EXPECT_TRUE(succeeded(b().run("ping -c 1 -w 10 " + strix_address(a()))));

    a().output("cd /etc/systemd/network && mv 10-all.network 00-all.network && networkctl reload");
    await_setup("configur");
    EXPECT_TRUE(contains(findings(a()), "networkd"));
    a().output(
        "sed -i '1a Driver=!strix_rdma' /etc/systemd/network/00-all.network && "
        "networkctl reload");
    await_setup("unmanaged");
    ASSERT_TRUE(succeeded(a().run("strixadm up --wait")));
    EXPECT_EQ(findings(a()), "");
}

}  // namespace
}  // namespace lab
