// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <optional>
#include <string>

#include "cli/transports.h"
#include "harness/product.h"

namespace lab::cli {

inline constexpr double kMiB = 1 << 20;

// The lab with one transport up, and what a measure can run on it. A is the server, and B the
// client.
class Testbed {
  public:
    // Brings the transport up.
    Testbed(const Lab& lab, const Transport& transport);

    // Columns of perftest's line of results.
    enum class Column : uint8_t { kBandwidth = 3, kTypicalLatency = 4 };

    double perftest(const std::string& command, Column column);
    // MiB/s from the first post to the last completion of that many 1 MiB messages, or of eight.
    double transfer(const std::string& program, double mib);
    // MiB/s of one TCP stream.
    double tcp_stream();
    // Runs guest/idle.cpp on both hosts, and returns what A and B report.
    std::array<Counts, 2> idle(const std::string& arguments) const;

    const std::string& address_of_a() const { return addressing_.address_of_a; }
    // False if B cannot reach A.
    bool is_connected() const;

    const Lab& lab;
    const std::string transport;
    // What guest/idle.cpp reported before strix-rdma was loaded.
    std::array<Counts, 2> before_up;
    // The emulator's, over the last program that ran in this measure.
    std::optional<Counts> counts;

  private:
    Addressing addressing_;
};

}  // namespace lab::cli
