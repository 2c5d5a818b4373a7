// SPDX-License-Identifier: GPL-2.0
// What the benchmark needs beyond perftest. It prints "NAME VALUE" lines.
//
//   measure memory|idle           on one host
//   measure beside|qps|region     on both, joined by the side channel; the second one reports
//
// Like perftest, it spins on its completion queue and never yields the CPU.
#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <deque>
#include <map>
#include <random>
#include <stdexcept>
#include <thread>

#include "common/text.h"
#include "guest/support/verbs.h"

namespace guest {
namespace {

using lab::Clock;
using lab::Duration;
using lab::Time;

constexpr size_t kSmall = 64;

void report(const std::string& name, int64_t value) {
    if (value < 0) {
        throw std::runtime_error(name + " came out negative: the host is not quiet");
    }
    fmt::print("{} {}\n", name, value);
}

void report(const std::string& name, Duration time) {
    report(name + "_ns", std::chrono::nanoseconds(time).count());
}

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

// All memory that is neither free nor a cache, and with `false`, not a process's own either.
int64_t used_bytes(bool with_processes) {
    lab::write_file("/proc/sys/vm/stat_refresh", "1");
    lab::Words others{"MemFree:", "Buffers:", "Cached:", "SReclaimable:"};
    if (!with_processes) {
        others.emplace_back("AnonPages:");
    }
    // Free pages on the CPUs' own lists are missing from MemFree.
    return (sum_of("/proc/meminfo", {"MemTotal:"}) - sum_of("/proc/meminfo", others)) * 1024 -
           sum_of("/proc/zoneinfo", {"count:"}) * getpagesize();
}

void memory() {
    report("kernel_bytes", used_bytes(false));
}

// Busy time is sampled by the tick, which an idle CPU stops. Idle time is exact.
Duration idle_time() {
    const lab::Words all_cpus = lab::split_words(lab::read_file("/proc/stat"));
    return Duration(1s) * (lab::parse_count(all_cpus.at(4)) + lab::parse_count(all_cpus.at(5))) /
           sysconf(_SC_CLK_TCK);
}

void idle() {
    idle_time();
    std::this_thread::sleep_for(500ms);
    const Duration before = idle_time();
    const Time start = Clock::now();
    std::this_thread::sleep_for(4s);
    const Duration idled = idle_time() - before;
    const Duration elapsed = Clock::now() - start;
    report("elapsed", elapsed);
    report("busy", std::max(elapsed * sysconf(_SC_NPROCESSORS_ONLN) - idled, Duration::zero()));
    memory();
}

ibv_wc spin_for(const Cq& cq) {
    const Time deadline = Clock::now() + kTimeout;
    ibv_wc wc{};
    for (unsigned tries = 1; ibv_poll_cq(cq.cq.get(), 1, &wc) != 1; ++tries) {
        if (tries % 4096 == 0 && Clock::now() > deadline) {
            fail("waiting for a completion", ETIMEDOUT);
        }
    }
    if (wc.status != IBV_WC_SUCCESS) {
        throw std::runtime_error(ibv_wc_status_str(wc.status));
    }
    return wc;
}

// 64-byte round trips on one QP, with and without a stream of WRITEs on another. One process does
// both, because two that spin on one CPU would measure the scheduler.
class Beside {
  public:
    Beside() : other_(channel_.exchange(memory_.remote())) {
        for (int i = 0; i < 8; ++i) {
            expect();
        }
        small_.connect(channel_);
        bulk_.connect(channel_);
    }

    void run() {
        if (is_first()) {
            while (await_message().byte_len != 0) {
                send(kSmall);
            }
        } else {
            measure();
        }
        channel_.barrier();
    }

  private:
    static constexpr unsigned kDepth = 8;

    void measure() {
        round_trip(200ms);
        report("idle_round_trip", round_trip(700ms));
        for (unsigned i = 0; i < kDepth; ++i) {
            write();
        }
        round_trip(300ms);
        written_.clear();
        report("loaded_round_trip", round_trip(2s));
        if (written_.size() < 2) {
            throw std::runtime_error("the bulk QP made no progress");
        }
        report("bulk_bytes_per_second",
               (written_.size() - 1) * kMiB * Duration(1s) / (written_.back() - written_.front()));
        send(0);
        for (unsigned left = kDepth; left > 0;) {
            left -= spin_for(cq_).opcode == IBV_WC_RDMA_WRITE ? 1 : 0;
        }
    }

    // The median over that time.
    Duration round_trip(Duration time) {
        std::vector<Duration> trips;
        for (const Time end = Clock::now() + time; Clock::now() < end;) {
            const Time start = Clock::now();
            send(kSmall);
            await_message();
            trips.push_back(Clock::now() - start);
        }
        std::ranges::sort(trips);
        return trips[trips.size() / 2];
    }

    ibv_wc await_message() {
        for (;;) {
            const ibv_wc wc = spin_for(cq_);
            if (wc.opcode == IBV_WC_RECV) {
                expect();
                return wc;
            }
            if (wc.opcode == IBV_WC_RDMA_WRITE) {
                written_.push_back(Clock::now());
                write();
            }
        }
    }

    void expect() const { small_.receive({memory_.sge(kMiB, kSmall)}); }
    void send(size_t length) const { small_.post({IBV_WR_SEND, {memory_.sge(0, length)}}); }
    void write() const { bulk_.post({IBV_WR_RDMA_WRITE, {memory_.sge(0, kMiB)}, other_}); }

    SideChannel channel_;
    Device device_;
    Cq cq_{device_};
    Buffer memory_{device_, kMiB + kSmall};
    Qp small_{device_, cq_, cq_};
    Qp bulk_{device_, cq_, cq_};
    Remote other_;
    std::vector<Time> written_;
};

// The mean over a second, with `depth` messages under way.
Duration time_per_message(const Cq& cq, unsigned depth, const std::function<void()>& post) {
    const Time start = Clock::now();
    unsigned count = 0;
    for (; count < depth; ++count) {
        post();
    }
    for (; Clock::now() < start + 1s; ++count) {
        spin_for(cq);
        post();
    }
    for (unsigned i = 0; i < depth; ++i) {
        spin_for(cq);
    }
    return (Clock::now() - start) / count;
}

// Reports the time that `set_up` takes, and the memory that it adds.
void report_set_up(const std::string& name, size_t size, const std::function<Duration()>& set_up) {
    // The kernel frees what went before in its own time.
    std::this_thread::sleep_for(300ms);
    const int64_t before = used_bytes(true);
    const Duration time = set_up();
    const int64_t after = used_bytes(true);
    if (!is_first() && name != "warm") {
        report(name + ".size", static_cast<int64_t>(size));
        report(name + ".setup", time);
        report(name + ".bytes", after - before);
    }
}

Duration timed(const std::function<void()>& action) {
    const Time start = Clock::now();
    action();
    return Clock::now() - start;
}

// 64-byte WRITEs, on each QP in turn. The first case pays for whatever happens only once, which
// would otherwise make the small case dear and the growth look slight.
void qps() {
    constexpr size_t kMost = 1000;
    SideChannel channel;
    const Device device;
    const Cq cq(device);
    const Buffer memory(device, 4 * kKiB);
    const Remote other = channel.exchange(memory.remote());
    // Each case keeps its QPs, so that the next cannot live off their freed memory.
    std::deque<Qp> all;
    const auto grow = [&](const std::string& name, size_t count) {
        const size_t first = all.size();
        report_set_up(name, count, [&] {
            std::array<Endpoint, kMost> ends{};
            const Duration creating = timed([&] {
                for (size_t i = 0; i < count; ++i) {
                    ends[i] = all.emplace_back(device, cq, cq).endpoint();
                }
            });
            ends = channel.exchange(ends);
            return creating + timed([&] {
                       for (size_t i = 0; i < count; ++i) {
                           all[first + i].ready_to_receive(ends[i]);
                           all[first + i].ready_to_send();
                       }
                   });
        });
        channel.barrier();
        size_t next = 0;
        if (!is_first()) {
            report(name + ".message", time_per_message(cq, 64, [&] {
                       all[first + next++ % count].post(
                           {IBV_WR_RDMA_WRITE, {memory.sge(0, kSmall)}, other});
                   }));
        }
        channel.barrier();
    };
    grow("warm", 4);
    grow("small", 100);
    grow("large", kMost);
}

// 64 KiB WRITEs, from and to random pages of the regions.
void region() {
    constexpr size_t kMost = 1024 * kMiB;
    constexpr uint32_t kMessage = 64 * kKiB;
    constexpr size_t kPage = 4 * kKiB;
    // Touching the pages is the application's cost, and not that of registering them.
    void* memory = mmap(nullptr, kMost, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    must(memory == MAP_FAILED ? errno : 0, "mapping 1 GiB");
    const auto base = reinterpret_cast<uintptr_t>(memory);
    SideChannel channel;
    const Device device;
    const Cq cq(device);
    const Qp qp(device, cq, cq);
    qp.connect(channel);
    std::vector<Owned<ibv_mr>> all;
    const auto grow = [&](const std::string& name, size_t size) {
        report_set_up(name, size, [&] {
            return timed([&] {
                all.push_back(own(ibv_reg_mr(device.pd.get(), memory, size, kAllAccess),
                                  ibv_dereg_mr, "ibv_reg_mr"));
            });
        });
        const Remote other = channel.exchange(Remote{base, all.back()->rkey});
        std::minstd_rand random;
        const auto offset = [&] { return random() % ((size - kMessage) / kPage) * kPage; };
        if (!is_first()) {
            report(name + ".message", time_per_message(cq, 16, [&] {
                       qp.post({IBV_WR_RDMA_WRITE,
                                {{base + offset(), kMessage, all.back()->lkey}},
                                other + offset()});
                   }));
        }
        channel.barrier();
    };
    grow("warm", 4 * kMiB);
    grow("small", 100 * kMiB);
    grow("large", kMost);
}

}  // namespace
}  // namespace guest

int main(int argc, char** argv) {
    try {
        const std::map<std::string, void (*)()> measures{{"memory", guest::memory},
                                                         {"idle", guest::idle},
                                                         {"beside", [] { guest::Beside().run(); }},
                                                         {"qps", guest::qps},
                                                         {"region", guest::region}};
        if (argc != 2 || !measures.contains(argv[1])) {
            throw std::runtime_error("name one of memory, idle, beside, qps and region");
        }
        measures.at(argv[1])();
        return 0;
    } catch (const std::exception& error) {
        std::fprintf(stderr, "measure: %s\n", error.what());
        return 1;
    }
}
