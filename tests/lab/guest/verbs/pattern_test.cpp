// SPDX-License-Identifier: GPL-2.0
// Traffic patterns: the verbs calls, sizes and flags of programs that cannot run in the lab. Both
// processes send at once, and every byte is checked.
#include <atomic>

#include "guest/verbs/fixture.h"

namespace guest {
namespace {

class Pattern : public Pair {
  protected:
    struct Stream {
        size_t message;  // at most
        size_t receives;
        size_t sends;
        uint64_t count;
    };

    // Keeps receives and sends posted, in messages whose sizes both ends can work out.
    void stream(const Qp& qp, const Stream& shape) {
        const Buffer from(device, shape.message * shape.sends);
        const Buffer to(device, shape.message * shape.receives);
        const auto size = [&](uint64_t i) { return i % 3 == 1 ? 1 + i * 37 % 256 : shape.message; };
        const auto slot = [&](uint64_t i) { return i % shape.receives * shape.message; };
        for (uint64_t i = 0; i < shape.receives; ++i) {
            qp.receive({to.sge(slot(i), shape.message)}, i);
        }
        channel.barrier();
        uint64_t posted = 0;
        uint64_t completed = 0;
        uint64_t arrived = 0;
        ASSERT_TRUE(await(
            [&] {
                if (posted < shape.count && posted - completed < shape.sends) {
                    const size_t offset = posted % shape.sends * shape.message;
                    const bool small = size(posted) <= qp.options.cap.max_inline_data;
                    fill(from.at(offset), size(posted), mine(posted));
                    qp.post(
                        {.sges = {from.sge(offset, size(posted))},
                         .flags = IBV_SEND_SIGNALED | (small ? unsigned{IBV_SEND_INLINE} : 0U)});
                    ++posted;
                }
                if (const auto wc = sent.poll(0ms)) {
                    EXPECT_EQ(wc->status, IBV_WC_SUCCESS);
                    ++completed;
                }
                if (const auto wc = received.poll(0ms)) {
                    EXPECT_EQ(wc->status, IBV_WC_SUCCESS);
                    EXPECT_EQ(wc->byte_len, size(arrived));
                    EXPECT_TRUE(matches(to.at(slot(arrived)), size(arrived), theirs(arrived)));
                    qp.receive({to.sge(slot(arrived++), shape.message)});
                }
                return HasFailure() || (completed == shape.count && arrived == shape.count);
            },
            120s));
        channel.barrier();
    }
};

TEST_F(Pattern, LlamaCpp) {
    stream(connected({.cap = {4, 28, 1, 1, 256}, .timeout = 14, .rnr_timer = 1}),
           {.message = 256 * kKiB, .receives = 24, .sends = 1, .count = 90});
}

TEST_F(Pattern, Ds4OverRc) {
    stream(connected({.cap = {4, 4, 1, 1, 0}, .timeout = 14, .retries = 3}),
           {.message = 2 * kMiB, .receives = 4, .sends = 4, .count = 18});
}

TEST_F(Pattern, Ds4OverUc) {
    stream(connected({.type = IBV_QPT_UC, .cap = {1024, 1024, 1, 1, 0}}),
           {.message = 16 * kKiB, .receives = 1024, .sends = 64, .count = 1000});
}

// The receiver names a buffer by writing a slot of the sender's FIFO, which polls its last field.
// The sender answers with an unsignalled WRITE chained to an empty WRITE with immediate data, and
// the receiver flushes with a READ on a QP that is connected to itself.
class Rccl : public Pair {
  protected:
    struct Slot {
        Remote buffer;
        uint64_t size;
        uint64_t index;
    };
    static constexpr uint64_t kDepth = 8;
    static constexpr size_t kChunk = 256 * kKiB;

    static size_t size_of(uint64_t step) { return step % 5 == 4 ? 0 : kChunk >> (step % 5 * 3); }
    static size_t place(uint64_t step) { return step % kDepth * kChunk; }
    static Slot& slot(const Buffer& buffer, uint64_t step) {
        return reinterpret_cast<Slot*>(buffer.at())[step % kDepth];
    }

    void clear_to_send(uint64_t step) {
        receiver.receive({}, step);
        slot(staging, step) = {
            {in.remote().address + place(step), data->rkey}, size_of(step), step + 1};
        const size_t offset = step % kDepth * sizeof(Slot);
        receiver.post({.opcode = IBV_WR_RDMA_WRITE,
                       .sges = {staging.sge(offset, sizeof(Slot))},
                       .remote = other_fifo + offset,
                       .flags = 0});
    }
    void write_data(uint64_t step) {
        const Slot& cleared = slot(fifo, step);
        ASSERT_EQ(cleared.size, size_of(step));
        fill(out.at(place(step)), cleared.size, mine(step));
        Request write{.opcode = IBV_WR_RDMA_WRITE,
                      .sges = {out.sge(place(step), cleared.size)},
                      .remote = cleared.buffer,
                      .flags = 0};
        ibv_send_wr last = Request{.opcode = IBV_WR_RDMA_WRITE_WITH_IMM,
                                   .word = static_cast<uint32_t>(cleared.size)}
                               .wr();
        ibv_send_wr first = write.wr();
        ibv_send_wr* bad = nullptr;
        first.next = &last;
        must(ibv_post_send(sender.qp.get(), &first, &bad), "ibv_post_send");
    }
    void accept(const ibv_wc& wc, uint64_t step) {
        ASSERT_EQ(wc.status, IBV_WC_SUCCESS);
        ASSERT_EQ(wc.wr_id, step);
        ASSERT_EQ(wc.imm_data, size_of(step));
        flush.post({.opcode = IBV_WR_RDMA_READ,
                    .sges = {staging.sge(2048, 1)},
                    .remote = {in.remote().address + place(step), data->rkey}});
        flushed.good();
        EXPECT_TRUE(matches(in.at(place(step)), size_of(step), theirs(step)));
    }

    Cq flushed{device, 768};
    Qp sender{device, sent, sent, {.cap = {512, 0, 1, 1, 0}, .timeout = 20}};
    Qp receiver{device, received, received, {.cap = {512, 256, 1, 1, 0}, .timeout = 20}};
    Qp flush{device, flushed, flushed, {.cap = {512, 256, 1, 1, 0}}};
    Buffer fifo{device, 4096};
    Buffer staging{device, 4096};
    Owned<ibv_mr> data = own(ibv_reg_mr_iova2(device.pd.get(), in.at(), kSize, in.remote().address,
                                              kAllAccess | IBV_ACCESS_RELAXED_ORDERING),
                             ibv_dereg_mr, "ibv_reg_mr_iova2");
    Remote other_fifo = channel.exchange(fifo.remote());
};

TEST_F(Rccl, Pattern) {
    constexpr uint64_t kSteps = 300;
    (is_first() ? sender : receiver).connect(channel);
    (is_first() ? receiver : sender).connect(channel);
    flush.ready_to_receive(flush.endpoint());
    flush.ready_to_send();
    uint64_t cleared = 0;
    uint64_t written = 0;
    uint64_t completed = 0;
    uint64_t accepted = 0;
    ASSERT_TRUE(await(
        [&] {
            if (cleared < kSteps && cleared - accepted < kDepth) {
                clear_to_send(cleared++);
            }
            if (written - completed < kDepth &&
                std::atomic_ref(slot(fifo, written).index).load() == written + 1) {
                write_data(written++);
            }
            if (const auto wc = sent.poll(0ms)) {
                EXPECT_EQ(wc->status, IBV_WC_SUCCESS);
                ++completed;
            }
            if (const auto wc = received.poll(0ms)) {
                accept(*wc, accepted++);
            }
            return HasFailure() || (completed == kSteps && accepted == kSteps);
        },
        120s));
    channel.barrier();
}

}  // namespace
}  // namespace guest
