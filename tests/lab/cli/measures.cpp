// SPDX-License-Identifier: GPL-2.0
#include "cli/measures.h"

#include <fmt/format.h>
#include <fnmatch.h>

#include <algorithm>
#include <stdexcept>

#include "harness/llama.h"
#include "harness/messages.h"
#include "harness/streams.h"

namespace lab::cli {
namespace {

using namespace std::chrono_literals;
using enum Target::Bound;
using Values = Measure::Values;

double value(const Counts& counts, const std::string& name) {
    return static_cast<double>(counts.sum(name));
}

// It comes first, before any QP has been made.
Values idle(Testbed& testbed) {
    run_on_both(testbed.lab.a, testbed.lab.b, "udevadm settle").checked();
    const auto hosts = testbed.idle("4");
    Values worst{0, 0};
    for (size_t i = 0; i < hosts.size(); ++i) {
        const double grown =
            value(hosts[i], "kernel_bytes") - value(testbed.before_up[i], "kernel_bytes");
        worst[0] =
            std::max(worst[0], 100 * value(hosts[i], "busy_ns") / value(hosts[i], "elapsed_ns"));
        worst[1] = std::max(worst[1], grown / kMiB);
    }
    return worst;
}

Values send_latency(Testbed& testbed) {
    return {testbed.perftest("ib_send_lat -s 64 -n 400", Testbed::Column::kTypicalLatency)};
}

// A short run warms the guests up, and tells how much will take about four seconds.
double bandwidth(Testbed& testbed, const std::string& program) {
    return testbed.transfer(program, 4 * testbed.transfer(program, 0));
}

Values write_bandwidth(Testbed& testbed) {
    return {bandwidth(testbed, "ib_write_bw")};
}

Values read_bandwidth(Testbed& testbed) {
    return {bandwidth(testbed, "ib_read_bw")};
}

// The counts include perftest's set-up, which a long transfer makes small.
Values bulk_costs(Testbed& testbed) {
    constexpr double kMessages = 256;
    testbed.transfer("ib_write_bw", kMessages);
    const Counts& counts = *testbed.counts;
    return {static_cast<double>(register_writes(counts, 'b')) / kMessages,
            static_cast<double>(register_writes(counts, 'a')) / kMessages,
            std::max(value(counts, "a.*.interrupts"), value(counts, "b.*.interrupts")) / kMessages};
}

// B computes, sends, and polls for A's answer. A polls all the time.
Values after_a_pause(Testbed& testbed) {
    constexpr Messages kEchoes{.kind = "echo", .size = 64, .per_batch = 200, .pause = 10ms};
    const Batch batch = send_batches(testbed.lab, kEchoes, 1).front();
    testbed.counts = batch.counts;
    return {value(batch.counts, "*.interrupts") / (2 * kEchoes.per_batch),
            batch.median_nanoseconds / 2 / 1000};
}

Values tcp_stream(Testbed& testbed) {
    return {testbed.tcp_stream()};
}

std::string line_with(const Result& result, const std::string& text) {
    for (const std::string& line : split_lines(result.err)) {
        if (contains(line, text)) {
            return line;
        }
    }
    throw std::runtime_error("no '" + text + "':\n" + result.describe());
}

double tokens_per_second(const Result& llama) {
    const std::string line = line_with(llama, " runs ");
    return parse_number(split_words(line.substr(0, line.find(" tokens per second"))).back());
}

// The "load time" that llama.cpp prints leaves the loading out, so this goes by the times in its
// log. Each line begins with MINUTES.SECONDS.MILLISECONDS.MICROSECONDS.
double load_seconds(const Result& llama) {
    const auto logged_at = [&](const std::string& text) {
        std::string line = line_with(llama, text);
        std::ranges::replace(line, '.', ' ');
        const Words parts = split_words(line);
        return 60 * parse_number(parts.at(0)) + parse_number(parts.at(1)) +
               parse_number(parts.at(2)) / 1000;
    };
    return logged_at("threadpool init") - logged_at("load the model");
}

// A's server holds the whole model, and so each guest's one CPU has one program that polls.
Values llama(Testbed& testbed) {
    constexpr unsigned kPort = 50052;
    constexpr unsigned kTokens = 64;
    constexpr uint64_t kMostOfTheModel = 32 << 20;
    const Lab& lab = testbed.lab;
    const bool by_rdma = testbed.transport == kOurs;
    const std::string environment = by_rdma ? "" : kLlamaOverTcp;
    for (const Host* host : {&lab.a, &lab.b}) {
        llama_mount(*host);
        if (by_rdma) {
            llama_add_provider(*host);
        }
    }
    Job server = lab.a.start("exec " + llama_server(environment, testbed.address_of_a(), kPort));
    if (!eventually([&] { return lab.a.listens_on(kPort); }, 120s)) {
        throw std::runtime_error(server.wait(1s).describe());
    }
    const auto generate = [&](unsigned tokens) {
        const std::string address = fmt::format("{}:{}", testbed.address_of_a(), kPort);
        // A warm-up would only add the time of running every expert.
        const char* options = "-m /experts.gguf --no-warmup";
        Result result = lab.b.run(llama_client(environment, address, options, tokens), 300s);
        result.checked();
        return result;
    };
    // This puts the programs and the model in the page cache, whichever transport comes first.
    generate(1);
    const Counts device_before = by_rdma ? strix_counters(lab.a) : Counts();
    const Counts before = lab.counters();
    const Result result = generate(kTokens);
    testbed.counts = lab.counters() - before;
    server.signal(SIGKILL);
    server.wait();
    if (by_rdma && (strix_counters(lab.a) - device_before).sum("rdma_rx_bytes") < kMostOfTheModel) {
        throw std::runtime_error("llama.cpp fell back to TCP:\n" + server.so_far().describe());
    }
    return {tokens_per_second(result), load_seconds(result)};
}

// The cap is so low that the rings take nearly all of the time, as they do on hardware.
Values lanes(Testbed& testbed) {
    constexpr Messages kWrites{.kind = "write", .size = 65536, .per_batch = 15, .pause = 10ms};
    const Lab& lab = testbed.lab;
    const auto milliseconds = [&] {
        lab.control("cap 2000000");
        const double time = send_batches(lab, kWrites, 1).front().median_nanoseconds / 1e6;
        lab.control("cap 0");
        return time;
    };
    const double on_two = milliseconds();
    strix_up(lab, "--lanes 1");
    strix_await_lanes(lab, 1);
    const double on_one = milliseconds();
    return {100 * on_two / on_one, on_two, on_one};
}

// MiB/s from B to A. `shape` is the count of messages, and what guest/streamrate.cpp takes after
// it.
double stream_rate(const Lab& lab, const std::string& method, const std::string& shape,
                   const std::string& node_a = kStream, const std::string& node_b = kStream) {
    Job reader = lab.a.start(fmt::format("streamrate {} receive {} {}", method, node_a, shape));
    reader.wait_for_output("opened");
    const Result writer = lab.b.run(fmt::format("streamrate {} send {} {}", method, node_b, shape));
    const Pair pair = Pair{.a = reader.wait(), .b = writer}.checked();
    return parse_number(split_lines(pair.a.out).back()) / kMiB;
}

Values stream_slots(Testbed& testbed) {
    const Lab& lab = testbed.lab;
    strix_stream_add(lab);
    const double many = stream_rate(lab, "pools", "1024 65536 64");
    const double two = stream_rate(lab, "pools", "1024 65536 2");
    run_on_both(lab.a, lab.b, "strixadm stream remove lab").checked();
    return {100 * two / many, two, many};
}

Values streams_against_in_tree(Testbed& testbed) {
    const Lab& lab = testbed.lab;
    const std::string messages = "256";
    strix_stream_add(lab);
    const double copied = stream_rate(lab, "copy", messages);
    const double pools = stream_rate(lab, "pools", messages);
    run_on_both(lab.a, lab.b, "strixadm stream remove lab && modprobe thunderbolt_stream")
        .checked();

    const std::string node_a = in_tree_stream_add(lab.a, true);
    const double in_tree =
        stream_rate(lab, "copy", messages, node_a, in_tree_stream_add(lab.b, false));
    in_tree_stream_remove(lab.a);
    in_tree_stream_remove(lab.b);
    return {copied / in_tree, pools / in_tree, copied, pools, in_tree};
}

// They run in this order. From `lanes` on, RDMA is left with one lane.
std::vector<Measure> all_measures() {
    const Words verbs{kOurs, kOutside, kSoftRoce};
    return {
        {"idle",
         {kOurs},
         {{"Idle link, CPU of the busier host", "%", {{kUnder, 1}}},
          {"Idle link, kernel memory", "MiB", {{kAtMost, 32}}}},
         idle},
        {"send-lat",
         verbs,
         {{"ib_send_lat, 64 B",
           "µs",
           {{kAtMost, 1.0 / 2, kOutside}, {kAtMost, 1.0 / 6, kSoftRoce}}}},
         send_latency},
        {"write-bw",
         verbs,
         {{"ib_write_bw, 1 MiB", "MiB/s", {{kAtLeast, 2.5, kOutside}, {kAtLeast, 10, kSoftRoce}}}},
         write_bandwidth},
        {"read-bw",
         verbs,
         {{"ib_read_bw, 1 MiB", "MiB/s", {{kAtLeast, 2.5, kOutside}, {kAtLeast, 6, kSoftRoce}}}},
         read_bandwidth},
        {"registers",
         {kOurs},
         {{"Bulk, register writes of the sender", "per MiB", {{kAtMost, 48}}},
          {"Bulk, register writes of the receiver", "per MiB", {{kAtMost, 48}}},
          {"Bulk, interrupts of the host with more", "per MiB", {{kAtMost, 16}}}},
         bulk_costs},
        {"pause",
         {kOurs},
         {{"64 B after a 10 ms pause, interrupts", "per message", {{kAtMost, 0.2}}},
          {"64 B after a 10 ms pause, half a round trip", "µs"}},
         after_a_pause},
        {"tcp", {kOurs, kTcp}, {{"One TCP stream", "MiB/s", {{kAtLeast, 1.5, kTcp}}}}, tcp_stream},
        {"llama",
         {kOurs, kTcp},
         {{"llama.cpp, generating", "tokens/s", {{kAtLeast, 1, kTcp}}},
          {"llama.cpp, loading the model", "s", {{kAtMost, 0.5, kTcp}}}},
         llama},
        {"lanes",
         {kOurs},
         {{"64 KiB, time on two capped lanes against one", "%", {{kAtMost, 62}}},
          {"64 KiB on two capped lanes", "ms"},
          {"64 KiB on one capped lane", "ms"}},
         lanes},
        {"slots",
         {kOurs},
         {{"Stream, rate with 2 slots of 64 KiB against 64", "%", {{kAtLeast, 50}}},
          {"Stream with 2 slots of 64 KiB", "MiB/s"},
          {"Stream with 64 slots of 64 KiB", "MiB/s"}},
         stream_slots},
        // Debian builds the in-tree driver only from 7.3 on.
        {"in-tree",
         {kOurs},
         {{"Stream, copied, against the in-tree driver", "times", {{kAtLeast, 1}}},
          {"Stream, zero-copy, against the in-tree driver", "times", {{kAtLeast, 2}}},
          {"Stream on Linux 7.3, copied", "MiB/s"},
          {"Stream on Linux 7.3, zero-copy", "MiB/s"},
          {"Stream on Linux 7.3, in-tree driver", "MiB/s"}},
         streams_against_in_tree,
         "7.3"},
    };
}

}  // namespace

bool Measure::suits(const std::string& transport) const {
    return std::ranges::count(transports, transport) != 0;
}

std::vector<Measure> choose_measures(const Words& patterns) {
    const auto matches = [](const std::string& pattern, const Measure& measure) {
        return fnmatch(pattern.c_str(), measure.name.c_str(), 0) == 0;
    };
    std::vector<Measure> all = all_measures();
    for (const std::string& pattern : patterns) {
        if (std::ranges::none_of(all, [&](const Measure& m) { return matches(pattern, m); })) {
            Words names(all.size());
            std::ranges::transform(all, names.begin(), &Measure::name);
            throw std::runtime_error("no measure matches " + quote(pattern) + "; there are " +
                                     join(names, ", "));
        }
    }
    std::erase_if(all, [&](const Measure& measure) {
        return !patterns.empty() && std::ranges::none_of(patterns, [&](const std::string& p) {
            return matches(p, measure);
        });
    });
    return all;
}

}  // namespace lab::cli
