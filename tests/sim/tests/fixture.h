// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <gtest/gtest.h>

#include <cstring>

#include "kernel/rdma.h"
#include "program.h"

namespace sim {

// A process on each host, or with `loopback` two on the first.
struct Hosts {
    explicit Hosts(const Config& config = {}, bool loopback = false)
        : world(config), a(world.host(0)), b(world.host(loopback ? 0 : 1)) {}

    World world;
    Process a;
    Process b;
};

struct VerbsTest : testing::Test, Hosts {};

// Its cases run across the cable and within one host.
struct RouteTest : testing::TestWithParam<bool>, Hosts {
    RouteTest() : Hosts({}, GetParam()) {}

    static std::string name(const testing::TestParamInfo<bool>& info) {
        return info.param ? "Loopback" : "Cable";
    }
};

inline ibv_port_state port_state(const Process& process) {
    ibv_port_attr port{};
    ibv_query_port(process.context, 1, &port);
    return port.state;
}

inline uint64_t& word_at(const Buffer& buffer, size_t offset = 0) {
    return *reinterpret_cast<uint64_t*>(&buffer.bytes[offset]);
}

inline bool is_zero(std::span<const uint8_t> bytes) {
    return bytes.empty() ||
           (bytes[0] == 0 && std::memcmp(bytes.data(), &bytes[0] + 1, bytes.size() - 1) == 0);
}

// WRITEs that many bytes over a new connection, and checks them.
inline testing::AssertionResult carries(const Process& from, const Process& to,
                                        size_t size = 300000) {
    const Connection connection(from, to);
    const Buffer source(from, size);
    const Buffer target(to, size);
    fill_pattern(source.bytes, size);
    connection.from.qp.post(Request(IBV_WR_RDMA_WRITE, {source.sge()}).at(target));
    const ibv_wc_status status = connection.from.sends.next().status;
    return testing::AssertionResult(status == IBV_WC_SUCCESS && has_pattern(target.bytes, size))
           << "status " << status;
}

}  // namespace sim
