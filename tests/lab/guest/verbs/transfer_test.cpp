// SPDX-License-Identifier: GPL-2.0
// Every way of moving bytes delivers exactly those bytes.
#include <unistd.h>

#include <atomic>
#include <cstring>

#include "guest/verbs/fixture.h"

namespace guest {
namespace {

using Transfer = Pair;

// Around one frame's room, two frames', the zero-copy threshold, and one run.
constexpr size_t kSizes[] = {1,    63,    3952,  3953,  4096,  7904,  7905,
                             8193, 16383, 16384, 65535, 65536, 65537, 300001};
constexpr size_t kGuard = 64;

class EveryOpcode : public Pair, public testing::WithParamInterface<ibv_wr_opcode> {
  protected:
    void transfer(const Qp& qp, size_t size, size_t from, size_t to) {
        const ibv_wr_opcode opcode = GetParam();
        const bool read = opcode == IBV_WR_RDMA_READ;
        const bool immediate =
            opcode == IBV_WR_SEND_WITH_IMM || opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
        const bool receives = immediate || opcode == IBV_WR_SEND;
        const Buffer& source = read ? in : out;
        const Buffer& target = read ? out : in;
        fill(source.at(from), size, mine(size));
        std::memset(target.at(to - kGuard), 0, size + 2 * kGuard);
        if (receives) {
            qp.receive({in.sge(to, size + kGuard)}, size);
        }
        channel.barrier();
        qp.post({.opcode = opcode,
                 .sges = {out.sge(read ? to : from, size)},
                 .remote = other + (read ? from : to),
                 .id = size,
                 .word = 0xabcd0123});
        EXPECT_EQ(sent.good().wr_id, size);
        if (receives) {
            const ibv_wc wc = received.good();
            EXPECT_EQ(wc.wr_id, size);
            EXPECT_EQ(wc.byte_len, size);
            EXPECT_EQ(wc.opcode, opcode == IBV_WR_RDMA_WRITE_WITH_IMM ? IBV_WC_RECV_RDMA_WITH_IMM
                                                                      : IBV_WC_RECV);
            EXPECT_EQ(wc.wc_flags, immediate ? unsigned{IBV_WC_WITH_IMM} : 0U);
            EXPECT_TRUE(!immediate || wc.imm_data == 0xabcd0123);
        }
        channel.barrier();
        EXPECT_TRUE(matches(target.at(to), size, theirs(size))) << size << " bytes to " << to;
        EXPECT_TRUE(target.is_zero(to - kGuard, kGuard) && target.is_zero(to + size, kGuard));
    }
};

TEST_P(EveryOpcode, MovesEverySizeAtAnyAlignment) {
    const Qp qp = connected();
    for (const size_t size : kSizes) {
        transfer(qp, size, 0, 4096);
        transfer(qp, size, 4093, 1001);
    }
    transfer(qp, 0, 0, 4096);
}

INSTANTIATE_TEST_SUITE_P(Transfer, EveryOpcode,
                         testing::Values(IBV_WR_SEND, IBV_WR_SEND_WITH_IMM, IBV_WR_RDMA_WRITE,
                                         IBV_WR_RDMA_WRITE_WITH_IMM, IBV_WR_RDMA_READ));

TEST_F(Transfer, GathersAndScattersAcrossRegions) {
    const Qp qp = connected();
    const Buffer small(device, 100);
    const Buffer second(device, kMiB);
    std::vector<uint8_t> whole(100 + 70000 + 90001);
    fill(whole.data(), whole.size(), mine());
    std::memcpy(small.at(), whole.data(), 100);
    std::memcpy(out.at(5), &whole[100], 70000);
    std::memcpy(second.at(4096), &whole[70100], 90001);
    qp.receive({in.sge(kMiB, 7), in.sge(0, 0), in.sge(3, 100000), in.sge(200000, 100000)});
    qp.post(
        {.sges = {small.sge(0, 100), out.sge(5, 70000), out.sge(0, 0), second.sge(4096, 90001)}});
    sent.good();
    ASSERT_EQ(received.good().byte_len, whole.size());
    std::memcpy(whole.data(), in.at(kMiB), 7);
    std::memcpy(&whole[7], in.at(3), 100000);
    std::memcpy(&whole[100007], in.at(200000), whole.size() - 100007);
    EXPECT_TRUE(matches(whole.data(), whole.size(), theirs()));
}

TEST_F(Transfer, InlineDataIsCopiedAtOnceAndNeedsNoKey) {
    const Qp qp = connected();
    uint8_t bytes[257];
    fill(bytes, 256, mine());
    const auto address = reinterpret_cast<uintptr_t>(bytes);
    const unsigned flags = IBV_SEND_SIGNALED | IBV_SEND_INLINE;
    EXPECT_EQ(qp.try_post({.sges = {{address, 257, 0}}, .flags = flags}), EINVAL);
    // With no receive posted yet, it is sent again after the bytes have changed.
    qp.post({.sges = {{address, 200, 0}, {address + 200, 56, 0}}, .flags = flags});
    std::memset(bytes, 0, sizeof(bytes));
    channel.barrier();
    qp.receive({in.sge(0, 256)});
    sent.good();
    EXPECT_EQ(received.good().byte_len, 256U);
    EXPECT_TRUE(matches(in.at(), 256, theirs()));
}

TEST_F(Transfer, UnsignalledRequestsFreeTheirSlotsAndGiveNoCompletion) {
    const Qp qp = connected();
    constexpr uint64_t kCount = 1000;
    fill(out.at(), kCount * 8, mine());
    for (uint64_t i = 1; i <= kCount; ++i) {
        const bool signalled = i % 100 == 0;
        qp.post({.opcode = IBV_WR_RDMA_WRITE,
                 .sges = {out.sge((i - 1) * 8, 8)},
                 .remote = other + (i - 1) * 8,
                 .id = i,
                 .flags = signalled ? unsigned{IBV_SEND_SIGNALED} : 0U});
        ASSERT_TRUE(!signalled || sent.good().wr_id == i);
    }
    channel.barrier();
    EXPECT_FALSE(sent.poll(0ms));
    EXPECT_TRUE(matches(in.at(), kCount * 8, theirs()));
}

TEST_F(Transfer, EmptyWritesAndReadsNeedNoKey) {
    const Qp qp = connected();
    qp.post({.opcode = IBV_WR_RDMA_WRITE, .flags = IBV_SEND_SIGNALED | IBV_SEND_INLINE});
    qp.post({.opcode = IBV_WR_RDMA_READ});
    EXPECT_EQ(sent.good().opcode, IBV_WC_RDMA_WRITE);
    EXPECT_EQ(sent.good().opcode, IBV_WC_RDMA_READ);
    channel.barrier();
}

TEST_F(Transfer, TheLastByteLandsLast) {
    const Qp qp = connected();
    constexpr size_t kLength = 200000;
    for (uint8_t round = 1; round <= 20; ++round) {
        fill(out.at(), kLength, mine(round));
        *out.at(kLength) = round;
        qp.post({.opcode = IBV_WR_RDMA_WRITE, .sges = {out.sge(0, kLength + 1)}, .remote = other});
        ASSERT_TRUE(await([&] { return std::atomic_ref(*in.at(kLength)).load() == round; }));
        ASSERT_TRUE(matches(in.at(), kLength, theirs(round)));
        sent.good();
        channel.barrier();
    }
}

TEST_F(Transfer, AtomicsReturnTheOldValueExactlyOnce) {
    const Qp qp = connected();
    constexpr uint64_t kCount = 100;
    for (uint64_t i = 0; i < kCount; ++i) {
        qp.post({.opcode = IBV_WR_ATOMIC_FETCH_AND_ADD,
                 .sges = {out.sge(8 * i, 8)},
                 .remote = other,
                 .compare_add = 3});
    }
    for (uint64_t i = 0; i < kCount; ++i) {
        EXPECT_EQ(sent.good().opcode, IBV_WC_FETCH_ADD);
        EXPECT_EQ(out.word(8 * i), 3 * i);
    }
    for (const uint64_t compare : {uint64_t{1}, 3 * kCount}) {
        qp.post({.opcode = IBV_WR_ATOMIC_CMP_AND_SWP,
                 .sges = {out.sge(0, 8)},
                 .remote = other,
                 .compare_add = compare,
                 .swap = compare + 77});
        EXPECT_EQ(sent.good().opcode, IBV_WC_COMP_SWAP);
        EXPECT_EQ(out.word(), 3 * kCount);
    }
    channel.barrier();
    EXPECT_EQ(in.word(), 3 * kCount + 77);
}

TEST_F(Transfer, AFencedWriteSendsWhatTheReadBeforeItBrought) {
    const Qp qp = connected();
    fill(in.at(), kMiB, mine());
    channel.barrier();
    qp.post({.opcode = IBV_WR_RDMA_READ, .sges = {out.sge(0, kMiB)}, .remote = other, .flags = 0});
    qp.post({.opcode = IBV_WR_RDMA_WRITE,
             .sges = {out.sge(0, kMiB)},
             .remote = other + kMiB,
             .flags = IBV_SEND_SIGNALED | IBV_SEND_FENCE});
    sent.good();
    channel.barrier();
    EXPECT_TRUE(matches(in.at(kMiB), kMiB, mine()));
}

TEST_F(Transfer, AReadNeverSeesALaterWriteOrAtomic) {
    const Qp qp = connected();
    for (const ibv_wr_opcode opcode :
         {IBV_WR_RDMA_WRITE, IBV_WR_RDMA_WRITE_WITH_IMM, IBV_WR_ATOMIC_FETCH_AND_ADD}) {
        fill(in.at(), kMiB, mine(opcode));
        qp.receive({});
        channel.barrier();
        // Both are posted before either can start.
        must(qp.move_to(IBV_QPS_SQD), "to SQD");
        qp.post({IBV_WR_RDMA_READ, {out.sge(0, kMiB)}, other});
        qp.post({.opcode = opcode,
                 .sges = {out.sge(kMiB, 8)},
                 .remote = other + (kMiB - 8),
                 .compare_add = 1});
        must(qp.move_to(IBV_QPS_RTS), "to RTS");
        sent.good();
        sent.good();
        EXPECT_TRUE(matches(out.at(), kMiB, theirs(opcode))) << opcode;
        channel.barrier();
        EXPECT_FALSE(matches(in.at(), kMiB, mine(opcode))) << opcode;
    }
}

// One CQ takes both ends' completions, and so shows their order.
TEST_F(Transfer, AWriteBesideAReadDoesNotWaitForIt) {
    const Buffer large(device, 16 * kMiB + 8);
    const Buffer copy(device, 16 * kMiB);
    const Qp qp(device, sent, sent);
    qp.ready_to_receive(qp.endpoint());
    qp.ready_to_send();
    qp.receive({});
    must(qp.move_to(IBV_QPS_SQD), "to SQD");
    qp.post({IBV_WR_RDMA_READ, {copy.sge(0, 16 * kMiB)}, large.remote()});
    qp.post({IBV_WR_RDMA_WRITE_WITH_IMM, {out.sge(0, 8)}, large.remote() + 16 * kMiB});
    must(qp.move_to(IBV_QPS_RTS), "to RTS");
    EXPECT_EQ(sent.good().opcode, IBV_WC_RECV_RDMA_WITH_IMM);
    EXPECT_EQ(sent.good().opcode, IBV_WC_RDMA_READ);
    EXPECT_EQ(sent.good().opcode, IBV_WC_RDMA_WRITE);
}

TEST_F(Transfer, AReceiveMayReachPastItsRegionIfTheMessageDoesNot) {
    const Qp qp = connected();
    constexpr size_t kLength = 100000;
    fill(out.at(), kLength, mine());
    qp.receive({in.sge(kSize - kLength, 2 * kLength)});
    channel.barrier();
    qp.post({.sges = {out.sge(0, kLength)}});
    sent.good();
    EXPECT_EQ(received.good().byte_len, kLength);
    EXPECT_TRUE(matches(in.at(kSize - kLength), kLength, theirs()));
}

TEST_F(Transfer, AQueuePairConnectsToItself) {
    const Qp qp(device, sent, received);
    qp.ready_to_receive(qp.endpoint());
    qp.ready_to_send();
    fill(out.at(), kMiB, mine());
    qp.post({.opcode = IBV_WR_RDMA_READ, .sges = {in.sge(9, kMiB)}, .remote = out.remote()});
    sent.good();
    EXPECT_TRUE(matches(in.at(9), kMiB, mine()));
}

TEST_F(Transfer, UcDropsWhatFindsNoReceiveAndCarriesOn) {
    const Qp qp = connected({.type = IBV_QPT_UC});
    const uint64_t dropped = device.counter("dropped_messages");
    channel.barrier();
    qp.post({.sges = {out.sge(0, 200000)}});
    sent.good();
    channel.barrier();
    ASSERT_TRUE(await([&] { return device.counter("dropped_messages") > dropped; }));
    qp.receive({in.sge(0, kMiB)});
    fill(out.at(), 100001, mine());
    channel.barrier();
    qp.post({.sges = {out.sge(0, 100001)}});
    sent.good();
    EXPECT_EQ(received.good().byte_len, 100001U);
    EXPECT_TRUE(matches(in.at(), 100001, theirs()));
}

TEST_F(Transfer, ADmaBufIsSentAndWritten) {
    const auto [memory, dmabuf] = DmaBuf(kSize);
    constexpr size_t kOffset = 3 * 4096 + 5;
    constexpr uint64_t kIova = 0x70000005;
    constexpr uint32_t kLength = 500000;
    EXPECT_EQ(ibv_reg_dmabuf_mr(device.pd.get(), kOffset, kSize, kIova, dmabuf.get(), 0), nullptr);
    const auto mr = own(ibv_reg_dmabuf_mr(device.pd.get(), kOffset, 2 * kLength, kIova,
                                          dmabuf.get(), kAllAccess | IBV_ACCESS_RELAXED_ORDERING),
                        ibv_dereg_mr, "ibv_reg_dmabuf_mr");
    fill(out.at(), kLength, mine());
    ASSERT_EQ(pwrite(memory.get(), out.at(), kLength, kOffset), kLength);

    const Qp qp = connected();
    qp.post({.opcode = IBV_WR_RDMA_WRITE,
             .sges = {{kIova, kLength, mr->lkey}},
             .remote = channel.exchange(Remote{kIova + kLength, mr->rkey})});
    sent.good();
    channel.barrier();
    ASSERT_EQ(pread(memory.get(), in.at(), kLength, kOffset + kLength), kLength);
    EXPECT_TRUE(matches(in.at(), kLength, theirs()));
}

using ZeroCopy = Pair;

TEST_F(ZeroCopy, IsHowLargeSendsWritesAndReadResponsesTravel) {
    const Qp qp = connected();
    for (const ibv_wr_opcode opcode : {IBV_WR_SEND, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ}) {
        const uint64_t before = device.counter("zero_copy_bytes");
        qp.receive({in.sge(0, kSize)});
        channel.barrier();
        qp.post({.opcode = opcode, .sges = {out.sge(1, kMiB + 30000)}, .remote = other + 1});
        sent.good();
        channel.barrier();
        EXPECT_EQ(device.counter("zero_copy_bytes") - before, kMiB + 30000) << opcode;
    }
}

using LargestMessage = Pair;

TEST_F(LargestMessage, AGibibyteGoesThereAndBackAndOneByteMoreIsRefused) {
    constexpr size_t kLength = 1024 * kMiB;
    const Buffer buffer(device, kLength + 1);
    const Qp qp = connected();
    const Remote remote = channel.exchange(buffer.remote());
    if (is_first()) {
        fill(buffer.at(), kLength, 1);
        qp.post({.sges = {buffer.sge(0, kLength)}});
        sent.good(300s);
        qp.post({.opcode = IBV_WR_RDMA_READ, .sges = {buffer.sge(1, kLength)}, .remote = remote});
        sent.good(300s);
        qp.post({});
        sent.good();
        EXPECT_TRUE(matches(buffer.at(1), kLength, 1));
        qp.post({.sges = {buffer.sge(0, kLength + 1)}});
        EXPECT_EQ(sent.next().status, IBV_WC_LOC_LEN_ERR);
    } else {
        qp.receive({buffer.sge(0, kLength)});
        qp.receive({});
        EXPECT_EQ(received.good(300s).byte_len, kLength);
        received.good(300s);
    }
}

using LargeRegion = Pair;

// Only the first process has the large region.
TEST_F(LargeRegion, ARegionOfSixGibibytesIsSentFromWithoutACopyAndWrittenTo) {
    constexpr size_t kGiB = 1024 * kMiB;
    const Buffer region(device, is_first() ? 6 * kGiB : kMiB,
                        kAllAccess | IBV_ACCESS_RELAXED_ORDERING);
    const Qp qp = connected();
    const Remote remote = channel.exchange(region.remote());
    // An address's bit 32 changes somewhere in each of the middle two.
    const size_t to_boundary =
        4 * kGiB - (is_first() ? region.remote() : remote).address % (4 * kGiB);
    for (const size_t at : {size_t{0}, 4 * kGiB - kMiB / 2, std::max(to_boundary, kMiB) - kMiB / 2,
                            6 * kGiB - kMiB}) {
        SCOPED_TRACE(at);
        const uint64_t copied = device.counter("copied_bytes");
        if (is_first()) {
            fill(region.at(at), kMiB, at);
            qp.post({IBV_WR_RDMA_WRITE, {region.sge(at, kMiB)}, other});
            sent.good();
        }
        channel.barrier();
        if (!is_first()) {
            EXPECT_TRUE(matches(in.at(), kMiB, at));
            fill(out.at(), kMiB, at + 1);
            qp.post({IBV_WR_RDMA_WRITE, {out.sge(0, kMiB)}, remote + at});
            qp.post({IBV_WR_RDMA_READ, {in.sge(0, kMiB)}, remote + at});
            sent.good();
            sent.good();
            EXPECT_TRUE(matches(in.at(), kMiB, at + 1));
        }
        channel.barrier();
        EXPECT_TRUE(!is_first() || matches(region.at(at), kMiB, at + 1));
        EXPECT_EQ(device.counter("copied_bytes"), copied);
    }
}

}  // namespace
}  // namespace guest
