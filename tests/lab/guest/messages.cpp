// SPDX-License-Identifier: GPL-2.0
// messages write|echo SIZE COUNT PAUSE_MICROSECONDS
//
// Two processes find each other as in side_channel.h. For each line of its input, the second sends
// COUNT messages, one at a time, and prints their median time. Nothing else crosses the cable
// meanwhile, so the emulator's counts are those of the messages. harness/messages.h has the rest.
#include <fmt/format.h>

#include <algorithm>
#include <iostream>
#include <thread>

#include "common/text.h"
#include "guest/support/verbs.h"

namespace guest {
namespace {

using lab::Clock;
using lab::Duration;
using lab::Time;

class Connection {
  public:
    Connection(bool echoes, size_t size)
        : echoes_(echoes),
          size_(size),
          memory_(device_, 2 * size),
          other_(channel_.exchange(memory_.remote())) {
        post_receive();
        qp_.connect(channel_);
    }

    // An empty SEND ends the echoes.
    void serve() {
        while (echoes_ && spin_for(IBV_WC_RECV).byte_len != 0) {
            post_receive();
            send(size_);
        }
        channel_.barrier();
    }

    Duration time_one_message() const {
        const Time start = Clock::now();
        if (!echoes_) {
            qp_.post({IBV_WR_RDMA_WRITE, {memory_.sge(0, size_)}, other_});
            spin_for(IBV_WC_RDMA_WRITE);
            return Clock::now() - start;
        }
        send(size_);
        spin_for(IBV_WC_RECV);
        const Duration round_trip = Clock::now() - start;
        post_receive();
        return round_trip;
    }

    void finish() {
        if (echoes_) {
            send(0);
        }
        channel_.barrier();
    }

  private:
    void post_receive() const { qp_.receive({memory_.sge(size_, size_)}); }
    void send(size_t length) const { qp_.post({IBV_WR_SEND, {memory_.sge(0, length)}}); }

    // Never yields the CPU, as perftest and llama.cpp do not.
    ibv_wc spin_for(ibv_wc_opcode opcode) const {
        const Time deadline = Clock::now() + kTimeout;
        for (unsigned polls = 1; polls % 4096 != 0 || Clock::now() < deadline; ++polls) {
            ibv_wc wc{};
            if (ibv_poll_cq(cq_.cq.get(), 1, &wc) != 1) {
                continue;
            }
            if (wc.status != IBV_WC_SUCCESS) {
                throw std::runtime_error(ibv_wc_status_str(wc.status));
            }
            if (wc.opcode == opcode) {
                return wc;
            }
        }
        fail("waiting for a completion", ETIMEDOUT);
    }

    const bool echoes_;
    const size_t size_;
    SideChannel channel_;
    const Device device_;
    const Cq cq_{device_};
    const Buffer memory_;
    const Qp qp_{device_, cq_, cq_};
    const Remote other_;
};

void send_batches(const Connection& connection, size_t count, Duration pause) {
    std::string line;
    for (unsigned number = 0; std::getline(std::cin, line); ++number) {
        std::vector<Duration> times(count);
        for (Duration& time : times) {
            for (const Time end = Clock::now() + pause; Clock::now() < end;) {
            }
            time = connection.time_one_message();
        }
        std::ranges::sort(times);
        // The last acknowledgements belong to this batch's counts.
        std::this_thread::sleep_for(100ms);
        fmt::print("{} ns was the median of batch {}\n",
                   std::chrono::nanoseconds(times.at(count / 2)).count(), number);
        std::fflush(stdout);
    }
}

}  // namespace
}  // namespace guest

int main(int argc, char** argv) try {
    const lab::Words words(argv + 1, argv + argc);
    if (words.size() != 4 || (words[0] != "write" && words[0] != "echo")) {
        throw std::runtime_error("usage: messages write|echo SIZE COUNT PAUSE_MICROSECONDS");
    }
    guest::Connection connection(words[0] == "echo", lab::parse_count(words[1]));
    if (guest::is_first()) {
        connection.serve();
        return 0;
    }
    guest::send_batches(connection, lab::parse_count(words[2]),
                        std::chrono::microseconds(lab::parse_count(words[3])));
    connection.finish();
    return 0;
} catch (const std::exception& error) {
    std::fprintf(stderr, "messages: %s\n", error.what());
    return 1;
}
