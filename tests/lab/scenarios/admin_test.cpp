// SPDX-License-Identifier: GPL-2.0
// strixadm's tools for measuring and for finding faults, against the real module.
#include "harness/json.h"
#include "scenarios/scenario.h"

namespace lab {
namespace {

constexpr const char* kZeroCopy = "cat /sys/devices/platform/strix_rdma/zero_copy";

uint64_t number(const std::string& document, const std::string& pointer) {
    return std::stoull(json_value(document, pointer));
}

class Tools : public ConnectedScenario {};

TEST_F(Tools, BenchReportsWhatCrossedTheCable) {
    const Counts before = lab().counters();
    const std::string command = "strixadm bench --sizes 64,256K --duration 0.1";
    Job table = b().as_user().start(command);
    const std::string json = a().as_user().output(command + " --json");
    const Result text = table.wait();
    EXPECT_TRUE(printed(text, "256 KiB  tcp"));
    EXPECT_TRUE(printed(text, "in a virtual machine"));
    EXPECT_EQ(json_value(json, "/machine/kernel"), a().output("uname -r"));
    EXPECT_EQ(json_value(json, "/machine/iommu"), "off");
    EXPECT_EQ(json_value(json, "/lanes"), "2");
    EXPECT_EQ(json_value(json, "/links/0/tx/gbps"), strix_status(a(), "/links/0/tx/gbps"));

    uint64_t rdma = 0;
    uint64_t tcp = 0;
    const auto add = [&](const std::string& point, const char* count, uint64_t directions) {
        const uint64_t bytes = directions * number(point, count) * number(point, "/size");
        EXPECT_GT(bytes, 0U) << point;
        (json_value(point, "/method") == "tcp" ? tcp : rdma) += bytes;
    };
    for (int index = 0; index < 4; ++index) {
        add(json_value(json, "/latency/" + std::to_string(index)), "/samples", 2);
    }
    for (int index = 0; index < 8; ++index) {
        add(json_value(json, "/bandwidth/" + std::to_string(index)), "/messages", 1);
    }
    const auto both_ways = [&](const std::string& kind) {
        return number(json, "/counters/" + kind + "_tx_bytes") +
               number(json, "/counters/" + kind + "_rx_bytes");
    };
    EXPECT_GE(both_ways("rdma"), rdma);
    EXPECT_GE(both_ways("ip"), tcp);
    EXPECT_GE((lab().counters() - before).sum("*.ring[12].rx_bytes"), rdma + tcp);
}

TEST_F(Tools, TheZeroCopyModeTakesEffectAndOutlivesTheModule) {
    const auto sent_from_its_pages = [] {
        const Counts before = strix_counters(a());
        run_on_both(a(), b(), "strixadm bench --sizes 256K --duration 0.01").checked();
        return (strix_counters(a()) - before).sum("zero_copy_bytes");
    };
    EXPECT_GT(sent_from_its_pages(), 0U);
    ASSERT_TRUE(succeeded(a().run("strixadm up --zero-copy=off")));
    EXPECT_EQ(sent_from_its_pages(), 0U);
    // As at boot, udev alone applies the configuration.
    ASSERT_TRUE(succeeded(a().run("rmmod strix_rdma && modprobe strix_rdma")));
    a().await(std::string(kZeroCopy) + " | grep -qx off");
    EXPECT_TRUE(printed(a().run("strixadm status"), "zero-copy  off"));
    strix_up(lab(), "--zero-copy send");
    EXPECT_EQ(a().output(kZeroCopy), "send");
}

}  // namespace
}  // namespace lab
