// SPDX-License-Identifier: GPL-2.0
// The README's first steps, as the demo shows them, on machines that between them cover every
// kernel and mode.
#include "scenarios/scenario.h"

namespace lab {
namespace {

class QuickStart : public Scenario {
  protected:
    static void run() {
        run_quick_start(lab(), [](const Result&) {});
        const Counts counts = lab().counters();
        EXPECT_EQ(counts.sum("*.tx_unready"), 0U) << "frames went to a peer that was not ready";
        EXPECT_EQ(counts.sum("*.ring[12].rx_overflow"), 0U) << "frames were sent without credit";
        EXPECT_EQ(counts.sum("*.rx_unmatched"), 0U);
    }
    // Without an IOMMU, QEMU maps all of RAM in a few pieces at boot.
    static void expect_translated_dma() { EXPECT_GT(lab().counters().sum("a.0.dma_maps"), 100U); }
};

class QuickStartWithSystemd : public QuickStart {
    Options options() const override { return {.kernel = "7.2", .systemd = true}; }
};

TEST_F(QuickStartWithSystemd, Runs) {
    run();
    EXPECT_EQ(a().output("systemctl --failed --no-legend"), "");
}

TEST_F(QuickStartWithSystemd, LongComesBackAfterAReboot) {
    strix_up(lab());
    const std::string address = strix_address(a());
    a().reboot();
    b().await("ping -c 1 -w 2 " + quote(address), 180s);
    a().as_user().await("ibv_devinfo | grep -q PORT_ACTIVE");
    EXPECT_EQ(a().output("systemctl --failed --no-legend"), "");
}

class QuickStartOnOldestKernel : public QuickStart {
    Options options() const override { return {.kernel = "6.12", .iommu = "amd", .cpus = 2}; }
};

TEST_F(QuickStartOnOldestKernel, RunsWithAnIommuAndTwoCpus) {
    run();
    expect_translated_dma();
}

class QuickStartOnNewestKernel : public QuickStart {
    Options options() const override { return {.kernel = "7.3", .iommu = "intel"}; }
};

TEST_F(QuickStartOnNewestKernel, LongRunsWithAnIommuAndOneCpu) {
    run();
    expect_translated_dma();
}

class QuickStartOnMixedKernels : public QuickStart {
    Options options() const override {
        return {.kernel = "6.12", .kernel_b = "7.3", .cpus = 2, .loss = 1};
    }
};

TEST_F(QuickStartOnMixedKernels, LongRunsWithTwoCpusAndLostFrames) {
    run();
    EXPECT_GT(lab().counters().sum("*.tx_lost"), 0U);
    EXPECT_GT(strix_counters(a()).sum("retransmits") + strix_counters(b()).sum("retransmits"), 0U);
}

}  // namespace
}  // namespace lab
