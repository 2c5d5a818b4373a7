// SPDX-License-Identifier: GPL-2.0
// Prints simulated latency, bandwidth and message rate for the named profiles, or for all.
#include <algorithm>
#include <cstdio>
#include <cstring>

#include "program.h"

namespace sim {
namespace {

constexpr unsigned kCpus = 16;
// Interrupts are handed out from the first CPU on, so the last takes none.
constexpr int kProgramCpu = kCpus - 1;
constexpr size_t kSamples = 200;
constexpr size_t kWarmUp = 20;

using Figures = std::vector<double>;

// Two processes, and what their hosts have done since start().
class Bench {
  public:
    Bench(const Profile& profile, double factor)
        : world({.cpus = kCpus,
                 .profile = profile.name,
                 .assumed_cost_factor = factor,
                 .benchmark = true}),
          a(world.host(0)),
          b(world.host(1)) {
        world.set_faults({.lose_interrupts = profile.lost_interrupts});
    }

    void start() { start_ = sample(); }
    double elapsed() const { return static_cast<double>(now() - start_.time); }

    // Adds each host's busy CPUs, and both hosts' frames, register writes and interrupts per unit.
    Figures with_effort(Figures figures, double units) {
        const Sample end = sample();
        for (unsigned host = 0; host < World::kHosts; ++host) {
            figures.push_back(static_cast<double>(end.busy[host] - start_.busy[host]) / elapsed());
        }
        for (const auto count : {&Counts::frames, &Counts::register_writes, &Counts::interrupts}) {
            uint64_t total = 0;
            for (unsigned host = 0; host < World::kHosts; ++host) {
                total += end.counts[host].*count - start_.counts[host].*count;
            }
            figures.push_back(static_cast<double>(total) / units);
        }
        return figures;
    }

    World world;
    const Process a;
    const Process b;

  private:
    struct Sample {
        Nanos time;
        Nanos busy[World::kHosts];
        Counts counts[World::kHosts];
    };

    Sample sample() {
        return {now(),
                {world.host(0).busy_time(), world.host(1).busy_time()},
                {world.counts(0), world.counts(1)}};
    }

    Sample start_{};
};

void await_success(const Cq& cq) {
    std::optional<ibv_wc> wc;
    while (!(wc = cq.poll())) {
        keep_polling();
    }
    if (wc->status != IBV_WC_SUCCESS) {
        fail("a request of the benchmark fails with status %d", wc->status);
    }
}

void send(const Endpoint& end, const Buffer& buffer) {
    Request request(IBV_WR_SEND, {buffer.sge()});
    request.wr.send_flags = buffer.bytes.size() <= end.qp.options.cap.max_inline_data
                                ? static_cast<unsigned>(IBV_SEND_INLINE)
                                : 0;
    end.qp.post(request);
}

// The client computes for `pause`, sends, and waits for an answer of the same size. Both hosts
// share one clock here, so the time from its post to the server's poll needs no halving.
Figures latency(Bench& bench, size_t size, Nanos pause) {
    const Connection connection(bench.a, bench.b);
    const Buffer near(bench.a, size);
    const Buffer far(bench.b, size);
    std::vector<double> times;
    Nanos posted = 0;
    connection.to.qp.receive({far.sge()});
    const auto serve = [&] {
        for (size_t i = 0; i < kWarmUp + kSamples; ++i) {
            await_success(connection.to.receives);
            times.push_back(static_cast<double>(now() - posted) / kMicro);
            connection.to.qp.receive({far.sge()});
            send(connection.to, far);
        }
    };
    const auto ask = [&] {
        for (size_t i = 0; i < kWarmUp + kSamples; ++i) {
            if (i == kWarmUp) {
                bench.start();
            }
            connection.from.qp.receive({near.sge()});
            // Within a tenth, so that the messages do not keep step with any timer.
            spend(static_cast<double>(rng().between(pause - pause / 10, pause + pause / 10)));
            posted = now();
            send(connection.from, near);
            await_success(connection.from.receives);
        }
    };
    const Thread server(bench.b.host, serve, kProgramCpu);
    Thread(bench.a.host, ask, kProgramCpu).join();
    times.erase(times.begin(), times.begin() + kWarmUp);
    std::sort(times.begin(), times.end());
    return bench.with_effort(
        {times[kSamples / 2], times[kSamples * 9 / 10], times[kSamples * 99 / 100]}, 2 * kSamples);
}

struct Stream {
    const char* name;
    ibv_wr_opcode opcode;
    size_t size;
    size_t messages;
    bool both_ways;
};

void keep_posting(const Stream& stream, const Endpoint& end, const Buffer& local,
                  const Buffer& remote) {
    const size_t depth = end.qp.options.cap.max_send_wr;
    for (size_t posted = 0, completed = 0; completed < stream.messages; ++completed) {
        for (; posted < std::min(completed + depth, stream.messages); ++posted) {
            end.qp.post(Request(stream.opcode, {local.sge()}).at(remote));
        }
        await_success(end.sends);
    }
}

Figures throughput(Bench& bench, const Stream& stream) {
    const Connection connection(bench.a, bench.b, {.cap = {128, 1, 1, 1, 0}});
    const Buffer near(bench.a, stream.size);
    const Buffer far(bench.b, stream.size);
    std::list<Thread> threads;
    bench.start();
    threads.emplace_back(
        bench.a.host, [&] { keep_posting(stream, connection.from, near, far); }, kProgramCpu);
    if (stream.both_ways) {
        threads.emplace_back(
            bench.b.host, [&] { keep_posting(stream, connection.to, far, near); }, kProgramCpu);
    }
    threads.clear();
    const auto messages = static_cast<double>(stream.messages * (stream.both_ways ? 2 : 1));
    return bench.with_effort({8 * messages * static_cast<double>(stream.size) / bench.elapsed(),
                              messages * 1e6 / bench.elapsed()},
                             messages);
}

void print_heading(const char* title, std::vector<const char*> columns) {
    columns.insert(columns.end(),
                   {"CPUs, host 0", "CPUs, host 1", "frames", "reg. writes", "interrupts"});
    std::printf("\n%-24s", title);
    for (const char* column : columns) {
        std::printf(" %15s", column);
    }
    std::puts("");
}

// Returns the first figure.
double print_row(const std::string& name, const Profile& profile,
                 const std::function<Figures(Bench&)>& measure) {
    Figures figures[2];
    for (const int factor : {1, 2}) {
        Bench bench(profile, factor);
        figures[factor - 1] = measure(bench);
    }
    std::printf("%-24s", name.c_str());
    for (size_t i = 0; i < figures[0].size(); ++i) {
        const int digits = figures[0][i] >= 100 ? 0 : (figures[0][i] >= 10 ? 1 : 2);
        char cell[40];
        std::snprintf(cell, sizeof(cell), "%.*f (%.*f)", digits, figures[0][i], digits,
                      figures[1][i]);
        std::printf(" %15s", cell);
    }
    std::puts("");
    std::fflush(stdout);
    return figures[0][0];
}

// Returns the least median.
double print_latencies(const Profile& profile) {
    double least = 1e9;
    print_heading("simulated SEND, one way", {"median, us", "90%, us", "99%, us"});
    for (const size_t size : {64, 4096, 65536}) {
        for (const Nanos pause : {0, 10, 100, 1000, 10000, 100000}) {
            const std::string name =
                std::to_string(size) + " B after " + std::to_string(pause) + " us";
            least = std::min(least, print_row(name, profile, [&](Bench& bench) {
                                 return latency(bench, size, pause * kMicro);
                             }));
        }
    }
    return least;
}

void print_profile(const Profile& profile) {
    constexpr Stream kStreams[] = {
        {"WRITE, 1 MiB", IBV_WR_RDMA_WRITE, 1 << 20, 128, false},
        {"WRITE both ways, 1 MiB", IBV_WR_RDMA_WRITE, 1 << 20, 128, true},
        {"READ, 1 MiB", IBV_WR_RDMA_READ, 1 << 20, 128, false},
        {"WRITE, 64 KiB", IBV_WR_RDMA_WRITE, 1 << 16, 2048, false},
        {"WRITE, 4 KiB", IBV_WR_RDMA_WRITE, 4096, 10000, false},
        {"WRITE, 64 B", IBV_WR_RDMA_WRITE, 64, 50000, false},
    };
    std::printf("\nProfile %s: two cables of %g Gb/s, rings of %g, %g%% of interrupts lost (%s)\n",
                profile.name, profile.cable_gbps, profile.ring_gbps, 100 * profile.lost_interrupts,
                profile.source);
    const double least_latency = print_latencies(profile);
    Figures rates;
    print_heading("simulated streams", {"Gb/s", "messages/ms"});
    for (const Stream& stream : kStreams) {
        rates.push_back(print_row(stream.name, profile,
                                  [&](Bench& bench) { return throughput(bench, stream); }));
    }
    // The records are Strix Halo's, from the sources that costs.cpp names.
    std::printf(
        "\nSimulated against the records on hardware: %.1f Gb/s one way (54 on the stock "
        "driver), %.1f both ways (130), %.1f us (7.1 for verbs, 4.1 for a stream)\n",
        rates[0], rates[1], least_latency);
}

void print_costs() {
    std::puts(
        "Every figure is SIMULATED, for one RC QP between hosts of 16 CPUs. In brackets is the\n"
        "same figure with each assumed cost doubled. CPUs include the program's, which polls.\n"
        "Frames, register writes and interrupts are those of both hosts, per message.\n");
    for (const CostEntry& cost : cost_table()) {
        std::printf("%8g ns  %s: %s\n", cost.nanos, cost.what,
                    cost.source != nullptr ? cost.source : "assumed");
    }
}

}  // namespace
}  // namespace sim

int main(int argc, char** argv) {
    std::vector<sim::Profile> chosen;
    for (const char* name : std::span(argv + 1, argv + argc)) {
        const auto found = std::ranges::find_if(sim::profiles(), [&](const sim::Profile& profile) {
            return std::strcmp(profile.name, name) == 0;
        });
        if (found == sim::profiles().end()) {
            std::fprintf(stderr, "There is no profile '%s'. Use amd, amd-h2h or intel-tb5.\n",
                         name);
            return 2;
        }
        chosen.push_back(*found);
    }
    sim::print_costs();
    for (const sim::Profile& profile : chosen.empty() ? sim::profiles() : chosen) {
        sim::print_profile(profile);
    }
}
