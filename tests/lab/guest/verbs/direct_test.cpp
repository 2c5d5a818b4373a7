// SPDX-License-Identifier: GPL-2.0
// Direct placement, which the scenario has turned on.
#include <array>
#include <cstring>
#include <random>

#include "guest/verbs/fixture.h"

namespace guest {
namespace {

constexpr auto kOpcodes =
    std::to_array({IBV_WR_SEND, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_WRITE_WITH_IMM, IBV_WR_RDMA_READ});
constexpr int kRelaxed = kAllAccess | IBV_ACCESS_RELAXED_ORDERING;

class Direct : public Pair {
  protected:
    struct Message {
        size_t from;
        size_t to;
        size_t length;
    };

    // Each process moves its messages from `source` on one host to `target` on the other.
    void move(const Qp& qp, ibv_wr_opcode opcode, const std::vector<Message>& messages) {
        const bool read = opcode == IBV_WR_RDMA_READ;
        const bool receives = !read && opcode != IBV_WR_RDMA_WRITE;
        std::memset(target.at(), 0, kRoom);
        for (const Message& message : messages) {
            fill(source.at(message.from), message.length, mine(message.to));
            if (receives) {
                qp.receive({target.sge(message.to, message.length)});
            }
        }
        const Remote remote = channel.exchange((read ? source : target).remote());
        for (const auto [from, to, length] : messages) {
            qp.post({opcode,
                     {read ? target.sge(to, length) : source.sge(from, length)},
                     remote + (read ? from : to)});
        }
        for (const Message& message : messages) {
            sent.good();
            if (receives) {
                EXPECT_EQ(received.good().byte_len, message.length);
            }
            if (receives || read) {
                EXPECT_TRUE(matches(target.at(message.to), message.length, theirs(message.to)));
            }
        }
        channel.barrier();
        size_t end = 0;
        for (const auto [from, to, length] : messages) {
            EXPECT_TRUE(target.is_zero(end, to - end)) << "bytes landed before " << to;
            EXPECT_TRUE(matches(target.at(to), length, theirs(to))) << to;
            end = to + length;
        }
        EXPECT_TRUE(target.is_zero(end, kRoom - end));
    }

    static constexpr size_t kRoom = 5 * kMiB;
    Buffer source{device, kRoom};
    Buffer target{device, kRoom, kRelaxed};
};

TEST_F(Direct, StoresEachByteInItsPlaceAndNoneOutside) {
    const Qp qp = connected();
    std::mt19937 random(1);
    for (const ibv_wr_opcode opcode : kOpcodes) {
        SCOPED_TRACE(opcode);
        std::vector<Message> messages;
        for (size_t i = 0; i < 10; ++i) {
            const size_t slot = i * kRoom / 10;
            const size_t skew = i % 3 == 0 ? 0 : random() % 4096;
            const size_t length = i == 7 ? 100 : 128 * kKiB + random() % (200 * kKiB);
            messages.push_back({slot + (i % 2 == 0 ? skew : random() % 4096), slot + skew, length});
        }
        move(qp, opcode, messages);
    }
    move(qp, IBV_WR_SEND, {{1, 4097, kRoom - 9000}});
}

}  // namespace
}  // namespace guest
