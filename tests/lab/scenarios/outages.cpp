// SPDX-License-Identifier: GPL-2.0
#include "scenarios/outages.h"

#include <fmt/format.h>

#include <thread>

namespace lab {
namespace {

constexpr std::chrono::seconds kOutage{3};

uint64_t counted(const Host& host, const std::string& pattern) {
    return parse_count(
        host.output("n=0; for file in /sys/class/infiniband/strix0/ports/1/hw_counters/" + pattern +
                    "; do read -r count <$file; ((n += count)); done; echo $n"));
}

testing::AssertionResult carries_on(const Lab& lab, Job& job) {
    // This is more than any program's keep-alive messages.
    constexpr uint64_t kLeastBytes = 16384;
    const uint64_t goal = counted(lab.a, "rdma_?x_bytes") + kLeastBytes;
    const bool moved =
        eventually([&] { return !job.is_running() || counted(lab.a, "rdma_?x_bytes") >= goal; });
    return testing::AssertionResult(moved && job.is_running())
           << (job.is_running() ? "no RDMA flows:\n" : "the job has ended:\n")
           << job.so_far().describe();
}

void silence(const Lab& lab) {
    const Counts before = lab.counters();
    lab.control("loss 100");
    lab.control("hellos lose 100");
    std::this_thread::sleep_for(kOutage);
    lab.control("loss 0");
    lab.control("hellos lose 0");
    EXPECT_GT((lab.counters() - before).sum("*.tx_lost"), 0U);
}

void freeze(const Lab& lab) {
    lab.b.freeze();
    std::this_thread::sleep_for(kOutage);
    lab.b.thaw();
}

// The cable comes back in that port of both hosts.
void replug(const Lab& lab, unsigned port) {
    lab.control("unplug");
    lab.a.await(kIsPaused, 10s);
    lab.b.await(kIsPaused, 10s);
    const Counts before = lab.counters();
    lab.control(fmt::format("plug {0} {0}", port));
    lab.a.await("! " + kIsPaused);
    EXPECT_TRUE(eventually([&] {
        return (lab.counters() - before).sum(fmt::format("a.{}.ring[12].rx_frames", port)) > 0;
    }));
}

}  // namespace

void run_through_outages(const Lab& lab, Job& job) {
    const std::vector<std::pair<const char*, std::function<void()>>> outages{
        {"silence", [&] { silence(lab); }},         {"a freeze", [&] { freeze(lab); }},
        {"a replug", [&] { replug(lab, 0); }},      {"a move", [&] { replug(lab, 1); }},
        {"the move back", [&] { replug(lab, 0); }},
    };
    const auto sessions = [&] {
        return std::pair{counted(lab.a, "sessions"), counted(lab.b, "sessions")};
    };
    const auto before = sessions();
    ASSERT_TRUE(carries_on(lab, job));
    for (const auto& [name, outage] : outages) {
        const Time start = Clock::now();
        outage();
        ASSERT_TRUE(carries_on(lab, job)) << "\nafter " << name;
        fmt::print("RDMA flowed again {:.1f} s after the start of {}.\n",
                   std::chrono::duration<double>(Clock::now() - start).count(), name);
    }
    EXPECT_EQ(sessions(), before);
}

void expect_no_pinned_page(const Host& host) {
    host.await(
        "awk '/nr_foll_pin_acquired/ { n += $2 } /nr_foll_pin_released/ { n -= $2 } "
        "END { exit n != 0 }' /proc/vmstat",
        15s);
}

}  // namespace lab
