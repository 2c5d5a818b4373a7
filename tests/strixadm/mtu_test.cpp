// SPDX-License-Identifier: GPL-2.0
// An MTU that the user sets, through all that makes the interface anew.
#include "base/files.h"
#include "commands/json.h"
#include "fake_host.h"

namespace strixadm {
namespace {

class Mtu : public testing::Test {
  public:
    Mtu() { connect(a, b); }

    [[nodiscard]] unsigned mtu() const { return read_topology(paths).devices.at(0).mtu; }
    void set_with_ip(unsigned mtu) const { a.host.network->set_mtu(FakeHost::netdev, mtu); }

    void up_with(const std::string& mtu) const {
        UpRequest request;
        request.mtu = mtu;
        a.up(request);
    }

    void reload() const {
        UpRequest request;
        request.reload = true;
        a.up(request);
    }

    void replug() const {
        a.erase(FakeHost::xdomain);
        a.apply();
        converge(a, b);
    }

    // systemd runs `apply` at shutdown, and udev at boot.
    void reboot() const {
        a.apply();
        a.host.modules->unload(our_module);
        a.erase("/run");
        a.host.modules->load(our_module);
        a.apply();
    }

    // Each event meets an MTU that nothing has seen before.
    void expect_to_survive_all(const std::function<void(unsigned)>& set) const {
        const std::vector<std::function<void()>> events{
            [&] { replug(); },
            [&] { a.up(); },
            [&] { reload(); },
            [&] { reboot(); },
            [&] {
                a.down();
                a.up();
            },
        };
        unsigned chosen = 5000;
        for (const auto& event : events) {
            set(++chosen);
            event();
            EXPECT_EQ(mtu(), chosen);
        }
    }

    FakeHost a{low_id};
    FakeHost b{high_id};
    const Paths& paths = a.host.paths;
};

TEST_F(Mtu, FromIpSurvivesWithoutChangingTheConfiguration) {
    const auto config = read_file(paths.config());
    EXPECT_FALSE(contains(config.value_or(""), "mtu"));
    expect_to_survive_all([&](unsigned mtu) { set_with_ip(mtu); });
    EXPECT_EQ(read_file(paths.config()), config);
    set_with_ip(9000);
    reboot();
    EXPECT_EQ(mtu(), 9000U);
    EXPECT_FALSE(exists(paths.saved_mtus()));
}

TEST_F(Mtu, FromUpSurvivesAndShows) {
    expect_to_survive_all([&](unsigned mtu) { up_with(std::to_string(mtu)); });
    EXPECT_EQ(load_config(paths).mtu, mtu());
    EXPECT_TRUE(contains(status_json(a.health()), R"("mtu":5005)"));
}

TEST_F(Mtu, FromIpOverridesTheSettingUntilTheInterfaceIsNewOrItIsGivenAgain) {
    up_with("16000");
    set_with_ip(5000);
    replug();
    a.up();
    EXPECT_EQ(mtu(), 5000U);
    up_with("16000");
    EXPECT_EQ(mtu(), 16000U);
    set_with_ip(5000);
    reboot();
    EXPECT_EQ(mtu(), 16000U);
}

TEST_F(Mtu, AutoForgetsBothKindsEvenWhileDown) {
    up_with("16000");
    up_with("Auto");
    EXPECT_EQ(mtu(), 9000U);
    set_with_ip(5000);
    a.down();
    up_with("auto");
    reboot();
    EXPECT_EQ(mtu(), 9000U);
}

TEST_F(Mtu, AnEditOfTheFileTakesEffect) {
    const std::string file = "/etc/strix-rdma/strix-rdma.conf";
    const std::string before = a.get(file);
    set_with_ip(5000);
    a.apply();
    a.put(file, before + "\r\nMTU = \"16000\" # jumbo");
    a.up();
    EXPECT_EQ(mtu(), 16000U);
    a.put(file, before);
    a.up();
    reboot();
    EXPECT_EQ(mtu(), 9000U);
}

TEST_F(Mtu, OfABondIsNotSaved) {
    a.put(std::string(FakeHost::device) + "/net/cable7/bonding_slave/state", "active");
    set_with_ip(1500);
    reboot();
    EXPECT_EQ(mtu(), 9000U);
}

TEST_F(Mtu, ABadOrRefusedOneChangesNothing) {
    set_with_ip(5000);
    a.max_mtu = 20000;
    for (const char* text : {"", "1279", "65515", "9k", "-9000"}) {
        EXPECT_EQ(error_of([&] { up_with(text); }).code(), Exit::usage) << text;
    }
    EXPECT_EQ(error_of([&] { up_with("30000"); }).code(), Exit::failure);
    EXPECT_EQ(load_config(paths).mtu, std::nullopt);
    EXPECT_EQ(mtu(), 5000U);
}

TEST_F(Mtu, AnUpThatFailsAfterItsRestartBringsTheOldOneBack) {
    set_with_ip(5000);
    a.put("/sys/module/thunderbolt_net/initstate", "live");
    a.pinned.insert("thunderbolt_net");
    UpRequest request;
    request.new_host_id = true;
    request.mtu = "16000";
    EXPECT_EQ(error_of([&] { a.up(request); }).code(), Exit::busy);
    EXPECT_EQ(mtu(), 5000U);
}

TEST_F(Mtu, OneThatTheModuleRefusesAtBootDoesNotCostTheAddress) {
    up_with("30000");
    a.max_mtu = 20000;
    reboot();
    EXPECT_EQ(mtu(), 9000U);
    EXPECT_EQ(a.addresses(), "10.77.0.1/30");
}

}  // namespace
}  // namespace strixadm
