// SPDX-License-Identifier: GPL-2.0
#include <nlohmann/json.hpp>

#include "commands/commands.h"
#include "commands/json.h"
#include "fake_host.h"

namespace strixadm {
namespace {

class Status : public testing::Test {
  public:
    [[nodiscard]] std::string state() const { return state_name(a.health().state); }

    [[nodiscard]] std::string text() const {
        return output_of([&] { run_status(a.host, false); });
    }

    // The JSON text of one value.
    [[nodiscard]] std::string json(const std::string& pointer) const {
        const auto document = nlohmann::json::parse(status_json(a.health()));
        return document.at(nlohmann::json::json_pointer(pointer)).dump();
    }

    FakeHost a{low_id};
    FakeHost b{high_id};
    std::string xdomain = FakeHost::xdomain;
};

TEST_F(Status, TellsEveryStateApart) {
    EXPECT_EQ(state(), "no_controller");
    a.add_controller();
    EXPECT_EQ(state(), "no_cable");
    a.plug_cable();
    EXPECT_EQ(state(), "not_up");
    a.up();
    EXPECT_EQ(state(), "peer_not_running");
    for (const std::string link :
         {"connecting", "version_mismatch", "same_host_id", "no_rings", "peer_no_rings", "dead"}) {
        a.set_link(link);
        EXPECT_EQ(state(), link);
        EXPECT_EQ(a.blocker().id, link);
    }
    a.set_link("a_later_state");
    EXPECT_EQ(state(), "connecting");
    a.set_link("active");
    EXPECT_EQ(state(), "active");
}

TEST_F(Status, NamesBothVersionsAndWhoHoldsTheRings) {
    a.plug_cable();
    a.up();
    a.set_link("version_mismatch");
    a.put(xdomain + "/0-1.1/strix/peer_wire_version", "7");
    EXPECT_TRUE(contains(text(), "wire version 1 and the peer \"other\" speaks wire version 7"));
    a.set_link("no_rings");
    a.symlink(xdomain + "/0-1.0/driver", "../drivers/thunderbolt-net");
    EXPECT_TRUE(contains(text(), "thunderbolt-net holds every DMA ring"));
}

TEST_F(Status, JsonHasThePromisedShape) {
    connect(a, b);
    for (const auto& [pointer, value] : {std::pair{"/format", "1"},
                                         {"/state", R"("active")"},
                                         {"/ready", "true"},
                                         {"/zero_copy", R"("send")"},
                                         {"/findings", "[]"},
                                         {"/devices/0/name", R"("renamed")"},
                                         {"/devices/0/netdev", R"("cable7")"},
                                         {"/devices/0/state", R"("active")"},
                                         {"/devices/0/address", R"("10.77.0.1/30")"},
                                         {"/devices/0/peer/address", R"("10.77.0.2")"},
                                         {"/devices/0/counters", R"({"rdma_tx_bytes":5000000000})"},
                                         {"/links/0/tx/gbps", "40"}}) {
        EXPECT_EQ(json(pointer), value) << pointer;
    }
}

TEST_F(Status, NamesACableOverWhichNothingAnswers) {
    a.add_controller();
    a.up();
    a.plug_cable();
    a.put("/sys/devices/platform/strix_rdma/silent_cables", "1-1");
    EXPECT_TRUE(contains(text(), "strix-rdma: peer not running"));
    a.put("/sys/devices/platform/strix_rdma/silent_cables", "1-1\n0-1");
    EXPECT_TRUE(contains(output_of([&] { run_status(a.host, true); }), R"("state":"silent")"));
    EXPECT_TRUE(contains(text(), "controller has hung"));
}

TEST_F(Status, APeersNameStaysText) {
    connect(a, b);
    a.put(xdomain + "/device_name", "a\033[2J\n\"\xff{}");
    EXPECT_TRUE(contains(text(), "10.77.0.2 (a?[2J?\"?{})"));
    EXPECT_EQ(json("/devices/0/peer/name"), R"("a?[2J?\"?{}")");
}

TEST_F(Status, FlagsASlowLinkAndALostAddress) {
    connect(a, b);
    a.put(xdomain + "/rx_speed", "10.0 Gb/s");
    EXPECT_TRUE(contains(text(), "trained at only 20 Gb/s"));
    EXPECT_EQ(a.blocker().id, "none");
    a.host.network->remove_address(FakeHost::netdev, cidr("10.77.0.1/30"));
    EXPECT_EQ(a.blocker().id, "no_address");
    EXPECT_EQ(json("/devices/0/address"), "null");
}

TEST_F(Status, ASelftestThatCannotRunFails) {
    a.add_controller();
    a.up();
    SelftestOptions options;
    options.json = true;
    testing::internal::CaptureStdout();
    const Error error = error_of([&] { run_selftest(a.host, options); });
    const auto document = nlohmann::json::parse(testing::internal::GetCapturedStdout());
    EXPECT_EQ(error.code(), Exit::not_ready);
    EXPECT_TRUE(contains(error.fix(), "--loopback"));
    EXPECT_EQ(document.at("passed").dump(), "false");
}

}  // namespace
}  // namespace strixadm
