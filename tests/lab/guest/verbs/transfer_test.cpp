// SPDX-License-Identifier: GPL-2.0
// Every opcode delivers exactly its bytes, from and to real pages. The rules of ordering and of
// completions are tested in tests/sim/tests/.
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
