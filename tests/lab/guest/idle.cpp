// SPDX-License-Identifier: GPL-2.0
// idle [SECONDS]
// Prints the kernel's memory and, after waiting that long, the CPU time that the host has used
// meanwhile, as "NAME VALUE" lines.
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <thread>

#include "common/posix.h"
#include "common/text.h"

namespace guest {
namespace {

using namespace std::chrono_literals;
using lab::Clock;
using lab::Duration;
using lab::Time;

// The sum of the numbers that follow those labels.
int64_t sum_of(const std::string& file, const lab::Words& labels) {
    const lab::Words words = lab::split_words(lab::read_file(file));
    int64_t sum = 0;
    for (size_t i = 0; i + 1 < words.size(); ++i) {
        if (std::ranges::count(labels, words[i]) != 0) {
            sum += static_cast<int64_t>(lab::parse_count(words[i + 1]));
        }
    }
    return sum;
}

// All memory that is not free, a cache or a process's own.
int64_t kernel_bytes() {
    lab::write_file("/proc/sys/vm/stat_refresh", "1");
    const lab::Words others{"Buffers:", "Cached:", "SReclaimable:", "AnonPages:"};
    // Free pages move between a zone and its per-CPU lists, so both counts come from one reading.
    return (sum_of("/proc/meminfo", {"MemTotal:"}) - sum_of("/proc/meminfo", others)) * 1024 -
           sum_of("/proc/zoneinfo", {"nr_free_pages", "count:"}) * getpagesize();
}

// Busy time is sampled by the tick, which an idle CPU stops. Idle time is exact.
Duration idle_time() {
    const lab::Words all_cpus = lab::split_words(lab::read_file("/proc/stat"));
    return Duration(1s) * (lab::parse_count(all_cpus.at(4)) + lab::parse_count(all_cpus.at(5))) /
           sysconf(_SC_CLK_TCK);
}

void print_cpu_time(Duration period) {
    // The first call pages this program in, which is not the idle host's work.
    idle_time();
    std::this_thread::sleep_for(500ms);
    const Duration before = idle_time();
    const Time start = Clock::now();
    std::this_thread::sleep_for(period);
    const Duration idled = idle_time() - before;
    const Duration elapsed = Clock::now() - start;
    const Duration busy =
        std::max(elapsed * sysconf(_SC_NPROCESSORS_ONLN) - idled, Duration::zero());
    fmt::print("elapsed_ns {}\nbusy_ns {}\n", elapsed / 1ns, busy / 1ns);
}

}  // namespace
}  // namespace guest

int main(int argc, char** argv) try {
    if (argc > 1) {
        guest::print_cpu_time(std::chrono::seconds(lab::parse_count(argv[1])));
    }
    fmt::print("kernel_bytes {}\n", guest::kernel_bytes());
    return 0;
} catch (const std::exception& error) {
    std::fprintf(stderr, "idle: %s\n", error.what());
    return 1;
}
