// SPDX-License-Identifier: GPL-2.0
#include <fmt/core.h>

#include "base/text.h"
#include "commands/commands.h"
#include "commands/json.h"
#include "control/wait.h"
#include "gpu/load.h"
#include "verbs/selftest.h"

namespace strixadm {
namespace {

void test_loopback(const Host& host, const SelftestOptions& options, Gpu* gpu,
                   SelftestReport& report) {
    const Device device = assess_named_device(host, options.device).devices.front().device;
    report.device = device.name;
    const auto context = open_context(device.name, device_node(host.paths, device));
    report.results = selftest_loopback(context.get(), gpu);
}

void test_cable(const Host& host, const SelftestOptions& options, Gpu* gpu,
                SelftestReport& report) {
    const Deadline deadline(options.wait);
    const DeviceHealth link =
        await_link(host, options.device, deadline, "to test this host alone, add --loopback");
    const Cidr own = link.address.value_or(Cidr{});
    const Cidr peer = link.peer_address.value_or(Cidr{});
    report.device = link.device.name;
    report.peer_address = peer.address_text();
    const auto context = open_context(link.device.name, device_node(host.paths, link.device));
    if (!options.json) {
        say(fmt::format("waiting up to {} s for `strixadm selftest` on {}", options.wait.count(),
                        report.peer_address));
    }
    report.results = selftest_one_side(
        context.get(), Channel::rendezvous("selftest", own, peer, options.port, deadline), gpu);
}

void say_gpu(const GpuResults& gpu) {
    const auto say_kind = [](const std::vector<Verified>& all, const char* kind) {
        uint64_t messages = 0;
        for (const Verified& verified : all) {
            messages += verified.messages;
        }
        say(fmt::format("  {:<10} every byte correct in {} messages, in {}", "", messages, kind));
    };
    say(fmt::format("  {:<10} {}", "gpu", gpu.name));
    say_kind(gpu.host_memory, "hipHostRegister memory");
    say_kind(gpu.device_memory, "hipMalloc memory, as a dma-buf");
}

void say_results(const SelftestReport& report, const Results& results) {
    constexpr double mebibyte = 1 << 20;
    const auto mebibytes = [](uint64_t bytes) { return static_cast<double>(bytes) / mebibyte; };
    const auto microseconds = [](uint64_t ns) { return static_cast<double>(ns) / 1000; };
    for (const Verified& verified : results.verified) {
        say(fmt::format("  {:<10} every byte correct in {} messages, {:.1f} MiB",
                        operation_name(verified.operation), verified.messages,
                        mebibytes(verified.bytes)));
    }
    say(fmt::format("  {:<10} {:.1f} us one way, 99% within {:.1f} us ({} B send)", "latency",
                    microseconds(results.latency.median_ns), microseconds(results.latency.p99_ns),
                    results.latency.size));
    say(fmt::format("  {:<10} {:.1f} MiB/s out, {:.1f} MiB/s in ({:.0f} MiB write)", "bandwidth",
                    mebibytes(results.bandwidth.tx), mebibytes(results.bandwidth.rx),
                    mebibytes(results.bandwidth.size)));
    if (results.gpu) {
        say_gpu(*results.gpu);
    }
    say(report.loopback
            ? "selftest passed on " + report.device + " in loopback; the cable was not tested"
            : "selftest passed on " + report.device + " across the cable to " +
                  report.peer_address);
}

}  // namespace

void run_selftest(const Host& host, const SelftestOptions& options) {
    SelftestReport report;
    report.loopback = options.loopback;
    try {
        const auto gpu = options.gpu ? load_gpu(host.paths) : nullptr;
        (options.loopback ? test_loopback : test_cable)(host, options, gpu.get(), report);
    } catch (const Error& error) {
        if (options.json) {
            say(selftest_json(report, &error));
        }
        throw;
    }
    if (options.json) {
        say(selftest_json(report, nullptr));
    } else if (report.results) {
        say_results(report, *report.results);
    }
}

}  // namespace strixadm
