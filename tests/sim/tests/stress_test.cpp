// SPDX-License-Identifier: GPL-2.0
// Random traffic of many threads and users, under random faults and under false frames. The seed
// chooses everything, the hosts included. $STRIX_SIM_SEEDS says how many seeds to run.
#include <cstdlib>

#include "kernel/device.h"
#include "tests/fixture.h"
#include "tests/traffic.h"

namespace sim {
namespace {

constexpr const char* kModes[] = {"off", "send", "direct", "direct"};

template <typename Item, size_t kCount>
Item pick(Random& random, const Item (&items)[kCount]) {
    return items[random.below(kCount)];
}

Config config_for(uint64_t seed) {
    constexpr unsigned kCpus[] = {1, 2, 8};
    Random random(~seed);
    return {
        .seed = seed,
        .cpus = kCpus[seed % std::size(kCpus)],
        .cables = random.chance(0.75) ? 2U : 1U,
        .profile = profiles()[random.below(profiles().size())].name,
        .zero_copy = pick(random, kModes),
        .interrupt_gap = random.chance(0.3) ? 128 * kMicro : 0,
        .batching_calls = random.chance(0.2),
        .one_tunnel = random.chance(0.05),
        .time_limit = 3600 * kSecond,
    };
}

class StressRun {
  public:
    explicit StressRun(uint64_t seed) : world(config_for(seed)) {
        for (unsigned i = 0; i < 3 * World::kHosts; ++i) {
            processes_.emplace_back(world.host(i % World::kHosts), 1000 + i / World::kHosts);
        }
    }

    // Each flow makes one connection after another, between any two processes.
    void start_flows(unsigned flows, unsigned connections) {
        for (running_ = 0; running_ < flows; ++running_) {
            threads_.emplace_back(world.host(0), [this, connections] {
                for (unsigned i = 0; i < connections; ++i) {
                    const size_t sender = rng().below(processes_.size());
                    const size_t receiver =
                        sender + 2 * rng().below(3) + (rng().chance(0.8) ? 1 : 0);
                    wait_until([&] { return conditions.outages % 2 == 0; }, kNever);
                    run_connection(processes_[sender], processes_[receiver % processes_.size()],
                                   conditions, tally);
                }
                --running_;
            });
        }
    }

    // Returns false once the flows have ended. Faults go by progress, so that they meet traffic.
    bool wait_for_posts(uint64_t count) {
        const uint64_t goal = tally.posted + count;
        wait_until([&] { return tally.posted >= goal || running_ == 0; }, kNever);
        return running_ != 0;
    }

    void expect_recovery() {
        threads_.clear();
        world.set_faults({});
        world.wait_for_lanes();
        EXPECT_TRUE(carries(processes_[0], processes_[1]));
        EXPECT_TRUE(carries(processes_[1], processes_[0]));
    }

    World world;
    Conditions conditions;
    Tally tally;

  private:
    std::deque<Process> processes_;
    std::list<Thread> threads_;
    unsigned running_ = 0;
};

Faults random_faults() {
    const auto sometimes = [](auto value) { return rng().chance(0.4) ? value : 0; };
    return {
        .lose = sometimes(0.02),
        .longest_burst = 1 + sometimes(8U),
        .damage = sometimes(0.01),
        .delay = sometimes(rng().below(100 * kMicro)),
        .stall_until = now() + sometimes(rng().below(20 * kMilli)),
        .lose_interrupts = sometimes(0.2),
        .delay_interrupts = sometimes(200 * kMicro),
        .lose_messages = sometimes(0.1),
        .repeat_messages = sometimes(0.2),
        .delay_messages = sometimes(5 * kMilli),
    };
}

void replug(StressRun& run, unsigned first, unsigned count) {
    const bool outage = count == run.world.config.cables;
    run.world.wait_for_lanes();
    run.conditions.outages += outage ? 1 : 0;
    for (unsigned cable = first; cable < first + count; ++cable) {
        run.world.unplug(cable);
    }
    run.world.wait_for_lanes();
    for (unsigned cable = first; cable < first + count; ++cable) {
        run.world.plug(cable);
    }
    if (outage) {
        run.world.wait_for_lanes();
        ++run.conditions.outages;
    }
}

void cause_a_fault(StressRun& run) {
    const unsigned host = rng().below(World::kHosts);
    const unsigned cable = rng().below(run.world.config.cables);
    switch (rng().below(10)) {
        case 0:
            return replug(run, cable, 1);
        case 1:
            return replug(run, 0, run.world.config.cables);
        case 2:
            EXPECT_EQ(
                write_attribute(run.world.host(host), "strix_rdma/zero_copy", pick(rng(), kModes)),
                0);
            return;
        default:
            run.world.faults(host, cable) = random_faults();
    }
}

// Changes a field near the start of a frame, where the headers are, to a likely troublemaker. It
// needs no knowledge of the wire's format.
void falsify(Frame& frame) {
    constexpr uint32_t kValues[] = {0, 1, 2, 3, 7, 8, 0xff, 4096, 0xffffff, 1U << 30, UINT32_MAX};
    constexpr size_t kHeaders = 200;
    const size_t width = 1U << rng().below(3);
    const size_t at = rng().below(std::min(frame.bytes.size(), kHeaders) / width) * width;
    if (frame.bytes.size() < width || rng().chance(0.05)) {
        frame.bytes.resize(rng().between(1, 4096));
        frame.eof ^= rng().below(2);
        return;
    }
    uint32_t field = 0;
    std::memcpy(&field, &frame.bytes[at], width);
    const uint32_t changes[] = {field + 1, field - 1, field ^ 1U << rng().below(8 * width),
                                pick(rng(), kValues)};
    field = pick(rng(), changes);
    std::memcpy(&frame.bytes[at], &field, width);
}

template <typename Body>
void for_each_seed(uint64_t usual_count, Body body) {
    const char* text = std::getenv("STRIX_SIM_SEEDS");
    const uint64_t count = text != nullptr ? std::strtoull(text, nullptr, 10) : usual_count;
    ASSERT_NE(count, 0U) << "STRIX_SIM_SEEDS must be a number of seeds";
    for (uint64_t i = 0; i < count && !testing::Test::HasFailure(); ++i) {
        SCOPED_TRACE("STRIX_SIM_SEED=" + std::to_string(default_seed() + i));
        StressRun run(default_seed() + i);
        body(run);
        run.expect_recovery();
    }
}

TEST(Stress, EveryByteAndCompletionIsRight) {
    for_each_seed(12, [](StressRun& run) {
        run.start_flows(rng().between(2, 8), 4);
        while (run.wait_for_posts(rng().between(1, 30))) {
            cause_a_fault(run);
        }
        EXPECT_GT(run.tally.succeeded, 0U);
    });
}

TEST(Fuzz, FalseFramesHarmNothingThatTheyHaveNoRightTo) {
    for_each_seed(6, [](StressRun& run) {
        const double share = rng().chance(0.5) ? 0.03 : 0.2;
        run.conditions.peer_lies = true;
        run.world.set_faults({.alter = [share](Frame& frame) {
            if (rng().chance(share)) {
                falsify(frame);
            }
        }});
        run.start_flows(4, 4);
        run.wait_for_posts(UINT32_MAX);
        // A lie may leave the session stuck. Traffic must show that, and a new one must begin.
        run.world.set_faults({});
        const Process a(run.world.host(0));
        const Process b(run.world.host(1));
        EXPECT_TRUE(wait_until([&] { return carries(a, b) && carries(b, a); }, 30 * kSecond));
    });
}

}  // namespace
}  // namespace sim
