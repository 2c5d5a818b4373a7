// SPDX-License-Identifier: GPL-2.0
// What `up` takes from others, by the kind of controller.
#include "base/text.h"
#include "fake_host.h"
#include "host/thunderbolt_net.h"

namespace strixadm {
namespace {

class Controller : public testing::Test {
  public:
    Controller() {
        fake.add_thunderbolt_net({});
        fake.put("/etc/strix-rdma/strix-rdma.conf", "streams = files");
        fake.put("/sys/class/strix_stream/add", "");
    }

    void expect_spare_rings(bool spare) const {
        EXPECT_EQ(read_topology(paths).max_lanes, spare ? 2U : 1U);
        EXPECT_EQ(thunderbolt_net::loaded(paths), spare);
        EXPECT_EQ(thunderbolt_net::blocked(paths), !spare);
    }

    // No cable shows yet when udev applies the configuration.
    void reboot() const {
        fake.host.modules->unload(our_module);
        fake.erase("/run");
        fake.erase(FakeHost::xdomain);
        fake.host.modules->load(our_module);
        fake.apply();
    }

    FakeHost fake;
    const Paths& paths = fake.host.paths;
};

TEST_F(Controller, AmdHasNoRingToSpare) {
    fake.add_pci_controller("0", amd_vendor);
    fake.up();
    expect_spare_rings(false);
}

TEST_F(Controller, IntelKeepsThunderboltNetAndBothLanesBesideAStream) {
    fake.add_pci_controller("0", intel_vendor);
    EXPECT_EQ(join(fake.up().notes, "; "), "");
    expect_spare_rings(true);
    EXPECT_TRUE(fake.network.find("thunderbolt0")->up);
    reboot();
    expect_spare_rings(true);
    UpRequest request;
    request.lanes = "1";
    fake.up(request);
    EXPECT_EQ(read_topology(paths).max_lanes, 1U);
}

TEST_F(Controller, IntelsFirmwareHasNoTunnelToSpare) {
    fake.add_pci_controller("0", intel_vendor);
    fake.erase("/sys/bus/thunderbolt/devices/0-0/usb4_port1");
    fake.up();
    expect_spare_rings(false);
}

TEST_F(Controller, WithBothKindsTheCableDecidesAndTheChoiceOutlastsAReboot) {
    fake.add_pci_controller("0", intel_vendor);
    fake.add_pci_controller("1", amd_vendor);
    fake.up();
    expect_spare_rings(false);
    fake.plug_cable();
    fake.up();
    expect_spare_rings(true);
    reboot();
    expect_spare_rings(true);

    fake.plug_cable();
    fake.put("/sys/bus/thunderbolt/devices/1-1/uevent", "DEVTYPE=thunderbolt_xdomain");
    fake.up();
    expect_spare_rings(false);
    fake.erase("/sys/bus/thunderbolt/devices/1-1");
    reboot();
    expect_spare_rings(false);
}

TEST_F(Controller, AddingAndRemovingAStreamOnIntelLeavesTheLinkRunning) {
    fake.add_pci_controller("0", intel_vendor);
    fake.erase("/etc/strix-rdma");
    fake.up();
    fake.plug_cable();
    fake.set_link("active");
    plan_stream_add(fake.host, {"files"}, false).run();
    EXPECT_FALSE(is_one_of("unload strix_rdma", fake.module_log));
    expect_spare_rings(true);
    fake.put("/sys/class/strix_stream/tbstream0/name", "files");
    EXPECT_TRUE(plan_stream_remove(fake.host, "files", false).notes.empty());
}

}  // namespace
}  // namespace strixadm
