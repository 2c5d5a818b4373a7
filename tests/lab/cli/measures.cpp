// SPDX-License-Identifier: GPL-2.0
#include "cli/measures.h"

#include <fmt/format.h>

#include <array>
#include <stdexcept>

#include "harness/product.h"
#include "harness/thunderbolt_net.h"

namespace lab::cli {
namespace {

using namespace std::chrono_literals;

constexpr unsigned kMiB = 1 << 20;
constexpr unsigned kSeconds = 6;

// Columns of perftest's line of results.
constexpr size_t kTypicalLatency = 4;
constexpr size_t kAverageBandwidth = 3;
constexpr size_t kMessageRate = 4;

std::string strix_start(const Lab& lab) {
    strix_up(lab);
    return strix_address(lab.a);
}

std::string tcp_start(const Lab& lab) {
    thunderbolt_net_up(lab);
    return kThunderboltNetA;
}

std::string rxe_start(const Lab& lab) {
    thunderbolt_net_up(lab);
    run_on_both(lab.a, lab.b,
                "modprobe rdma_rxe && rdma link add rxe0 type rxe netdev thunderbolt0")
        .checked();
    run_on_both(lab.a, lab.b, "udevadm settle").checked();
    return kThunderboltNetA;
}

void rxe_stop(const Lab& lab) {
    run_on_both(lab.a, lab.b, "rdma link delete rxe0").checked();
    thunderbolt_net_down(lab);
}

double perftest_column(const Result& result, size_t column) {
    const Words lines = split_lines(result.out);
    for (size_t i = 0; i + 1 < lines.size(); ++i) {
        if (contains(lines[i], "#bytes")) {
            return parse_number(split_words(lines[i + 1]).at(column));
        }
    }
    throw std::runtime_error("no results:\n" + result.describe());
}

// Every transport gets the same command. -F accepts the guest's unsteady clock rate, and -u 20
// keeps a slow transport from timing out in the middle of a bulk transfer.
Measure::Run perftest(const std::string& arguments, size_t column, double scale = 1) {
    return [=](const Lab& lab, const std::string& address) {
        const std::string command = arguments + " -F -u 20";
        const Pair pair =
            run_server_and_client(lab.a, command, lab.b, command + " " + quote(address), 300s);
        return perftest_column(pair.checked().b, column) * scale;
    };
}

Measure latency(const std::string& program, std::vector<Measure::Target> targets) {
    return {.name = program + " 64 B",
            .unit = "us",
            .better = Measure::Better::kLower,
            .over_verbs = perftest(program + " -s 64 -n 500", kTypicalLatency),
            .targets = std::move(targets)};
}

Measure bandwidth(const std::string& program, std::vector<Measure::Target> targets) {
    return {.name = program + " 1 MiB",
            .unit = "MiB/s",
            .better = Measure::Better::kHigher,
            .over_verbs = perftest(fmt::format("{} -s {} -t 16 -D {}", program, kMiB, kSeconds),
                                   kAverageBandwidth),
            .over_tcp =
                [](const Lab& lab, const std::string& address) {
                    return tcp_rate(lab, address, kSeconds) / kMiB;
                },
            .targets = std::move(targets)};
}

Measure message_rate(const std::string& program, std::vector<Measure::Target> targets) {
    return {
        .name = program + " 64 B",
        .unit = "msg/s",
        .better = Measure::Better::kHigher,
        .over_verbs = perftest(fmt::format("{} -s 64 -D {}", program, kSeconds), kMessageRate, 1e6),
        .targets = std::move(targets)};
}

}  // namespace

const Transport& find_transport(const std::string& name) {
    static const std::array<Transport, 3> transports{{
        {"strix", "strix-rdma", true, strix_start, strix_down},
        {"rxe", "Soft-RoCE on thunderbolt-net, MTU 9000", true, rxe_start, rxe_stop},
        {"tcp", "iperf3 on thunderbolt-net, MTU 9000", false, tcp_start, thunderbolt_net_down},
    }};
    for (const Transport& transport : transports) {
        if (transport.name == name) {
            return transport;
        }
    }
    throw std::runtime_error("no transport is called " + quote(name));
}

std::vector<Measure> all_measures() {
    return {
        latency("ib_send_lat", {{"rxe", 1.0 / 3}}),
        latency("ib_write_lat", {{"rxe", 1.0 / 3}}),
        bandwidth("ib_send_bw", {{"rxe", 5}}),
        bandwidth("ib_write_bw", {{"rxe", 5}}),
        bandwidth("ib_read_bw", {}),
        message_rate("ib_write_bw", {}),
    };
}

}  // namespace lab::cli
