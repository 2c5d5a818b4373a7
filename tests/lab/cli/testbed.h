// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <optional>
#include <string>

#include "cli/transports.h"
#include "harness/product.h"

namespace lab::cli {

inline constexpr double kMiB = 1 << 20;

// One transport while it is up, in one round: what a measure can do with it.
class Testbed {
  public:
    // Brings the transport up.
    Testbed(const Lab& lab, const Transport& transport, unsigned round);

    // Columns of perftest's line of results.
    enum class Column : uint8_t { kBandwidth = 3, kMessageRate = 4, kTypicalLatency = 4 };

    // A is the server, and B the client.
    double perftest(const std::string& command, Column column);
    // MiB/s from the first post to the last completion of that many 1 MiB messages, or of eight.
    double transfer(const std::string& program, double mib);
    // The same, for some seconds. TCP has one answer for every program.
    double bandwidth(const std::string& program);
    // Runs guest/measure.cpp on both hosts, and returns what A and B report.
    std::array<Counts, 2> measure(const std::string& arguments);

    // The rest is for strix-rdma only.

    // Plugs cables until there are that many lanes, and sets `zero_copy`.
    void configure(unsigned lanes, const std::string& mode = "send");
    // Also caps each ring at an eighth of this testbed's ib_write_bw, and delays frames by the time
    // of eight. Returns the cap in MiB/s.
    double cap(unsigned lanes, const std::string& mode = "send");
    void lose(double percent);
    // Undoes `cap` and `lose`.
    void lift_faults();

    // False if B cannot reach A.
    bool is_connected() const;

    const Lab& lab;
    // From `measure memory`, before strix-rdma was loaded.
    std::array<Counts, 2> before_up;
    // The emulator's, over the last program that ran.
    std::optional<Counts> counts;

  private:
    Pair counted(const std::function<Pair()>& run);

    bool is_tcp_;
    unsigned round_;
    Addressing access_;
    std::optional<double> uncapped_;
    unsigned lanes_ = 2;
    std::string mode_ = "send";
};

}  // namespace lab::cli
