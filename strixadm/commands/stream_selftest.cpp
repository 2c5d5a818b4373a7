// SPDX-License-Identifier: GPL-2.0
// `selftest --stream` and `bench --stream`.
#include <fmt/core.h>

#include "base/text.h"
#include "commands/commands.h"
#include "commands/json.h"
#include "control/streams.h"

namespace strixadm {
namespace {

void say_point(const StreamPoint& point, bool first) {
    constexpr const char* row = "{:<10}{:>11}{:>13}{:>10}{:>10}{:>12}";
    const auto tenths = [](uint64_t value, double unit) {
        return fmt::format("{:.1f}", static_cast<double>(value) / unit);
    };
    if (first) {
        say(fmt::format(row, "method", "size", "one way, us", "99%", "MiB/s", "verified"));
    }
    say(fmt::format(row, point.zero_copy != 0 ? "zero-copy" : "copied", format_bytes(point.size),
                    tenths(point.median_ns, 1000), tenths(point.p99_ns, 1000),
                    tenths(point.bytes_per_second, 1 << 20), format_bytes(point.verified_bytes)));
}

void run_on_stream(const Host& host, const RendezvousOptions& options, StreamSelftest selftest,
                   StreamSelftestReport& report) {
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
    selftest.node = host.paths.at("/dev/" + stream.node);
    selftest.has_pools = !stream.upstream;
    selftest.wait = deadline.remaining();
    selftest.report = [&](const StreamPoint& point) {
        report.points.push_back(point);
        if (!options.json) {
            say_point(point, report.points.size() == 1);
        }
    };
    selftest.run();
}

void run_and_report(const Host& host, const RendezvousOptions& options,
                    const StreamSelftest& selftest) {
    StreamSelftestReport report;
    try {
        run_on_stream(host, options, selftest, report);
    } catch (const Error& error) {
        if (options.json) {
            say(stream_selftest_json(report, &error));
        }
        throw;
    }
    if (options.json) {
        say(stream_selftest_json(report, nullptr));
    } else if (selftest.verifies_all) {
        say("selftest passed on the stream " + report.stream.name + "; every byte was correct");
    }
}

}  // namespace

void run_stream_selftest(const Host& host, const RendezvousOptions& options) {
    StreamSelftest selftest;
    selftest.verifies_all = true;
    selftest.sizes = {1, 4097, 1 << 20};
    selftest.duration = Milliseconds(200);
    run_and_report(host, options, selftest);
}

void run_stream_bench(const Host& host, const BenchOptions& options) {
    StreamSelftest selftest;
    selftest.sizes = options.sizes;
    selftest.duration = options.duration;
    run_and_report(host, options, selftest);
}

}  // namespace strixadm
