// SPDX-License-Identifier: GPL-2.0
// The simulator's controller and stock driver are models. Here the same transfer runs on them and
// in the lab, and must cost the same frames and register writes.
#include <fmt/format.h>

#include <algorithm>

#include "harness/messages.h"
#include "harness/process.h"
#include "scenarios/tools.h"

namespace lab {
namespace {

// Each is awaited, so the batches of frames do not depend on how fast the hosts are.
constexpr Messages kWrites{.kind = "write", .size = 65536, .per_batch = 50};

// What one host did for each message.
struct Cost {
    double frames;
    double bytes;
    double register_writes;
    double interrupts;
};

double per_message(uint64_t count) {
    return static_cast<double>(count) / kWrites.per_batch;
}

Cost cost_in_lab(const Counts& counts, char host) {
    const auto sum = [&](const char* name) {
        return per_message(counts.sum(host + std::string(name)));
    };
    return {.frames = sum(".*.ring[12].tx_frames"),
            .bytes = sum(".*.ring[12].tx_bytes"),
            .register_writes = per_message(register_writes(counts, host)),
            .interrupts = sum(".*.interrupts")};
}

Cost cost_in_simulator(const Counts& counts, char host) {
    const auto sum = [&](const char* name) {
        return per_message(counts.sum(host + std::string(name)));
    };
    return {.frames = sum(".frames"),
            .bytes = sum(".bytes"),
            .register_writes = sum(".register_writes"),
            .interrupts = sum(".interrupts")};
}

void show(const char* where, char host, const Cost& cost) {
    fmt::print("{}, host {}: {} frames, {} bytes, {} register writes, {} interrupts\n", where, host,
               cost.frames, cost.bytes, cost.register_writes, cost.interrupts);
}

// This suite's guests suit it: they have one CPU, the kernel that the simulator models, and no IPv6
// to add frames of its own.
TEST_F(Tools, TheSimulatorCountsTheSameFramesAndRegisterWrites) {
    const Counts simulated(output_of({"/src/tests/sim/counts", std::to_string(kWrites.size),
                                      std::to_string(kWrites.per_batch)}));
    // A guest that is kept off the CPU gets probed, so the least disturbed batch has fewest frames.
    const std::vector<Batch> batches = send_batches(lab(), kWrites, 8);
    const Counts& emulated = std::ranges::min_element(batches, {}, [](const Batch& batch) {
                                 return batch.counts.sum("*.ring[12].tx_frames");
                             })->counts;

    double frames_apart = 0;
    for (const char host : {'a', 'b'}) {
        frames_apart += std::abs(cost_in_lab(emulated, host).frames -
                                 cost_in_simulator(simulated, host).frames);
    }
    for (const char host : {'a', 'b'}) {
        SCOPED_TRACE(host);
        const Cost real = cost_in_lab(emulated, host);
        const Cost model = cost_in_simulator(simulated, host);
        show("Lab", host, real);
        show("Simulator", host, model);
        // Timing decides whether each of the two lanes carries a probe or a report of its own.
        // Those are small, so the bytes must agree much more closely than the frames.
        constexpr double kLanes = 2;
        EXPECT_NEAR(real.frames, model.frames, kLanes);
        EXPECT_NEAR(real.bytes, model.bytes, kWrites.size / 100.0);
        // Each such frame costs both hosts a doorbell. Timing also decides how many interrupts
        // there are, each with a write to acknowledge, mask and unmask it, and whether a lane's
        // buffers are given back in one batch or two.
        EXPECT_NEAR(real.register_writes, model.register_writes,
                    frames_apart + 3 * std::abs(real.interrupts - model.interrupts) + kLanes);
    }
}

}  // namespace
}  // namespace lab
