// SPDX-License-Identifier: GPL-2.0
// `selftest --stream` and `bench --stream`.
#include <fmt/core.h>

#include "base/text.h"
#include "commands/commands.h"
#include "commands/json.h"
#include "control/streams.h"

namespace strixadm {
namespace {

void say_point(const TrialPoint& point, bool first) {
    constexpr const char* row = "{:<10}{:>11}{:>13}{:>10}{:>10}{:>12}";
    const auto tenths = [](uint64_t value, double unit) {
        return fmt::format("{:.1f}", static_cast<double>(value) / unit);
    };
    if (first) {
        say(fmt::format(row, "method", "size", "one way, us", "99%", "MiB/s", "verified"));
    }
    say(fmt::format(row, point.zero_copy != 0 ? "zero-copy" : "copied", amount(point.size),
                    tenths(point.median_ns, 1000), tenths(point.p99_ns, 1000),
                    tenths(point.bytes_per_second, 1 << 20), amount(point.verified_bytes)));
}

void try_stream(const Host& host, const MeetingOptions& options, Trial trial, TrialReport& report) {
    const Deadline deadline(options.wait);
    const StreamNode stream = await_stream(host.paths, options.stream.value_or(""), deadline);
    report.stream = stream;
    if (stream.files > 0) {
        throw Error(Exit::busy, "the stream " + stream.name + " is in use",
                    "stop the program that has it open");
    }
    if (!options.json) {
        say(fmt::format("waiting up to {} s for the same command at the other end of {}",
                        options.wait.count(), stream.name));
    }
    trial.node = host.paths.at("/dev/" + stream.node);
    trial.has_pools = !stream.upstream;
    trial.wait = deadline.remaining();
    trial.report = [&](const TrialPoint& point) {
        report.points.push_back(point);
        if (!options.json) {
            say_point(point, report.points.size() == 1);
        }
    };
    trial.run();
}

void run_trial(const Host& host, const MeetingOptions& options, const Trial& trial) {
    TrialReport report;
    try {
        try_stream(host, options, trial, report);
    } catch (const Error& error) {
        if (options.json) {
            say(trial_json(report, &error));
        }
        throw;
    }
    if (options.json) {
        say(trial_json(report, nullptr));
    } else if (trial.verifies_all) {
        say("selftest passed on the stream " + report.stream.name + "; every byte was correct");
    }
}

}  // namespace

void run_stream_selftest(const Host& host, const MeetingOptions& options) {
    Trial trial;
    trial.verifies_all = true;
    trial.sizes = {1, 4097, 1 << 20};
    trial.duration = Milliseconds(200);
    run_trial(host, options, trial);
}

void run_stream_bench(const Host& host, const BenchOptions& options) {
    Trial trial;
    trial.sizes = options.sizes;
    trial.duration = options.duration;
    run_trial(host, options, trial);
}

}  // namespace strixadm
