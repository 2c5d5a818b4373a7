// SPDX-License-Identifier: GPL-2.0
#include "cli/measures.h"

#include <fmt/format.h>
#include <fnmatch.h>

#include <algorithm>
#include <stdexcept>

#include "harness/streams.h"

namespace lab::cli {
namespace {

using enum Target::Bound;
using enum Measure::Over;
using Values = Measure::Values;

constexpr double kCappedSeconds = 2;
constexpr double kFrameMiB = 4096 / kMiB;

double value(const Counts& counts, const std::string& name) {
    return static_cast<double>(counts.sum(name));
}

// On the host that took more.
double interrupts_per_mib(const Counts& counts) {
    return std::max(value(counts, "a.*.interrupts"), value(counts, "b.*.interrupts")) /
           (value(counts, "*.ring[12].tx_bytes") / kMiB);
}

Figure interrupts(const std::string& during) {
    return {"Interrupts, " + during, "per MiB", {{kAtMost, 16}}};
}

std::string lanes_text(unsigned lanes) {
    return lanes == 1 ? "1 lane" : fmt::format("{} lanes", lanes);
}

Measure latency(const std::string& verb) {
    const std::string program = "ib_" + verb + "_lat";
    return {
        verb + "-lat",
        kVerbs,
        {{program + ", 64 B",
          "µs",
          {{kAtMost, 1.0 / 2, kOutside},
           {kAtMost, 1.0 / 3, kSoftRoce},
           {kAtMost, 1.0 / 6, kSoftRoce}}}},
        [=](Testbed* testbed) -> Values {
            return {testbed->perftest(program + " -s 64 -n 400", Testbed::Column::kTypicalLatency)};
        }};
}

Measure bandwidth(const std::string& verb, const std::vector<double>& times_soft_roce) {
    const std::string program = "ib_" + verb + "_bw";
    Figure rate{program + ", 1 MiB", "MiB/s", {{kAtLeast, 2.5, kOutside}, {kAtLeast, 2.5, kTcp}}};
    for (const double times : times_soft_roce) {
        rate.targets.push_back({kAtLeast, times, kSoftRoce});
    }
    return {verb + "-bw", kAll, {rate, interrupts(program)}, [=](Testbed* testbed) -> Values {
                const double mib_per_second = testbed->bandwidth(program);
                return {mib_per_second, interrupts_per_mib(*testbed->counts)};
            }};
}

Measure message_rate() {
    return {"write-rate",
            kVerbs,
            {{"ib_write_bw, 64 B", "messages/s", {{kAtLeast, 10, kSoftRoce}}}},
            [](Testbed* testbed) -> Values {
                return {1e6 * testbed->perftest("ib_write_bw -s 64 -D 4 -f 1",
                                                Testbed::Column::kMessageRate)};
            }};
}

// It comes first in a testbed, before any QP has been made.
Measure idle() {
    return {"idle",
            kOursOnly,
            {{"Idle link, CPU of the busier host", "%", {{kUnder, 1}}},
             {"Idle link, kernel memory", "MiB", {{kAtMost, 32}}}},
            [](Testbed* testbed) {
                run_on_both(testbed->lab.a, testbed->lab.b, "udevadm settle").checked();
                const auto hosts = testbed->measure("idle");
                Values worst{0, 0};
                for (size_t i = 0; i < hosts.size(); ++i) {
                    const double grown = value(hosts[i], "kernel_bytes") -
                                         value(testbed->before_up[i], "kernel_bytes");
                    worst[0] = std::max(
                        worst[0], 100 * value(hosts[i], "busy_ns") / value(hosts[i], "elapsed_ns"));
                    worst[1] = std::max(worst[1], grown / kMiB);
                }
                return worst;
            }};
}

// Set-up and memory are per QP or per byte, so that 1 is linear.
Measure scaling(const std::string& name, const std::string& title, const std::string& each) {
    return {name,
            kOursOnly,
            {{title + ", time per message", "times", {{kAtMost, 1.5}}},
             {title + ", set-up time per " + each, "times", {{kAtMost, 1}}},
             {title + ", memory per " + each, "times", {{kAtMost, 1}}}},
            [=](Testbed* testbed) -> Values {
                const Counts b = testbed->measure(name)[1];
                const auto growth = [&](const std::string& of) {
                    return value(b, "large." + of) / value(b, "small." + of);
                };
                return {growth("message_ns"), growth("setup_ns") / growth("size"),
                        growth("bytes") / growth("size")};
            }};
}

Measure capped(unsigned lanes, bool both_ways, bool lossy) {
    const std::string title =
        fmt::format("{}, {}{}", lanes_text(lanes), both_ways ? "both ways" : "one way",
                    lossy ? ", 0.1% lost" : "");
    std::vector<Figure> figures{{"Capped, " + title, kOfCap, {{kAtLeast, lossy ? 80.0 : 93.0}}}};
    if (!both_ways && !lossy) {
        figures.push_back(interrupts("capped, " + title));
    }
    return {fmt::format("{}-{}-{}", lossy ? "loss" : "cap", lanes, both_ways ? "both" : "one"),
            kOursOnly, figures, [=](Testbed* testbed) {
                const double each_way = lanes * testbed->cap(lanes);
                testbed->lose(lossy ? 0.1 : 0);
                const double rate = testbed->transfer(both_ways ? "ib_write_bw -b" : "ib_write_bw",
                                                      kCappedSeconds * each_way);
                Values values{100 * rate / (both_ways ? 2 * each_way : each_way),
                              interrupts_per_mib(*testbed->counts)};
                values.resize(figures.size());
                return values;
            }};
}

// The load goes one way, so all that it adds to a round trip is charged to that way.
Measure beside(unsigned lanes) {
    const std::string title = "Capped, " + lanes_text(lanes) + ", 64 B beside bulk: ";
    return {fmt::format("beside-{}", lanes),
            kOursOnly,
            {{title + "added latency", "frame times", {{kAtMost, 64}}},
             {title + "idle latency", "frame times"},
             {title + "the bulk QP", kOfCap}},
            [=](Testbed* testbed) -> Values {
                const double cap = testbed->cap(lanes);
                const double frame_ns = kFrameMiB / cap * 1e9;
                const Counts b = testbed->measure("beside")[1];
                const double idle_ns = value(b, "idle_round_trip_ns");
                return {(value(b, "loaded_round_trip_ns") - idle_ns) / frame_ns,
                        idle_ns / 2 / frame_ns,
                        100 * value(b, "bulk_bytes_per_second") / kMiB / (lanes * cap)};
            }};
}

// Of each cable's two lanes, one is direct.
Measure direct(unsigned lanes, const std::string& verb) {
    const std::string title = fmt::format("Direct, {}, ib_{}_bw", lanes_text(lanes), verb);
    return {fmt::format("direct-{}-{}", lanes, verb),
            kOursOnly,
            {{title, kOfCap, {{kAtLeast, 85}}},
             {title + ", copied by either CPU", "%", {{kAtMost, 2}}}},
            [=](Testbed* testbed) -> Values {
                const double direct_rate = testbed->cap(lanes, "direct") * lanes / 2;
                const Host& sender = verb == "read" ? testbed->lab.a : testbed->lab.b;
                const Host& receiver = verb == "read" ? testbed->lab.b : testbed->lab.a;
                Counts sent = strix_counters(sender);
                Counts received = strix_counters(receiver);
                const double rate =
                    testbed->transfer("ib_" + verb + "_bw", kCappedSeconds * direct_rate);
                sent = strix_counters(sender) - sent;
                received = strix_counters(receiver) - received;
                const double copied = std::max(
                    value(sent, "copied_bytes") / value(sent, "rdma_tx_bytes"),
                    1 - value(received, "placed_bytes") / value(received, "rdma_rx_bytes"));
                return {100 * rate / direct_rate, 100 * copied};
            }};
}

double stream_rate(const Lab& lab, const std::string& method, const std::string& node_a,
                   const std::string& node_b) {
    constexpr unsigned kMessages = 256;
    Job reader = lab.a.start(fmt::format("streamrate {} receive {} {}", method, node_a, kMessages));
    reader.wait_for_output("opened");
    const Result writer =
        lab.b.run(fmt::format("streamrate {} send {} {}", method, node_b, kMessages));
    const Pair pair = Pair{.a = reader.wait(), .b = writer}.checked();
    return parse_number(split_lines(pair.a.out).back()) / kMiB;
}

Values compare_streams(Testbed* testbed) {
    const Lab& lab = testbed->lab;
    const double two_lanes = testbed->bandwidth("ib_write_bw");
    strix_stream_add(lab);
    const double one_lane = testbed->bandwidth("ib_write_bw");
    const double copied = stream_rate(lab, "copy", kStream, kStream);
    const double pools = stream_rate(lab, "pools", kStream, kStream);
    run_on_both(lab.a, lab.b, "strixadm stream remove lab && modprobe thunderbolt_stream")
        .checked();

    const std::string node_a = in_tree_stream_add(lab.a, true);
    const double in_tree = stream_rate(lab, "copy", node_a, in_tree_stream_add(lab.b, false));
    in_tree_stream_remove(lab.a);
    in_tree_stream_remove(lab.b);
    return {in_tree, copied, pools, one_lane, two_lanes, copied / in_tree, pools / in_tree};
}

// Debian builds the in-tree driver only from 7.3 on.
Measure streams() {
    const std::string title = "Streams on Linux 7.3, 1 MiB: ";
    return {"stream",
            kOursOnly,
            {{title + "in-tree", "MiB/s"},
             {title + "copied", "MiB/s"},
             {title + "zero-copy", "MiB/s"},
             {title + "ib_write_bw on 1 lane", "MiB/s"},
             {title + "ib_write_bw on 2 lanes", "MiB/s"},
             {title + "copied, against in-tree", "times", {{kAtLeast, 1}}},
             {title + "zero-copy, against in-tree", "times", {{kAtLeast, 2}}}},
            compare_streams,
            "7.3"};
}

// In the order that needs the least plugging.
std::vector<Measure> all_measures() {
    std::vector<Measure> all{idle(),
                             latency("send"),
                             latency("write"),
                             bandwidth("send", {5, 10}),
                             bandwidth("write", {5, 10}),
                             bandwidth("read", {6}),
                             message_rate(),
                             scaling("qps", "1,000 QPs against 100", "QP"),
                             scaling("region", "1 GiB MR against 100 MiB", "byte")};
    for (const unsigned lanes : {2, 4, 1}) {
        for (const bool lossy : {false, true}) {
            all.push_back(capped(lanes, false, lossy));
            all.push_back(capped(lanes, true, lossy));
        }
        if (lanes == 2) {
            all.insert(all.end(), {beside(lanes), direct(lanes, "send"), direct(lanes, "read")});
        }
        if (lanes > 1) {
            all.push_back(direct(lanes, "write"));
        }
    }
    all.push_back(streams());
    return all;
}

}  // namespace

bool Measure::suits(const std::string& transport) const {
    return over == kAll || (over == kVerbs && transport != kTcp) ||
           (over == kOursOnly && transport == kOurs);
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
