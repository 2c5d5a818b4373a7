// SPDX-License-Identifier: GPL-2.0
// The system calls of the stream "lab". Two processes run each test, one on each host.
#include <fcntl.h>
#include <gtest/gtest.h>
#include <linux/udmabuf.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <optional>
#include <thread>

#include "guest/support/pools.h"
#include "guest/support/verbs.h"

namespace guest {
namespace {

const std::string kNode = "/dev/strix-stream/lab";
constexpr uint32_t kBoth = STRIX_STREAM_SENT | STRIX_STREAM_RECEIVED;

int error_of(ssize_t result) {
    return result < 0 ? errno : 0;
}

int events(const lab::Fd& file, short wanted, Wait limit = kTimeout) {
    pollfd waiting{file.get(), wanted, 0};
    poll(&waiting, 1, static_cast<int>(limit.count()));
    return waiting.revents;
}

class TwoEnds : public testing::Test {
  protected:
    void TearDown() override { channel.barrier(); }
    static uint64_t mine(uint64_t n = 0) { return 2 * n + (is_first() ? 0 : 1); }
    static uint64_t theirs(uint64_t n = 0) { return mine(n) ^ 1; }

    SideChannel channel;
};

using Bytes = TwoEnds;
using Slots = TwoEnds;

TEST_F(Bytes, ANonBlockingEndWaitsForNothing) {
    char byte = 'x';
    if (!is_first()) {
        channel.barrier();
        const lab::Fd file = open_stream(kNode, O_RDWR);
        EXPECT_EQ(read(file.get(), &byte, 1), 1);
        EXPECT_EQ(write(file.get(), "yz", 2), 2);
        return;
    }
    const lab::Fd file = open_stream(kNode, O_RDWR | O_NONBLOCK);
    EXPECT_EQ(error_of(read(file.get(), &byte, 1)), EAGAIN);
    EXPECT_EQ(error_of(write(file.get(), &byte, 1)), EAGAIN);
    EXPECT_EQ(events(file, POLLIN | POLLOUT, kQuietPeriod), 0);
    channel.barrier();
    EXPECT_EQ(events(file, POLLOUT), POLLOUT);
    EXPECT_EQ(write(file.get(), &byte, 1), 1);
    EXPECT_EQ(events(file, 0), POLLHUP);
    EXPECT_EQ(error_of(write(file.get(), &byte, 1)), EPIPE);
    for (const char expected : {'y', 'z'}) {
        EXPECT_EQ(read(file.get(), &byte, 1), 1);
        EXPECT_EQ(byte, expected);
    }
    EXPECT_EQ(read(file.get(), &byte, 1), 0);
}

TEST_F(Bytes, CrossBothWaysAtOnceInPiecesOfAnySize) {
    constexpr size_t kSize = 6 * kMiB;
    const lab::Fd file = open_stream(kNode, O_RDWR);
    std::vector<uint8_t> out(kSize);
    std::vector<uint8_t> in(kSize);
    fill(out.data(), kSize, mine());
    const auto in_pieces = [&](auto call, uint8_t* data, size_t step) {
        for (size_t at = 0, size = 1; at < kSize; size = (size * step + 1) % 70001) {
            const ssize_t moved = call(file.get(), data + at, std::min(size + 1, kSize - at));
            ASSERT_GT(moved, 0) << strerror(errno);
            at += moved;
        }
    };
    std::jthread writer([&] { in_pieces(write, out.data(), 7); });
    in_pieces(read, in.data(), 3);
    EXPECT_TRUE(matches(in.data(), kSize, theirs()));
}

// The reader starts late, so that the writer also runs out of room in the middle of a record.
TEST_F(Bytes, WrittenInWholeBlocksAreReadInWholeBlocks) {
    constexpr ssize_t kRecord = 10240;
    constexpr ssize_t kSize = 1000 * kRecord;
    const lab::Fd file = open_stream(kNode, is_first() ? O_WRONLY : O_RDONLY);
    std::vector<uint8_t> data(kSize);
    if (is_first()) {
        fill(data.data(), kSize, 3);
        channel.barrier();
        for (ssize_t at = 0; at < kSize; at += kRecord) {
            ASSERT_EQ(write(file.get(), &data[at], kRecord), kRecord);
        }
        return;
    }
    channel.barrier();
    std::this_thread::sleep_for(1s);
    for (ssize_t at = 0, moved = 0; at < kSize; at += moved) {
        moved = read(file.get(), &data[at], kSize - at);
        ASSERT_GT(moved, 0) << strerror(errno);
        ASSERT_EQ(moved % 512, 0) << "at " << at;
    }
    EXPECT_TRUE(matches(data.data(), kSize, 3));
}

TEST_F(Bytes, ABadAddressLosesNothing) {
    const lab::Fd file = open_stream(kNode, O_RDWR);
    void* nowhere = mmap(nullptr, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    EXPECT_EQ(error_of(write(file.get(), nowhere, 3)), EFAULT);
    EXPECT_EQ(write(file.get(), "abc", 3), 3);
    EXPECT_EQ(error_of(read(file.get(), nowhere, 3)), EFAULT);
    char text[8]{};
    EXPECT_EQ(read(file.get(), text, sizeof(text)), 3);
    EXPECT_STREQ(text, "abc");
}

// Runs the program in a child process, which then exits, and returns its wait status.
int in_child(const std::function<void()>& program) {
    const pid_t child = lab::check(fork(), "fork");
    if (child == 0) {
        try {
            program();
        } catch (const std::exception&) {
            _exit(1);
        }
        _exit(testing::Test::HasFailure() ? 1 : 0);
    }
    int status = 0;
    lab::check(waitpid(child, &status, 0), "waitpid");
    return status;
}

void in_killed_child(const std::function<void()>& program, int signal = SIGKILL) {
    const int status = in_child([&] {
        program();
        if (!testing::Test::HasFailure()) {
            raise(signal);
        }
    });
    EXPECT_TRUE(WIFSIGNALED(status) && WTERMSIG(status) == signal) << status;
}

// The first host writes, in processes that end in various ways, and the second reads.
class Writers : public TwoEnds {
  protected:
    static constexpr size_t kSize = 600 * kKiB + 1;

    // The descriptor stays open until the process ends.
    static int open_for_good() { return lab::check(open(kNode.c_str(), O_WRONLY), kNode); }
    static void write_all(int file) {
        std::vector<uint8_t> data(kSize);
        fill(data.data(), kSize, 9);
        EXPECT_EQ(write(file, data.data(), kSize), static_cast<ssize_t>(kSize));
    }
    static void start_threads() {
        for (int i = 0; i < 4; ++i) {
            std::thread(pause).detach();
        }
    }
    static void read_all(size_t size, int error) {
        const lab::Fd file = open_stream(kNode, O_RDONLY);
        std::vector<uint8_t> data(2 * kSize);
        size_t at = 0;
        ssize_t moved = 0;
        while ((moved = read(file.get(), &data[at], data.size() - at)) > 0) {
            at += moved;
        }
        EXPECT_EQ(error_of(moved), error);
        EXPECT_EQ(at, size);
        EXPECT_TRUE(matches(data.data(), size, 9));
        EXPECT_EQ(events(file, 0), error == 0 ? POLLHUP : POLLHUP | POLLERR);
    }
    void expect_read(size_t size, int error, const std::function<void()>& writer) {
        if (is_first()) {
            writer();
        } else {
            read_all(size, error);
        }
        channel.barrier();
    }
};

TEST_F(Writers, ThatAreKilledGiveTheirBytesAndThenAnError) {
    for (const int signal : {SIGKILL, SIGTERM, SIGSEGV}) {
        SCOPED_TRACE(signal);
        expect_read(kSize, ECONNRESET, [&] {
            in_killed_child(
                [] {
                    start_threads();
                    write_all(open_for_good());
                },
                signal);
        });
    }
}

// The kernel ends the other threads with SIGKILL, and the last of them closes the files.
TEST_F(Writers, ThatExitWithoutClosingGiveEndOfFile) {
    expect_read(kSize, 0, [] {
        EXPECT_EQ(in_child([] {
                      start_threads();
                      write_all(open_for_good());
                  }),
                  0);
    });
}

TEST_F(Writers, ThatAreKilledEndAnOpeningThatOthersShare) {
    expect_read(kSize, ECONNRESET, [] {
        const lab::Fd file = open_stream(kNode, O_WRONLY);
        in_killed_child([&] { write_all(file.get()); });
        EXPECT_EQ(error_of(write(file.get(), "x", 1)), ECONNABORTED);
    });
    expect_read(kSize, ECONNRESET, [] {
        const lab::Fd other = open_stream(kNode, O_WRONLY);
        in_killed_child([] { write_all(open_for_good()); });
    });
}

TEST_F(Writers, IncludeAShellThatIsKilledBetweenItsCommands) {
    expect_read(kSize, ECONNRESET, [] {
        in_killed_child([] {
            const int file = open_for_good();
            EXPECT_EQ(in_child([&] { write_all(file); }), 0);
        });
    });
}

TEST_F(Writers, ThatAreKilledBeforeTheFirstByteGiveNoEmptyFile) {
    expect_read(0, ECONNRESET, [] {
        const lab::Fd file = open_stream(kNode, O_WRONLY);
        EXPECT_EQ(events(file, POLLOUT), POLLOUT);
        in_killed_child([] {});
    });
}

TEST_F(Writers, AreNotThoseThatHaveClosedOrOnlyInheritedTheFile) {
    expect_read(kSize, 0, [] {
        const lab::Fd file = open_stream(kNode, O_WRONLY);
        in_killed_child([] {});
        in_killed_child([&] {
            write_all(file.get());
            EXPECT_EQ(close(file.get()), 0);
        });
        in_killed_child([] {});
    });
}

TEST_F(Writers, OfPoolsThatAreKilledGiveTheirMessagesAndThenAnError) {
    constexpr size_t kSlot = 256 * kKiB;
    if (is_first()) {
        std::optional<Pools> pools;
        in_killed_child([&] {
            pools.emplace(kNode, pools_of(1, kSlot));
            fill(pools->tx(0), kSlot, 9);
            EXPECT_EQ(pools->submit(0, kSlot), 0);
            pools->reap(STRIX_STREAM_SENT);
        });
        return;
    }
    const Pools pools(kNode, pools_of(2, kSlot));
    ASSERT_EQ(pools.post_all(), 0);
    EXPECT_EQ(pools.reap(STRIX_STREAM_RECEIVED).length, kSlot);
    EXPECT_TRUE(matches(pools.rx(0), kSlot, 9));
    EXPECT_EQ(pools.reap_to_the_end(STRIX_STREAM_RECEIVED), -ECONNRESET);
    EXPECT_EQ(pools.reap_to_the_end(kBoth), -ECONNRESET);
}

TEST_F(Slots, CarryMessagesOfEveryLengthWithTheirTags) {
    constexpr size_t kSlot = 16 * kKiB;
    const std::vector<size_t> lengths{0, 1, 4095, 4096, 4097, 12289, kSlot - 1, kSlot};
    const Pools pools(kNode, pools_of(lengths.size(), kSlot));
    ASSERT_EQ(pools.post({7, 6, 5, 4, 3, 2, 1, 0}), 0);
    Pools::Messages batch;
    for (uint32_t i = 0; i < lengths.size(); ++i) {
        fill(pools.tx(i), kSlot, mine(i));
        batch.push_back({i, static_cast<uint32_t>(lengths[i]), 0, 0, ~mine(i)});
    }
    ASSERT_EQ(pools.call(STRIX_STREAM_SUBMIT_TX, batch), 0);
    for (uint32_t i = 0; i < lengths.size(); ++i) {
        const strix_stream_message message = pools.reap(STRIX_STREAM_RECEIVED);
        EXPECT_EQ(message.slot, 7 - i);
        EXPECT_EQ(message.length, lengths[i]);
        EXPECT_EQ(message.tag, ~theirs(i));
        EXPECT_EQ(message.flags, STRIX_STREAM_RECEIVED);
        EXPECT_TRUE(matches(pools.rx(message.slot), lengths[i], theirs(i)));
        EXPECT_EQ(pools.reap(STRIX_STREAM_SENT).slot, i);
    }
}

TEST_F(Slots, OfSixteenMebibytesWakeTheirOwnerOncePerMessage) {
    constexpr uint32_t kCount = 16;
    const Pools pools(kNode, pools_of(kCount, kMiB));
    const strix_stream_stats before = pools.stats();
    for (uint32_t i = 0; is_first() && i < kCount; ++i) {
        fill(pools.tx(i), kMiB, i);
        ASSERT_EQ(pools.submit(i, kMiB), 0);
    }
    ASSERT_EQ(is_first() ? 0 : pools.post_all(), 0);
    rusage start{};
    rusage end{};
    getrusage(RUSAGE_THREAD, &start);
    for (uint32_t i = 0; i < kCount; ++i) {
        const short event = is_first() ? POLLOUT : POLLIN;
        EXPECT_NE(events(pools.file, event) & event, 0);
        pools.reap(kBoth | STRIX_STREAM_DONTWAIT);
    }
    getrusage(RUSAGE_THREAD, &end);
    // Meeting the other end may wake it too.
    EXPECT_LE(end.ru_nvcsw - start.ru_nvcsw, kCount + 8);
    const strix_stream_stats after = pools.stats();
    EXPECT_LE(after.wakeups - before.wakeups, kCount + 8);
    EXPECT_EQ(is_first() ? after.tx_bytes - before.tx_bytes : after.rx_bytes - before.rx_bytes,
              kCount * kMiB);
    for (uint32_t i = 0; !is_first() && i < kCount; ++i) {
        EXPECT_TRUE(matches(pools.rx(i), kMiB, i));
    }
}

TEST_F(Slots, CanBeLargerThanARing) {
    constexpr size_t kSlot = 9 * kMiB;
    const Pools pools(kNode, pools_of(1, kSlot));
    if (is_first()) {
        fill(pools.tx(0), kSlot, 5);
        ASSERT_EQ(pools.submit(0, kSlot), 0);
        EXPECT_EQ(error_of(fsync(pools.file.get())), 0);
    } else {
        ASSERT_EQ(pools.post_all(), 0);
        EXPECT_EQ(pools.reap(kBoth).length, kSlot);
        EXPECT_TRUE(matches(pools.rx(0), kSlot, 5));
        EXPECT_EQ(pools.reap_to_the_end(kBoth), 0);
    }
}

TEST_F(Slots, RefuseBadRequestsWholeAndLoseNothing) {
    const Pools pools(kNode, pools_of(4, 8192));
    using Bad = strix_stream_message;
    for (const Bad& bad : {Bad{4, 1, 0, 0, 0}, Bad{0, 1, 0, 0, 0}, Bad{1, 8193, 0, 0, 0},
                           Bad{1, 1, 1, 0, 0}, Bad{1, 1, 0, 1, 0}, Bad{~0U, 0, 0, 0, 0}}) {
        Pools::Messages batch{{0, 0, 0, 0, 0}, bad};
        EXPECT_EQ(pools.call(STRIX_STREAM_SUBMIT_TX, batch), -EINVAL);
        EXPECT_EQ(pools.call(STRIX_STREAM_POST_RX, batch), -EINVAL);
    }
    Pools::Messages one{{0, 0, 0, 0, 0}};
    EXPECT_EQ(pools.call(STRIX_STREAM_POST_RX, one, 1), -EINVAL);
    EXPECT_EQ(pools.call(STRIX_STREAM_REAP, one, 0), -EINVAL);
    EXPECT_EQ(pools.call(STRIX_STREAM_REAP, one, kBoth | 8), -EINVAL);
    EXPECT_EQ(pools.call(STRIX_STREAM_REAP, one, kBoth | STRIX_STREAM_DONTWAIT), -EAGAIN);
    EXPECT_EQ(error_of(write(pools.file.get(), "x", 1)), EINVAL);
    EXPECT_EQ(mmap(nullptr, 5 * 8192UL, PROT_READ, MAP_SHARED, pools.file.get(), 0), MAP_FAILED);

    ASSERT_EQ(pools.post({0}), 0);
    EXPECT_EQ(pools.post({0}), -EINVAL);
    ASSERT_EQ(pools.submit(0, 5, 77), 0);
    EXPECT_EQ(events(pools.file, POLLIN) & POLLIN, POLLIN);
    const strix_stream_batch nowhere{8, 1, STRIX_STREAM_RECEIVED};
    EXPECT_EQ(error_of(ioctl(pools.file.get(), STRIX_STREAM_REAP, &nowhere)), EFAULT);
    EXPECT_EQ(pools.reap(STRIX_STREAM_RECEIVED).tag, 77U);
    EXPECT_EQ(error_of(fsync(pools.file.get())), 0);
}

TEST_F(Slots, HaveOneOwnerAndRefuseABadSetUp) {
    lab::Fd file = open_stream(kNode, O_RDWR);
    const auto set_up = [&](const std::function<void(strix_stream_setup&)>& change) {
        strix_stream_setup setup = pools_of(2, 4096);
        change(setup);
        return error_of(ioctl(file.get(), STRIX_STREAM_SETUP, &setup));
    };
    EXPECT_EQ(set_up([](auto& setup) { setup.version = 2; }), EINVAL);
    EXPECT_EQ(set_up([](auto& setup) { setup.slot_size = 0; }), EINVAL);
    EXPECT_EQ(set_up([](auto& setup) { setup.slot_size = 4097; }), EINVAL);
    EXPECT_EQ(set_up([](auto& setup) { setup.slot_size = 1 << 30; }), EINVAL);
    EXPECT_EQ(set_up([](auto& setup) { setup.rx.slots = 4097; }), EINVAL);
    EXPECT_EQ(set_up([](auto& setup) { setup.rx.flags = 2; }), EINVAL);
    EXPECT_EQ(set_up([](auto& setup) { setup.rx = {2, STRIX_STREAM_POOL_DMABUF, -1, 0, 0}; }),
              EBADF);
    {
        const lab::Fd second = open_stream(kNode, O_RDWR);
        EXPECT_EQ(set_up([](auto&) {}), EBUSY);
    }
    EXPECT_EQ(set_up([](auto& setup) { setup.slot_size = is_first() ? 4096 : 8192; }), 0);
    EXPECT_EQ(set_up([](auto&) {}), EBUSY);
    EXPECT_EQ(error_of(open(kNode.c_str(), O_RDONLY)), EBUSY);
    EXPECT_EQ(events(file, 0), POLLERR);
    strix_stream_message message{};
    const strix_stream_batch batch{reinterpret_cast<uintptr_t>(&message), 1, kBoth};
    EXPECT_EQ(error_of(ioctl(file.get(), STRIX_STREAM_REAP, &batch)), EPROTOTYPE);
}

TEST_F(Slots, ClosingOnAMessageThatHasNotGoneIsNoCleanEnd) {
    const Pools pools(kNode, pools_of(2, 4096));
    if (is_first()) {
        ASSERT_EQ(pools.submit(0, 1), 0);
        ASSERT_EQ(pools.submit(1, 1), 0);
        pools.reap(STRIX_STREAM_SENT);
    } else {
        ASSERT_EQ(pools.post({0}), 0);
        EXPECT_EQ(pools.reap_to_the_end(kBoth), -ECONNRESET);
    }
}

// As hipHostRegister does, ibv_reg_mr pins the pages for the long term.
TEST_F(Slots, CanBeRegisteredAndSentOnByRdma) {
    constexpr size_t kSlot = 256 * kKiB;
    const Device device;
    const Cq cq(device);
    const Buffer target(device, kSlot);
    const Pools pools(kNode, pools_of(1, kSlot));
    const auto mr = own(ibv_reg_mr(device.pd.get(), pools.rx(0), kSlot, kAllAccess), ibv_dereg_mr,
                        "ibv_reg_mr");
    fill(pools.tx(0), kSlot, mine());
    ASSERT_EQ(pools.post_all(), 0);
    ASSERT_EQ(pools.submit(0, kSlot), 0);
    pools.reap(STRIX_STREAM_RECEIVED);

    const Qp qp(device, cq, cq, {});
    const Remote remote = channel.exchange(target.remote());
    qp.connect(channel);
    qp.post({.opcode = IBV_WR_RDMA_WRITE,
             .sges = {{reinterpret_cast<uintptr_t>(pools.rx(0)), kSlot, mr->lkey}},
             .remote = remote});
    cq.good();
    channel.barrier();
    EXPECT_TRUE(matches(target.at(), kSlot, mine()));
}

class DmaBuf {
  public:
    static constexpr size_t kSlot = 64 * kKiB;
    static constexpr size_t kSize = 4 * kSlot + 4096;

    DmaBuf() {
        lab::check(ftruncate(memory_.get(), kSize), "ftruncate");
        lab::check(fcntl(memory_.get(), F_ADD_SEALS, F_SEAL_SHRINK), "F_ADD_SEALS");
        udmabuf_create create{static_cast<__u32>(memory_.get()), 0, 0, kSize};
        file_ = lab::Fd(lab::check(
            ioctl(open_stream("/dev/udmabuf", O_RDWR).get(), UDMABUF_CREATE, &create), "udmabuf"));
        data = static_cast<uint8_t*>(
            mmap(nullptr, kSize, PROT_READ | PROT_WRITE, MAP_SHARED, memory_.get(), 0));
    }

    // Two slots each, after a page that belongs to neither.
    strix_stream_setup pools(size_t shift = 0) const {
        strix_stream_setup setup = pools_of(2, kSlot);
        setup.tx = {2, STRIX_STREAM_POOL_DMABUF, file_.get(), 0, 4096};
        setup.rx = {2, STRIX_STREAM_POOL_DMABUF, file_.get(), 0, 4096 + 2 * kSlot + shift};
        return setup;
    }
    bool holds_only(uint8_t value) const { return std::count(data, data + kSize, value) == kSize; }

    uint8_t* data;

  private:
    lab::Fd memory_{memfd_create("pool", MFD_ALLOW_SEALING)};
    lab::Fd file_;
};

TEST_F(Slots, CanBeADmaBufWhichIsLeftAloneAfterClosing) {
    constexpr size_t kSlot = DmaBuf::kSlot;
    const DmaBuf buffer;
    EXPECT_THROW(Pools(kNode, buffer.pools(4096)), std::runtime_error);
    {
        const Pools pools(kNode, buffer.pools());
        fill(buffer.data + 4096 + kSlot, kSlot, mine());
        ASSERT_EQ(pools.post_all(), 0);
        ASSERT_EQ(pools.submit(1, kSlot), 0);
        EXPECT_EQ(pools.reap(STRIX_STREAM_RECEIVED).slot, 0U);
        EXPECT_TRUE(matches(buffer.data + 4096 + 2 * kSlot, kSlot, theirs()));
        channel.barrier();
    }
    std::memset(buffer.data, 0xee, DmaBuf::kSize);
    channel.barrier();
    std::this_thread::sleep_for(kQuietPeriod);
    EXPECT_TRUE(buffer.holds_only(0xee));
}

// These take one process, and a scenario that acts once they have said "running".
void say_running() {
    std::puts("running");
    std::fflush(stdout);
}

TEST(OneProcess, KeepsItsPoolsWhenTheStreamEnds) {
    Pools pools(kNode, pools_of(4, kMiB));
    ASSERT_EQ(pools.post_all(), 0);
    say_running();
    EXPECT_EQ(pools.reap_to_the_end(kBoth), -ENODEV);
    pools.file.reset();
    std::puts("only mapped");
    std::fflush(stdout);
    EXPECT_TRUE(await([] { return access("/tmp/stop", F_OK) == 0; }, 120s));
    fill(pools.rx(0), 4 * kMiB, 1);
    EXPECT_TRUE(matches(pools.rx(0), 4 * kMiB, 1));
}

TEST(OneProcess, GetsItsDmaBufBackFromASilentPeer) {
    const DmaBuf buffer;
    {
        const Pools pools(kNode, buffer.pools());
        ASSERT_EQ(pools.post_all(), 0);
        pools.reap(STRIX_STREAM_RECEIVED);
        say_running();
        EXPECT_EQ(pools.reap_to_the_end(kBoth), -ECONNRESET);
    }
    std::memset(buffer.data, 0xee, DmaBuf::kSize);
    std::puts("closed");
    std::fflush(stdout);
    EXPECT_TRUE(await([] { return access("/tmp/stop", F_OK) == 0; }, 120s));
    EXPECT_TRUE(buffer.holds_only(0xee));
}

TEST(OneProcess, SendsOneMessageToThatDmaBuf) {
    const Pools pools(kNode, pools_of(1, DmaBuf::kSlot));
    ASSERT_EQ(pools.submit(0, 1), 0);
    EXPECT_EQ(pools.reap_to_the_end(kBoth), -ECONNRESET);
}

TEST(OneProcess, ClosesItsDmaBufWhileAMessageTricklesIn) {
    const DmaBuf buffer;
    const Pools pools(kNode, buffer.pools());
    ASSERT_EQ(pools.post_all(), 0);
    pools.reap(STRIX_STREAM_RECEIVED);
}

TEST(OneProcess, SendsTwoMessagesFromADmaBuf) {
    const DmaBuf buffer;
    strix_stream_setup setup = buffer.pools();
    setup.rx = {};
    const Pools pools(kNode, setup);
    Pools::Messages both{{0, 1, 0, 0, 0}, {1, DmaBuf::kSlot, 0, 0, 0}};
    ASSERT_EQ(pools.call(STRIX_STREAM_SUBMIT_TX, both), 0);
    pools.reap(STRIX_STREAM_SENT);
    pools.reap(STRIX_STREAM_SENT);
}

}  // namespace
}  // namespace guest
