// SPDX-License-Identifier: GPL-2.0
// What holds network-online.target back, and what does not.
#include "control/online.h"

#include <filesystem>

#include "fake_host.h"

namespace strixadm {
namespace {

class Online : public testing::Test {
  public:
    // A host that has had a peer, early in its next boot.
    Online() {
        connect(a, b);
        a.host.modules->unload(our_module);
        a.erase("/run");
        a.erase("/sys/bus/thunderbolt");
        a.host.modules->load(our_module);
    }

    void set_age(const std::string& name, Seconds age) const {
        std::filesystem::last_write_time(a.host.paths.at(devices + name),
                                         std::filesystem::file_time_type::clock::now() - age);
    }

    [[nodiscard]] std::string pending() const {
        return find_pending(a.host).value_or(Finding{"nothing", "", ""}).id;
    }

    FakeHost a{low_id};
    FakeHost b{high_id};
    const std::string devices = "/sys/bus/thunderbolt/devices/";
};

TEST_F(Online, FollowsABootFromTheControllerToTheGid) {
    a.apply();
    a.add_controller();
    set_age("domain0", Seconds(0));
    EXPECT_EQ(pending(), "discovering");
    set_age("domain0", Seconds(5));
    a.put(devices + "0-0/usb4_port1/link", "usb4");
    EXPECT_EQ(pending(), "discovering");
    a.put(devices + "0-0/0-1/unique_id", "");
    a.plug_cable();
    EXPECT_EQ(pending(), "discovering");
    a.set_link("connecting");
    EXPECT_EQ(pending(), "connecting");
    deliver(b, a);
    EXPECT_EQ(pending(), "no_address");
    a.apply();
    a.network.interfaces.back().running = false;
    EXPECT_EQ(pending(), "no_carrier");
    a.network.interfaces.back().running = true;
    EXPECT_EQ(pending(), "no_gid");
    a.set_gid(3, "::ffff:10.77.0.1", "RoCE v2");
    EXPECT_EQ(pending(), "nothing");
    a.put(std::string(FakeHost::device) + "/peer_offer", "");
    EXPECT_EQ(pending(), "no_peer_address");
}

TEST_F(Online, DoesNotWaitWithoutACableOrPeerAndPutsAChosenAddressInPlace) {
    await_online(a.host, Seconds(0));
    EXPECT_EQ(a.addresses(), "10.77.0.1/30");
    a.add_controller();
    a.put(devices + "0-0/usb4_port1/link", "none");
    set_age("domain0", Seconds(4));
    EXPECT_EQ(pending(), "nothing") << "no cable";
    a.put(devices + "0-0/usb4_port1/link", "usb4");
    set_age("domain0", Seconds(21));
    EXPECT_EQ(pending(), "nothing") << "a host that never answers";
    set_age("domain0", Seconds(4));
    a.put(devices + "0-0/0-1/unique_id", "");
    EXPECT_EQ(pending(), "nothing") << "a dock";
    a.plug_cable();
    set_age("0-1", Seconds(4));
    EXPECT_EQ(pending(), "nothing") << "a host without strix-rdma";
    a.erase("/var/lib/strix-rdma");
    set_age("domain0", Seconds(0));
    EXPECT_EQ(pending(), "nothing") << "there has never been a peer";
}

TEST_F(Online, EndsAtItsLimitAndNeverStartsAHostThatIsDown) {
    a.plug_cable();
    a.set_link("connecting");
    const Error error = error_of([&] { await_online(a.host, Seconds(1)); });
    EXPECT_EQ(error.code(), Exit::not_ready);
    EXPECT_TRUE(contains(error.what(), "still connecting"));
    a.down();
    a.host.modules->load(our_module);
    await_online(a.host, Seconds(0));
    EXPECT_FALSE(read_topology(a.host.paths).up());
}

}  // namespace
}  // namespace strixadm
