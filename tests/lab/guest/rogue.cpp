// SPDX-License-Identifier: GPL-2.0
// A program that breaks the rules while its data is on the way. $ROGUE_SEED picks how.
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <fstream>
#include <random>
#include <set>
#include <thread>

#include "common/text.h"
#include "guest/verbs/fixture.h"

namespace guest {
namespace {

constexpr size_t kMessage = 256 * kKiB;
constexpr int kMessages = 8;
constexpr uint8_t kSecret = 0xfe;
// A QP whose other end has gone fails soon.
constexpr uint8_t kShortTimeout = 12;

using Range = std::pair<uintptr_t, uintptr_t>;

std::set<Range> mapped_queues() {
    std::set<Range> ranges;
    std::ifstream maps("/proc/self/maps");
    for (std::string line; std::getline(maps, line);) {
        if (lab::contains(line, "/dev/infiniband/uverbs")) {
            ranges.emplace(std::stoul(line, nullptr, 16),
                           std::stoul(line.substr(line.find('-') + 1), nullptr, 16));
        }
    }
    return ranges;
}

bool contains_secret(const Buffer& buffer, size_t size) {
    const std::vector<uint8_t> piece(8, kSecret);
    return memmem(buffer.at(), size, piece.data(), piece.size()) != nullptr;
}

class Rogue : public Pair {
  protected:
    // The same in both processes.
    static uint64_t seed() {
        const char* text = std::getenv("ROGUE_SEED");
        return text != nullptr ? lab::parse_count(text) : 1;
    }
    static void post_all(const Qp& qp, ibv_wr_opcode opcode, const Buffer& own, Remote remote) {
        for (size_t at = 0; at < kMessages * kMessage; at += kMessage) {
            qp.post({.opcode = opcode, .sges = {own.sge(at, kMessage)}, .remote = remote + at});
        }
    }

    std::mt19937_64 random{mine(seed())};
};

// The first process pulls its memory or its QP from under a transfer. From then on, what it puts
// in that memory must neither leave nor be overwritten.
TEST_F(Rogue, TakesItsMemoryBackInMidTransfer) {
    for (int round = 0; round < 12; ++round) {
        const bool own_requests = round % 2 == 0;
        const ibv_wr_opcode opcode = round / 2 % 2 == 0 ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_READ;
        Buffer memory(device, kSize, kAllAccess | IBV_ACCESS_RELAXED_ORDERING);
        const Cq cq(device);
        Qp qp(device, cq, cq, {.timeout = kShortTimeout});
        const Remote remote = channel.exchange(memory.remote());
        qp.connect(channel);
        const bool posts = own_requests == is_first();
        if (posts) {
            post_all(qp, opcode, memory, remote);
        }
        if (is_first()) {
            std::this_thread::sleep_for(std::chrono::microseconds(random() % 3000));
            if (round / 4 == 0) {
                must(ibv_dereg_mr(memory.mr.release()), "ibv_dereg_mr");
            } else if (round / 4 == 1) {
                must(ibv_destroy_qp(qp.qp.release()), "ibv_destroy_qp");
            } else {
                must(qp.move_to(IBV_QPS_RESET), "to RESET");
            }
            std::memset(memory.at(), kSecret, kSize);
        }
        for (int i = 0; posts && (!is_first() || round / 4 == 0) && i < kMessages; ++i) {
            cq.next();
        }
        channel.barrier();
        std::this_thread::sleep_for(20ms);
        EXPECT_TRUE(is_first() ? std::all_of(memory.at(), memory.at(kSize),
                                             [](uint8_t value) { return value == kSecret; })
                               : !contains_secret(memory, kSize))
            << "round " << round;
    }
}

// A valid entry with one bit flipped passes more of the kernel's checks than random bytes would.
TEST_F(Rogue, AltersItsQueuesWhileTheKernelReadsThem) {
    const Device stranger;
    const Buffer secret(stranger, kSize);
    std::memset(secret.at(), kSecret, kSize);
    const Remote their_secret = channel.exchange(secret.remote());
    other = channel.exchange(in.remote());
    for (int round = 0; round < 20; ++round) {
        const Cq cq(device);
        const std::set<Range> before = mapped_queues();
        const Qp qp(device, cq, cq, {.cap = {16, 16, 2, 2, 64}, .timeout = kShortTimeout});
        std::vector<Range> queues;
        std::ranges::set_difference(mapped_queues(), before, std::back_inserter(queues));
        ASSERT_EQ(queues.size(), 2U);
        qp.connect(channel);
        // The kernel takes nothing from a draining queue, so the entries wait to be altered.
        qp.move_to(IBV_QPS_SQD);
        const std::array opcodes{IBV_WR_RDMA_WRITE, IBV_WR_SEND, IBV_WR_RDMA_READ};
        for (int i = 0; i < 16; ++i) {
            const size_t length = 1 + random() % (64 * kKiB);
            qp.receive({in.sge(0, kMessage)});
            qp.try_post({.opcode = opcodes[random() % opcodes.size()],
                         .sges = {(random() % 32 == 0 ? secret : out).sge(0, length)},
                         .remote = random() % 32 == 0 ? their_secret : other});
        }
        for (int flips = 0; flips < 200; ++flips) {
            const Range& queue = queues[random() % 2];
            auto* byte = reinterpret_cast<volatile uint8_t*>(queue.first + random() % 2048);
            *byte = *byte ^ (1 << random() % 8);
            if (flips == round) {
                qp.move_to(IBV_QPS_RTS);
            } else if (flips > round && flips % 16 == 0) {
                qp.try_post({});
                std::this_thread::sleep_for(1ms);
            }
        }
        channel.barrier();
    }
    EXPECT_FALSE(contains_secret(in, kSize));
    EXPECT_FALSE(contains_secret(out, kSize));
    EXPECT_EQ(std::count(secret.at(), secret.at(kSize), kSecret),
              std::ssize(std::span(secret.at(), kSize)));
}

TEST_F(Rogue, ForksInMidTransfer) {
    const Qp qp = connected();
    for (uint64_t round = 0; round < 3; ++round) {
        fill(out.at(), kSize, mine(round));
        post_all(qp, IBV_WR_RDMA_WRITE, out, other);
        const pid_t child = fork();
        if (child == 0) {
            std::memset(out.at(), kSecret, kSize);
            std::memset(in.at(), kSecret, kSize);
            _exit(0);
        }
        int status = -1;
        waitpid(child, &status, 0);
        EXPECT_EQ(status, 0);
        for (int i = 0; i < kMessages; ++i) {
            sent.good();
        }
        channel.barrier();
        EXPECT_TRUE(matches(in.at(), kSize, theirs(round)));
        channel.barrier();
    }
}

// Makes objects until the device refuses, and gives them back.
template <typename T>
size_t use_up(const std::function<T*()>& make, int (*destroy)(T*)) {
    std::vector<Owned<T>> objects;
    while (T* object = make()) {
        objects.emplace_back(object, destroy);
    }
    EXPECT_EQ(errno, ENOMEM);
    const size_t count = objects.size();
    objects.clear();
    EXPECT_NE(Owned<T>(make(), destroy), nullptr) << "none came back";
    return count;
}

TEST(Exhaustion, RunsOutOfQueuePairsAndOfQueueMemory) {
    const Device device;
    const Cq cq(device);
    const ibv_device_attr limits = device.limits();
    ibv_context* context = device.context.get();
    ibv_qp_init_attr qp{nullptr, cq.cq.get(), cq.cq.get(), nullptr, {1, 1, 1, 1, 0}, IBV_QPT_RC, 0};
    const size_t qps =
        use_up<ibv_qp>([&] { return ibv_create_qp(device.pd.get(), &qp); }, ibv_destroy_qp);
    EXPECT_LE(qps, static_cast<size_t>(limits.max_qp));
    EXPECT_GE(qps + 32, static_cast<size_t>(limits.max_qp)) << "others hold only a few";
    const size_t largest =
        use_up<ibv_cq>([&] { return ibv_create_cq(context, limits.max_cqe, nullptr, nullptr, 0); },
                       ibv_destroy_cq);
    EXPECT_GT(largest, 0U);
    EXPECT_LE(largest * 64 * limits.max_cqe, sysconf(_SC_PHYS_PAGES) * 4 * kKiB / 4);
}

TEST(Exhaustion, CannotHideQueueMemoryInAChildsMappings) {
    const Device device;
    const auto make = [&, entries = device.limits().max_cqe] {
        return Owned<ibv_cq>(ibv_create_cq(device.context.get(), entries, nullptr, nullptr, 0),
                             ibv_destroy_cq);
    };
    std::vector<Owned<ibv_cq>> queues;
    while (auto queue = make()) {
        queues.push_back(std::move(queue));
    }
    ASSERT_FALSE(queues.empty());
    const pid_t child = fork();
    if (child == 0) {
        pause();
        _exit(0);
    }
    const auto resident = [&] {
        const std::string counts = lab::read_file("/proc/" + std::to_string(child) + "/statm");
        return lab::parse_count(lab::split_words(counts).at(1)) * 4 * kKiB;
    };
    EXPECT_GT(resident(), queues.size() * 64 * kMiB);
    queues.clear();
    EXPECT_LT(resident(), 32 * kMiB);
    EXPECT_NE(make(), nullptr);
    kill(child, SIGKILL);
    waitpid(child, nullptr, 0);
}

}  // namespace
}  // namespace guest
