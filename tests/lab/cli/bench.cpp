// SPDX-License-Identifier: GPL-2.0
#include "cli/bench.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>
#include <stdexcept>

#include "cli/measures.h"

namespace lab::cli {
namespace {

struct Sample {
    double value;
    Counts counts;
};

// By measure, then by transport.
using Samples = std::map<std::string, std::map<std::string, std::vector<Sample>>>;

constexpr auto kCountColumns = std::to_array<std::pair<const char*, const char*>>({
    {"bytes", "*.ring[12].tx_bytes"},
    {"frames", "*.ring[12].tx_frames"},
    {"doorbells", "*.ring[12].?x_doorbells"},
    {"reg reads", "*.register_reads"},
    {"interrupts", "*.interrupts"},
    {"overflows", "*.ring[12].rx_overflow"},
});

double median(const std::vector<Sample>& samples, const std::function<double(const Sample&)>& of) {
    std::vector<double> values(samples.size());
    std::ranges::transform(samples, values.begin(), of);
    std::ranges::sort(values);
    return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

Sample take_sample(const Lab& lab, const Measure& measure, const Measure::Run& run,
                   const std::string& address) {
    for (const std::string& command : measure.before) {
        lab.control(command);
    }
    const Counts before = lab.counters();
    const double value = run(lab, address);
    Sample sample{.value = value, .counts = lab.counters() - before};
    for (const std::string& command : measure.after) {
        lab.control(command);
    }
    return sample;
}

void take_turn(const Lab& lab, const Transport& transport, const std::vector<Measure>& measures,
               Samples& samples) {
    const std::string address = transport.up(lab);
    for (const Measure& measure : measures) {
        if (const Measure::Run& run = transport.has_verbs ? measure.over_verbs : measure.over_tcp) {
            const Sample sample = take_sample(lab, measure, run, address);
            fmt::print(stderr, "  {:6}{:22}{:10.1f} {} (emulated)\n", transport.name, measure.name,
                       sample.value, measure.unit);
            samples[measure.name][transport.name].push_back(sample);
        }
    }
    transport.down(lab);
}

std::string verdict(const Measure& measure, const std::string& other, double ratio) {
    const bool lower = measure.better == Measure::Better::kLower;
    for (const Measure::Target& target : measure.targets) {
        if (target.transport == other) {
            const bool met = lower ? ratio <= target.ratio : ratio >= target.ratio;
            return fmt::format("  at {} {:.2f}: {}", lower ? "most" : "least", target.ratio,
                               met ? "met" : "MISSED");
        }
    }
    return {};
}

void print_medians(const std::vector<Measure>& measures, const Words& transports,
                   Samples& samples) {
    fmt::print("\n{:22}{:6}{:>10} {:6}{:>22}{:>12}\n", "Emulated", "over", "median", "", "range",
               transports[0] + "/this");
    for (const Measure& measure : measures) {
        const auto& first = samples[measure.name][transports[0]];
        for (const std::string& transport : transports) {
            const auto& taken = samples[measure.name][transport];
            if (taken.empty()) {
                continue;
            }
            const double value = median(taken, &Sample::value);
            const auto [least, most] = std::ranges::minmax(taken, {}, &Sample::value);
            fmt::print("{:22}{:6}{:10.1f} {:6}{:>22}", measure.name, transport, value, measure.unit,
                       fmt::format("{:.1f} - {:.1f}", least.value, most.value));
            if (&taken != &first && !first.empty()) {
                const double ratio = median(first, &Sample::value) / value;
                fmt::print("{:12.2f}{}", ratio, verdict(measure, transport, ratio));
            }
            fmt::print("\n");
        }
    }
}

void print_counts(const std::vector<Measure>& measures, const Words& transports, Samples& samples) {
    fmt::print("\n{:22}{:6}", "Emulator's counts", "over");
    for (const auto& [title, pattern] : kCountColumns) {
        fmt::print("{:>11}", title);
    }
    for (const Measure& measure : measures) {
        for (const std::string& transport : transports) {
            const auto& taken = samples[measure.name][transport];
            if (taken.empty()) {
                continue;
            }
            fmt::print("\n{:22}{:6}", measure.name, transport);
            for (const auto& column : kCountColumns) {
                fmt::print("{:11.0f}", median(taken, [&](const Sample& sample) {
                               return static_cast<double>(sample.counts.sum(column.second));
                           }));
            }
        }
    }
    fmt::print("\nMedians per run of the program, both hosts together, its set-up included.\n");
}

}  // namespace

void bench(const Options& options, const BenchOptions& choice) {
    std::vector<Measure> measures = all_measures();
    std::erase_if(measures, [&](const Measure& m) { return !contains(m.name, choice.only); });
    if (measures.empty() || choice.transports.empty()) {
        throw std::runtime_error("that leaves nothing to measure");
    }
    std::string legend;
    for (const std::string& name : choice.transports) {
        legend += fmt::format("  {:6}{}\n", name, find_transport(name).description);
    }

    Lab lab("bench", options);
    Samples samples;
    std::string failure;
    try {
        for (unsigned round = 1; round <= choice.rounds; ++round) {
            fmt::print(stderr, "Round {} of {}\n", round, choice.rounds);
            for (const std::string& name : choice.transports) {
                take_turn(lab, find_transport(name), measures, samples);
            }
        }
    } catch (const std::exception& error) {
        failure = std::string(error.what()) + "\n";
    }
    failure += lab.take_problems();

    fmt::print("\nAll figures are emulated: only ratios within one run mean anything.\n");
    fmt::print("Lab: {}\n{}", join(options.arguments()), legend);
    print_medians(measures, choice.transports, samples);
    print_counts(measures, choice.transports, samples);
    if (!failure.empty()) {
        throw std::runtime_error("the benchmark failed:\n" + failure);
    }
}

}  // namespace lab::cli
