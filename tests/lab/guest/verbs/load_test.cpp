// SPDX-License-Identifier: GPL-2.0
// Verified two-way traffic on several QPs, for scenarios to disturb. It prints "running" once
// under way, and stops when both hosts have the file /tmp/stop.
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdio>
#include <deque>
#include <thread>

#include "guest/verbs/fixture.h"

namespace guest {
namespace {

// Writes a block, reads it back into another, compares, and sends a numbered message.
class Worker {
  public:
    Worker(const Device& device, SideChannel& channel, size_t size, uint8_t timeout)
        : size_(size),
          cq_(device),
          memory_(device, 3 * size + 8, kAllAccess | IBV_ACCESS_RELAXED_ORDERING),
          qp_(device, cq_, cq_, {.timeout = timeout}),
          other_(channel.exchange(memory_.remote() + 2 * size)) {
        for (int i = 0; i < 64; ++i) {
            qp_.receive({});
        }
        qp_.connect(channel);
    }

    // Returns the status of the first completion that failed.
    ibv_wc_status step(bool carry_on) {
        if (!busy_ && carry_on) {
            begin();
        }
        const std::optional<ibv_wc> wc = cq_.poll(0ms);
        if (!wc || wc->status != IBV_WC_SUCCESS) {
            return wc ? wc->status : IBV_WC_SUCCESS;
        }
        if (wc->opcode == IBV_WC_RECV) {
            EXPECT_EQ(wc->imm_data, heard_++);
            qp_.receive({});
        } else {
            EXPECT_EQ(wc->wr_id, rounds_);
            EXPECT_TRUE(matches(memory_.at(size_), size_, rounds_++));
            busy_ = false;
        }
        return IBV_WC_SUCCESS;
    }
    bool busy() const { return busy_; }
    uint32_t rounds() const { return rounds_; }

  private:
    void begin() {
        fill(memory_.at(), size_, rounds_);
        qp_.post({IBV_WR_RDMA_WRITE, {memory_.sge(0, size_)}, other_, rounds_, 0});
        qp_.post({IBV_WR_RDMA_READ, {memory_.sge(size_, size_)}, other_, rounds_, 0});
        qp_.post({.opcode = IBV_WR_SEND_WITH_IMM, .id = rounds_, .word = rounds_});
        busy_ = true;
    }

    size_t size_;
    Cq cq_;
    Buffer memory_;
    Qp qp_;
    Remote other_;
    uint32_t rounds_ = 0;
    uint32_t heard_ = 0;
    bool busy_ = false;
};

class Load : public testing::Test {
  protected:
    void start(SideChannel& channel, uint8_t timeout) {
        workers.clear();
        for (const size_t size : std::array<size_t, 4>{100, 7001, 70001, 600000}) {
            workers.emplace_back(device, channel, size, timeout);
        }
    }
    // Until the condition holds, or a completion fails.
    ibv_wc_status run(const std::function<bool()>& until, bool carry_on = true) {
        ibv_wc_status status = IBV_WC_SUCCESS;
        EXPECT_TRUE(await(
            [&] {
                for (Worker& worker : workers) {
                    status = status != IBV_WC_SUCCESS ? status : worker.step(carry_on);
                }
                return status != IBV_WC_SUCCESS || HasFailure() || until();
            },
            600s));
        return status;
    }
    ibv_wc_status run_rounds(uint32_t count) {
        const uint32_t goal = workers.back().rounds() + count;
        return run([&] { return workers.back().rounds() >= goal; });
    }
    void announce(const char* text) {
        ASSERT_EQ(run_rounds(2), IBV_WC_SUCCESS);
        std::puts(text);
        std::fflush(stdout);
    }
    void finish(SideChannel& channel) {
        ASSERT_EQ(run_rounds(2), IBV_WC_SUCCESS);
        const auto idle = [&] {
            return std::none_of(workers.begin(), workers.end(), std::mem_fn(&Worker::busy));
        };
        ASSERT_EQ(run(idle, false), IBV_WC_SUCCESS);
        // The other process may still need receives posted.
        std::atomic<bool> both_idle = false;
        const std::jthread waiter([&] {
            channel.barrier();
            both_idle = true;
        });
        ASSERT_EQ(run([&] { return both_idle.load(); }, false), IBV_WC_SUCCESS);
    }
    void expect_event(ibv_event_type wanted) const {
        std::optional<ibv_event_type> event;
        do {
            event = device.event(120s);
        } while (event && event != wanted);
        EXPECT_EQ(event, wanted);
    }

    Device device;
    std::deque<Worker> workers;
};

TEST_F(Load, NeverFails) {
    SideChannel channel;
    start(channel, 14);
    announce("running");
    ASSERT_EQ(run([] { return access("/tmp/stop", F_OK) == 0; }), IBV_WC_SUCCESS);
    finish(channel);
}

// With no timeout of its own, so that only the link's end can fail it.
TEST_F(Load, FailsWithTheLinkAndCarriesOnAfterIt) {
    {
        SideChannel channel;
        start(channel, 0);
        announce("running");
        const ibv_wc_status status = run([] { return false; });
        EXPECT_TRUE(status == IBV_WC_RETRY_EXC_ERR || status == IBV_WC_WR_FLUSH_ERR) << status;
        std::puts("failed as it should");
        std::fflush(stdout);
    }
    expect_event(IBV_EVENT_PORT_ERR);
    expect_event(IBV_EVENT_PORT_ACTIVE);
    EXPECT_EQ(device.port().state, IBV_PORT_ACTIVE);
    SideChannel channel;
    start(channel, 14);
    finish(channel);
}

}  // namespace
}  // namespace guest
