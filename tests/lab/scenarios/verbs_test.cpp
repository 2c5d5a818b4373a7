// SPDX-License-Identifier: GPL-2.0
// The verbs, byte for byte: across the cable, in loopback, and under loss.
#include "scenarios/verbs_program.h"

namespace lab {
namespace {

class Verbs : public ConnectedScenario {
    Options options() const override { return {.kernel = "7.3", .kernel_b = "6.12", .cpus = 2}; }

  protected:
    void TearDown() override {
        lab().control("loss 0");
        strix_zero_copy(lab(), "send");
        const Counts counts = lab().counters();
        EXPECT_EQ(counts.sum("*.ring[12].rx_overflow"), 0U) << "frames were sent without credit";
        EXPECT_EQ(counts.sum("*.tx_unready"), 0U);
        for (const Host* host : {&a(), &b()}) {
            const Counts own = strix_counters(*host);
            EXPECT_EQ(own.sum("bad_*"), 0U);
            EXPECT_EQ(own.sum("sessions"), 1U);
        }
        ConnectedScenario::TearDown();
    }
};

TEST_F(Verbs, WorkAcrossTheCable) {
    EXPECT_TRUE(VerbsProgram(a(), b(), "-LargestMessage.*:LargeRegion.*:Load.*:Direct.*").passes());
    EXPECT_EQ(strix_counters(a()).sum("lost_frames"), 0U);
}

TEST_F(Verbs, WorkInLoopback) {
    const Counts before = strix_counters(a());
    EXPECT_TRUE(VerbsProgram(a(), a(),
                             "-LargestMessage.*:LargeRegion.*:Load.*:Direct.*:ZeroCopy.*:Pattern.*")
                    .passes());
    const Counts moved = strix_counters(a()) - before;
    EXPECT_GT(moved.sum("loopback_bytes"), 1'000'000U);
    EXPECT_LT(moved.sum("rdma_tx_bytes"), 100U) << "only multicast also crosses the cable";
}

TEST_F(Verbs, OneQueuePairUsesBothRings) {
    const Counts before = lab().counters();
    const std::string command = "ib_write_bw -F -s 1048576 -n 32 -q 1 ";
    ASSERT_TRUE(succeeded(run_server_and_client(a(), command, b(), command + strix_address(a()))));
    const Counts moved = lab().counters() - before;
    constexpr uint64_t kQuarter = 8 << 20;
    EXPECT_GT(moved.sum("b.0.ring1.tx_bytes"), kQuarter);
    EXPECT_GT(moved.sum("b.0.ring2.tx_bytes"), kQuarter);
}

TEST_F(Verbs, ChargeEachUserForItsOwnMemory) {
    const Pair pair = run_on_both(a(), b(), "accounting --gtest_filter='Accounting.*'", 120s);
    EXPECT_TRUE(printed(pair.a, "[       OK ]"));
    EXPECT_TRUE(printed(pair.b, "[       OK ]"));
}

TEST_F(Verbs, WorkWhenOneFrameInAHundredIsLost) {
    const Counts before = strix_counters(a());
    lab().control("loss 1 7");
    EXPECT_TRUE(VerbsProgram(a(), b(), "Transfer*:Datagram.*:Pattern.LlamaCpp:Rccl.*").passes());
    EXPECT_GT((strix_counters(a()) - before).sum("retransmits"), 50U);
}

TEST_F(Verbs, LongWorkWhenOneFrameInTenIsLost) {
    VerbsProgram load(a(), b(), "Load.NeverFails");
    ASSERT_TRUE(load.says("running"));
    const Counts before = lab().counters();
    lab().control("loss 10 3");
    EXPECT_TRUE(eventually([&] { return (lab().counters() - before).sum("*.tx_lost") > 2000; }));
    EXPECT_TRUE(load.stops());
}

TEST_F(Verbs, WorkWithDirectPlacement) {
    strix_zero_copy(lab(), "direct");
    const Counts before = strix_counters(a());
    EXPECT_TRUE(VerbsProgram(a(), b(), "Direct.*:Transfer.*:Error.*Mid*:Rccl.*").passes());
    const Counts moved = strix_counters(a()) - before;
    EXPECT_GT(moved.sum("direct_bytes"), 10'000'000U);
    EXPECT_EQ(moved.sum("ring_restarts"), 0U);
}

TEST_F(Verbs, PlaceNothingWrongWhenFramesAreLost) {
    strix_zero_copy(lab(), "direct");
    const Counts before = strix_counters(a());
    lab().control("loss 1 11");
    EXPECT_TRUE(VerbsProgram(a(), b(), "Direct.*").passes());
    const Counts moved = strix_counters(a()) - before;
    EXPECT_GT(moved.sum("spoiled_transfers"), 0U);
    EXPECT_GT(moved.sum("placed_bytes"), 0U);
}

TEST_F(Verbs, LongWorkInEveryWayWithDirectPlacement) {
    strix_zero_copy(lab(), "direct");
    EXPECT_TRUE(VerbsProgram(a(), b(), "-LargeRegion.*:Load.*:ZeroCopy.*").passes(600s));
}

TEST_F(Verbs, LongCarryTheLargestMessage) {
    EXPECT_TRUE(VerbsProgram(a(), b(), "LargestMessage.*").passes(600s));
}

TEST_F(Verbs, LongLeaveEachUserAShare) {
    EXPECT_TRUE(printed(a().run("accounting --gtest_filter='Shares.*'", 300s), "[       OK ]"));
}

TEST_F(Verbs, LongFailNoneOfThousandsOfRefusedQueuePairs) {
    EXPECT_TRUE(VerbsProgram(a(), b(), "ManyQps.*", "many_qps").passes(900s));
}

class LargeRegion : public ConnectedScenario {
  protected:
    static Options with_iommu(const std::string& iommu) {
        return {.kernel = "7.3", .kernel_b = "6.12", .iommu = iommu, .cpus = 2, .memory = 7680};
    }
    static void expect_no_copy() {
        for (const std::string mode : {"send", "direct"}) {
            strix_zero_copy(lab(), mode);
            EXPECT_TRUE(VerbsProgram(a(), b(), "LargeRegion.*").passes(900s)) << mode;
        }
        EXPECT_GT(strix_counters(a()).sum("placed_bytes"), 0U);
    }
};

class LargeRegionWithoutIommu : public LargeRegion {
    Options options() const override { return with_iommu("off"); }
};

class LargeRegionWithIommu : public LargeRegion {
    Options options() const override { return with_iommu("intel"); }
};

TEST_F(LargeRegionWithoutIommu, LongIsSentWithoutACopy) {
    expect_no_copy();
}

TEST_F(LargeRegionWithIommu, LongIsSentWithoutACopy) {
    expect_no_copy();
}

}  // namespace
}  // namespace lab
