// SPDX-License-Identifier: GPL-2.0
#include "cli/testbed.h"

#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>

#include "harness/thunderbolt_net.h"

namespace lab::cli {

Testbed::Testbed(const Lab& lab, const Transport& transport) : lab(lab), transport(transport.name) {
    if (transport.name == kOurs) {
        // These serve every RDMA device, and stay loaded from one round to the next.
        run_on_both(lab.a, lab.b, "modprobe -a ib_uverbs rdma_ucm && udevadm settle").checked();
        before_up = idle("");
    }
    addressing_ = transport.up(lab);
}

double Testbed::perftest(const std::string& command, Column column) {
    // -F accepts the guest's unsteady clock rate, and -u 20 keeps a slow transport from timing out
    // in the middle of a bulk transfer.
    const std::string common = command + " -F -u 20";
    const Counts before = lab.counters();
    const Pair pair =
        run_server_and_client(
            lab.a, common + addressing_.perftest_arguments[0], lab.b,
            common + addressing_.perftest_arguments[1] + " " + quote(addressing_.address_of_a))
            .checked();
    counts = lab.counters() - before;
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

double Testbed::tcp_stream() {
    const Counts before = lab.counters();
    const double rate = tcp_rate(lab, address_of_a(), 4) / kMiB;
    counts = lab.counters() - before;
    return rate;
}

std::array<Counts, 2> Testbed::idle(const std::string& arguments) const {
    const Pair pair = run_on_both(lab.a, lab.b, "/lab/bin/idle " + arguments).checked();
    return {Counts(pair.a.out), Counts(pair.b.out)};
}

bool Testbed::is_connected() const {
    return lab.b.run("ping -c 1 -w 5 " + quote(address_of_a())).ok();
}

}  // namespace lab::cli
