// SPDX-License-Identifier: GPL-2.0
#include "cli/testbed.h"

#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>

#include "harness/thunderbolt_net.h"

namespace lab::cli {
namespace {

constexpr const char* kModule = "/sys/devices/platform/strix_rdma";
constexpr double kFrameBytes = 4096;

void await_lanes(const Lab& lab, unsigned lanes) {
    run_on_both(lab.a, lab.b,
                fmt::format("until read -r n <{}/strix_nhi.0/lanes; ((n == {})); do sleep .2; done",
                            kModule, lanes))
        .checked();
}

void set_on_both(const Lab& lab, const std::string& file, const std::string& value) {
    run_on_both(lab.a, lab.b, fmt::format("echo {} >{}/{}", value, kModule, file)).checked();
}

}  // namespace

Testbed::Testbed(const Lab& lab, const Transport& transport, unsigned round)
    : lab(lab), is_tcp_(transport.name == kTcp), round_(round) {
    if (transport.name == kOurs) {
        // These serve every RDMA device, and stay loaded from one round to the next.
        run_on_both(lab.a, lab.b, "modprobe -a ib_uverbs rdma_ucm && udevadm settle").checked();
        before_up = measure("memory");
    }
    access_ = transport.up(lab);
    if (transport.name == kOurs) {
        await_lanes(lab, lanes_);
    }
}

Pair Testbed::counted(const std::function<Pair()>& run) {
    const Counts before = lab.counters();
    const Pair pair = run();
    counts = lab.counters() - before;
    return pair.checked();
}

double Testbed::perftest(const std::string& command, Column column) {
    // -F accepts the guest's unsteady clock rate, and -u 20 keeps a slow transport from timing out
    // in the middle of a bulk transfer.
    const std::string common = command + " -F -u 20";
    const Pair pair = counted([&] {
        return run_server_and_client(
            lab.a, common + access_.perftest_arguments[0], lab.b,
            common + access_.perftest_arguments[1] + " " + quote(access_.address_of_a));
    });
    const Words lines = split_lines(pair.b.out);
    for (size_t i = 0; i + 1 < lines.size(); ++i) {
        const Words row = split_words(lines[i + 1]);
        if (const auto at = static_cast<size_t>(column);
            contains(lines[i], "#bytes") && at < row.size() && parse_number(row[at]) > 0) {
            return parse_number(row[at]);
        }
    }
    throw std::runtime_error("no result:\n" + pair.describe());
}

// By count and not by time. Messages can complete in bunches, and those of a slow transport would
// fall outside a fixed window.
double Testbed::transfer(const std::string& program, double mib) {
    return perftest(fmt::format("{} -s 1048576 -t 8 -N -n {:.0f}", program, std::max(8.0, mib)),
                    Column::kBandwidth);
}

double Testbed::bandwidth(const std::string& program) {
    if (is_tcp_) {
        if (!uncapped_) {
            const Counts before = lab.counters();
            uncapped_ = tcp_rate(lab, access_.address_of_a, 4) / kMiB;
            counts = lab.counters() - before;
        }
        return *uncapped_;
    }
    // A short run warms the guests up, and tells how much will take about four seconds.
    const double rate = transfer(program, 4 * transfer(program, 0));
    if (program == "ib_write_bw") {
        uncapped_ = rate;
    }
    return rate;
}

std::array<Counts, 2> Testbed::measure(const std::string& arguments) {
    const std::string command =
        "VERBS_SERVER=" + quote(access_.address_of_a) + " measure " + arguments;
    const Pair pair = counted([&] {
        Job on_a = lab.a.start("VERBS_FIRST=1 " + command);
        const Result on_b = lab.b.run(command);
        return Pair{.a = on_a.wait(std::chrono::seconds(on_b.ok() ? 30 : 2)), .b = on_b};
    });
    return {Counts(pair.a.out), Counts(pair.b.out)};
}

void Testbed::configure(unsigned lanes, const std::string& mode) {
    if (lanes != lanes_) {
        // A link keeps the rings that it has.
        if (lanes == 1 || lanes_ == 1) {
            set_on_both(lab, "max_lanes", lanes == 1 ? "1" : "2");
            lab.control("unplug");
            await_lanes(lab, 0);
            lab.control("plug 0 0");
        }
        lab.control(lanes == 4 ? "plug 1 1" : "unplug 1");
        lanes_ = lanes;
        await_lanes(lab, lanes);
        run_on_both(lab.a, lab.b, "udevadm settle").checked();
    }
    if (mode != mode_) {
        strix_zero_copy(lab, mode);
        mode_ = mode;
    }
}

double Testbed::cap(unsigned lanes, const std::string& mode) {
    if (!uncapped_) {
        configure(2);
        bandwidth("ib_write_bw");
    }
    configure(lanes, mode);
    const double rate = *uncapped_ / 8;
    lab.control(fmt::format("cap {:.0f}", rate * kMiB));
    lab.control(fmt::format("delay {:.0f}", 8 * kFrameBytes / (rate * kMiB) * 1e6));
    return rate;
}

void Testbed::lose(double percent) {
    lab.control(fmt::format("loss {} {}", percent, round_));
}

void Testbed::lift_faults() {
    for (const char* command : {"cap 0", "delay 0", "loss 0"}) {
        lab.control(command);
    }
}

bool Testbed::is_connected() const {
    return lab.b.run("ping -c 1 -w 5 " + quote(access_.address_of_a)).ok();
}

}  // namespace lab::cli
