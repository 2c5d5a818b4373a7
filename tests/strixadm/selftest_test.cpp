// SPDX-License-Identifier: GPL-2.0
#include <future>

#include "commands/commands.h"
#include "commands/json.h"
#include "fake_host.h"
#include "host/machine.h"
#include "verbs/channel.h"
#include "verbs/pattern.h"
#include "verbs/selftest.h"
#include "verbs/sweep.h"

namespace strixadm {
namespace {

TEST(TestPattern, FindsAnySingleWrongByte) {
    const Pattern pattern(7);
    std::vector<std::byte> bytes(4200);
    pattern.fill(bytes, 3);
    EXPECT_EQ(pattern.first_mismatch(bytes, 3), std::nullopt);
    for (const size_t at : {0, 4, 5, 4095, 4096, 4199}) {
        bytes[at] ^= std::byte{0x10};
        EXPECT_EQ(pattern.first_mismatch(bytes, 3), at);
        bytes[at] ^= std::byte{0x10};
    }
}

TEST(TestPattern, IsTheSameByteByByte) {
    const Pattern pattern = Pattern(7).inverse();
    std::vector<std::byte> bytes(100);
    for (size_t at = 0; at < bytes.size(); ++at) {
        bytes[at] = pattern.at(at);
    }
    EXPECT_EQ(pattern.first_mismatch(bytes), std::nullopt);
}

TEST(TestPattern, ShowsMisplacedStaleAndUnwrittenData) {
    std::vector<std::byte> bytes(64);
    Pattern(7).fill(bytes, 4096);
    EXPECT_TRUE(Pattern(7).first_mismatch(bytes, 0));
    EXPECT_TRUE(Pattern(8).first_mismatch(bytes, 4096));
    for (size_t at = 0; at < bytes.size(); ++at) {
        const auto one = std::span(bytes).subspan(at, 1);
        EXPECT_FALSE(Pattern(7).first_mismatch(one, 4096 + at));
        EXPECT_TRUE(Pattern(7).inverse().first_mismatch(one, 4096 + at));
    }
}

TEST(SideChannel, ExchangesWordsAndNoticesTheOtherSideLeaving) {
    auto ends = Channel::pair();
    EXPECT_NE(ends.first.leads(), ends.second.leads());
    auto other = std::async(std::launch::async, [&ends] {
        Channel channel = std::move(ends.second);
        return channel.exchange(uint64_t{2});
    });
    EXPECT_EQ(ends.first.exchange(uint64_t{1} << 40), 2U);
    EXPECT_EQ(other.get(), uint64_t{1} << 40);
    EXPECT_EQ(error_of([&] { ends.first.check_open(); }).code(), Exit::selftest);
    EXPECT_EQ(error_of([&] { ends.first.barrier(); }).code(), Exit::selftest);
}

TEST(GpuCheck, NamesThePackageThatIsMissingOrBroken) {
    const FakeHost fake;
    SelftestOptions options;
    options.gpu = true;
    const Error missing = error_of([&] { run_selftest(fake.host, options); });
    EXPECT_EQ(missing.code(), Exit::selftest);
    EXPECT_TRUE(contains(missing.fix(), "install strixadm-gpu"));
    fake.put(STRIX_GPU_LIBRARY, "not a library");
    const Error broken = error_of([&] { run_selftest(fake.host, options); });
    EXPECT_EQ(broken.code(), Exit::selftest);
    EXPECT_TRUE(contains(broken.what(), "cannot load the GPU check: " + fake.host.paths.root));
}

TEST(GpuCheck, BothSidesRefuseIfOnlyOneAsksForIt) {
    class Unused final : public Gpu {
        [[nodiscard]] std::string name() const override { return ""; }
        std::unique_ptr<Memory> host_memory(size_t /*size*/) override { return nullptr; }
        std::unique_ptr<Memory> device_memory(size_t /*size*/) override { return nullptr; }
    } gpu;
    const auto side = [](Channel channel, Gpu* own) -> std::string {
        return error_of([&] { selftest_one_side(nullptr, std::move(channel), own); }).what();
    };
    auto ends = Channel::pair();
    auto other = std::async(std::launch::async, side, std::move(ends.second), nullptr);
    EXPECT_EQ(side(std::move(ends.first), &gpu), "only one host was given --gpu");
    EXPECT_EQ(other.get(), "only one host was given --gpu");
}

TEST(Bench, ReadsSizesAndRefusesOthers) {
    EXPECT_EQ(parse_sizes("1, 64B,4k,2 MiB,64M"),
              (std::vector<size_t>{1, 64, 4096, 2 << 20, 64 << 20}));
    EXPECT_EQ(parse_sizes("010K"), std::vector<size_t>{10 << 10});
    for (const char* text :
         {"", ",", "0", "-1", "65M", "4G", "1.5K", "K", "0K", "99999999999999999999"}) {
        EXPECT_EQ(error_of([&] { parse_sizes(text); }).code(), Exit::usage) << text;
    }
}

TEST(Bench, PercentilesAreOfHalfARoundTrip) {
    std::vector<uint64_t> times;
    for (uint64_t time = 2000; time-- > 0;) {
        times.push_back(2 * time);
    }
    const Latency latency = summarise(64, times);
    EXPECT_EQ((std::vector{latency.samples, latency.min_ns, latency.median_ns, latency.p99_ns,
                           latency.p999_ns, latency.max_ns}),
              (std::vector<uint64_t>{2000, 0, 1000, 1980, 1998, 1999}));
    EXPECT_EQ(summarise(64, {10}).p999_ns, 5U);
    EXPECT_EQ((Throughput{1000, 30, 500'000'000}.bytes_per_second()), 60'000U);
}

TEST(Bench, BothSidesGetTheSameTcpFiguresAndStayInStep) {
    const auto side = [](Channel channel) {
        std::vector<std::byte> message(300'001);
        const Latency latency = measure_tcp_latency(channel, message, Milliseconds(5));
        const Throughput throughput = measure_tcp_throughput(channel, message, Milliseconds(5));
        return std::vector{latency.samples, latency.max_ns, throughput.messages,
                           throughput.elapsed_ns, channel.exchange(uint64_t{7})};
    };
    auto ends = Channel::pair();
    auto other = std::async(std::launch::async, side, std::move(ends.second));
    const auto figures = side(std::move(ends.first));
    EXPECT_EQ(figures, other.get());
    EXPECT_EQ(std::count(figures.begin(), figures.end(), 0U), 0);
    EXPECT_EQ(figures.back(), 7U);
}

TEST(Bench, APauseComesBeforeEachRoundTripAndCountsTowardsTheDuration) {
    const auto side = [](Channel channel) {
        std::vector<std::byte> message(64);
        return measure_tcp_latency(channel, message, Milliseconds(20), Milliseconds(10));
    };
    auto ends = Channel::pair();
    auto other = std::async(std::launch::async, side, std::move(ends.second));
    const auto start = Clock::now();
    const Latency latency = side(std::move(ends.first));
    const auto elapsed = Clock::now() - start;
    EXPECT_EQ(other.get().median_ns, latency.median_ns);
    EXPECT_GE(latency.samples, 1U);
    EXPECT_LE(latency.samples, 3U);
    // The pauses are no part of the round trips, so the run is as long as both together.
    EXPECT_GE(elapsed, static_cast<int64_t>(latency.samples) *
                           (Milliseconds(9) + std::chrono::nanoseconds(2 * latency.min_ns)));
}

TEST(Bench, ThePausedCasesAreFixedAndFitTheBuffer) {
    const Sweep sweep{{256}, Milliseconds(10), {}, {}};
    std::vector<std::pair<size_t, int64_t>> cases;
    for (const LatencyCase& each : sweep.latency_cases()) {
        cases.emplace_back(each.size, each.pause.count());
    }
    EXPECT_EQ(cases,
              (decltype(cases){{256, 0}, {64, 1}, {4096, 1}, {16384, 1}, {65536, 1}, {64, 10}}));
    EXPECT_EQ(sweep.points(), 16U);
    EXPECT_EQ(sweep.buffer_size(), 2U * 65536);
    EXPECT_EQ((Sweep{{1 << 20}, Milliseconds(10), {}, {}}.buffer_size()), 2U << 20);
}

TEST(Bench, LatencyAfterAPauseHasATableAndAJsonMemberOfItsOwn) {
    const Latency latency{4096, 500, 6000, 7500, 9100, 9200, 9300};
    BenchReport report;
    std::string text;
    for (const Point& point : {Point{"send", latency, {}, 0, 0, Milliseconds(0)},
                               Point{"send", latency, {}, 0, 0, Milliseconds(1)},
                               Point{"tcp", latency, {}, 0, 0, Milliseconds(10)},
                               Point{"write", {}, Throughput{64, 1, 1}, 0, 0, Milliseconds(0)}}) {
        report.points.push_back(point);
        text += output_of([&] { say_last_point(report); });
    }
    EXPECT_TRUE(contains(text,
                         "after a pause, in microseconds; both hosts spin\n"
                         "     size  method     pause    median       99%  samples\n"
                         "    4 KiB  send        1 ms       7.5       9.1      500\n"
                         "    4 KiB  tcp        10 ms       7.5       9.1      500\n\nBandwidth"));
    const std::string json = bench_json(report);
    EXPECT_TRUE(contains(json, R"("latency":[{"method":"send","size":4096,)"));
    EXPECT_TRUE(contains(json,
                         R"("latency_after_pause":[{"method":"send","pause_ms":1,"size":4096,)"
                         R"("samples":500,"min_ns":6000,"median_ns":7500,"p99_ns":9100,)"));
}

TEST(Bench, HostsWithOtherOptionsBothRefuse) {
    const auto side = [](Channel channel, const std::vector<size_t>& sizes) {
        return error_of([&] { Sweep{sizes, Milliseconds(10), {}, {}}.agree(channel); }).code();
    };
    for (const auto& sizes : {std::vector<size_t>{64}, {64, 256}, {64, 128}}) {
        const Exit expected = sizes.back() == 128 ? Exit::ok : Exit::usage;
        auto ends = Channel::pair();
        auto other = std::async(std::launch::async, side, std::move(ends.second), sizes);
        EXPECT_EQ(side(std::move(ends.first), {64, 128}), expected);
        EXPECT_EQ(other.get(), expected);
    }
}

TEST(Bench, DescribesTheMachine) {
    const FakeHost fake;
    const Paths& paths = fake.host.paths;
    EXPECT_EQ(read_machine(paths).iommu, "");
    fake.put("/sys/devices/nhi/domain0/uevent", "");
    fake.symlink("/sys/bus/thunderbolt/devices/domain0", paths.at("/sys/devices/nhi/domain0"));
    EXPECT_EQ(read_machine(paths).iommu, "off");
    fake.put("/sys/devices/nhi/iommu_group/type", "identity");
    EXPECT_EQ(read_machine(paths).iommu, "passthrough");
    fake.put("/sys/devices/nhi/iommu_group/type", "DMA-FQ");
    fake.put("/proc/cpuinfo",
             "processor\t: 0\nmodel\t: 1\nmodel name\t: A: B\nflags\t: fpu hypervisor\n\n"
             "processor\t: 1");
    const Machine machine = read_machine(paths);
    EXPECT_EQ(machine.iommu, "translated");
    EXPECT_EQ(machine.cpu, "A: B");
    EXPECT_EQ(machine.cpus, 2U);
    EXPECT_TRUE(machine.virtual_machine);
    fake.put("/proc/stat", "cpu  100 200 400 9000 9000 800 1600 9000 0 0\ncpu0 1 1 1 1 1 1 1");
    EXPECT_EQ(read_busy_time(paths), Seconds(31));
}

}  // namespace
}  // namespace strixadm
