// SPDX-License-Identifier: GPL-2.0
// Between a process and the kernel: system calls, limits, and queues that it scribbles on.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <atomic>
#include <csignal>
#include <fstream>
#include <random>
#include <set>
#include <thread>

#include "guest/verbs/fixture.h"

namespace guest {
namespace {

using Process = Pair;

std::atomic<int> trapped_calls;

// Runs `work` in a thread whose every system call is counted instead of made.
int system_calls_of(const std::function<void()>& work) {
    static sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_rt_sigreturn, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    trapped_calls = 0;
    std::signal(SIGSYS, [](int) { ++trapped_calls; });
    std::thread([&] {
        const sock_fprog program{std::size(filter), filter};
        must(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "prctl");
        must(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program), "seccomp");
        work();
        syscall(SYS_exit, 0);
    }).join();
    return trapped_calls;
}

TEST_F(Process, PostingReceivesAndTakingCompletionsMakeNoSystemCall) {
    constexpr int kCount = 100;
    const Qp qp = connected();
    ibv_sge sge = in.sge(0, 64);
    ibv_recv_wr wr{0, nullptr, &sge, 1};
    ibv_recv_wr* bad = nullptr;
    int posted = 0;
    int polled = 0;
    EXPECT_EQ(system_calls_of([] { syscall(SYS_getpid); }), 1) << "the count itself works";
    EXPECT_EQ(system_calls_of([&] {
                  while (posted < kCount && ibv_post_recv(qp.qp.get(), &wr, &bad) == 0) {
                      ++posted;
                  }
              }),
              0);
    for (int i = 0; i < kCount; ++i) {
        qp.post({.sges = {out.sge(0, 64)}});
    }
    for (int i = 0; i < kCount; ++i) {
        sent.good();
    }
    channel.barrier();
    const auto poll = [&] {
        ibv_wc wc{};
        for (int i = 0; i < kCount; ++i) {
            polled += ibv_poll_cq(received.cq.get(), 1, &wc);
        }
    };
    EXPECT_EQ(system_calls_of(poll), 0);
    must(ibv_req_notify_cq(received.cq.get(), 0), "ibv_req_notify_cq");
    EXPECT_EQ(system_calls_of(poll), 0) << "nor does finding an armed CQ empty";
    EXPECT_EQ(posted, kCount);
    EXPECT_EQ(polled, kCount);
}

TEST_F(Process, EveryAdvertisedLimitCanBeReachedAndNotPassed) {
    const ibv_device_attr limits = device.limits();
    EXPECT_GE(limits.max_qp_wr, 16384);
    EXPECT_GE(limits.max_cqe, 262144);
    EXPECT_GE(limits.max_sge, 16);
    EXPECT_GE(limits.max_qp, 1024);
    EXPECT_GE(limits.max_mr, 65536);
    EXPECT_GE(limits.max_qp_rd_atom, 16);
    const auto wrs = static_cast<uint32_t>(limits.max_qp_wr);
    const auto sges = static_cast<uint32_t>(limits.max_sge);
    const auto create = [&](const ibv_qp_cap& cap, ibv_qp_type type = IBV_QPT_RC) {
        ibv_qp_init_attr attr{nullptr, sent.cq.get(), sent.cq.get(), nullptr, cap, type, 0};
        ibv_qp* qp = ibv_create_qp(device.pd.get(), &attr);
        return qp != nullptr ? ibv_destroy_qp(qp) : errno;
    };
    EXPECT_EQ(create({wrs, wrs, 1, 1, 0}), 0);
    EXPECT_EQ(create({1, 0, sges, sges, 1024}), 0);
    for (const ibv_qp_cap& cap : {ibv_qp_cap{wrs + 1, 1, 1, 1, 0},
                                  {1, wrs + 1, 1, 1, 0},
                                  {1, 1, sges + 1, 1, 0},
                                  {1, 1, 1, sges + 1, 0},
                                  {1, 1, 1, 1, 1025},
                                  {1, 1, ~0U, 1, ~0U}}) {
        EXPECT_EQ(create(cap), EINVAL);
    }
    EXPECT_EQ(create({1, 1, 1, 1, 0}, IBV_QPT_RAW_PACKET), EOPNOTSUPP);
    EXPECT_GE(Cq(device, limits.max_cqe).cq->cqe, limits.max_cqe);
    EXPECT_EQ(ibv_create_cq(device.context.get(), limits.max_cqe + 1, nullptr, nullptr, 0),
              nullptr);
    EXPECT_EQ(ibv_reg_mr(device.pd.get(), in.at(), 4096, IBV_ACCESS_ON_DEMAND), nullptr);
    EXPECT_EQ(errno, EOPNOTSUPP);
}

TEST_F(Process, PinnedMemoryCountsAgainstTheLimit) {
    const pid_t child = fork();
    if (child == 0) {
        constexpr uid_t kNobody = 65534;
        const Device own_device;
        const rlimit limit{kMiB, kMiB};
        void* memory =
            mmap(nullptr, kSize, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        const auto pins = [&] {
            return ibv_reg_mr(own_device.pd.get(), memory, 600 * kKiB, kAllAccess) != nullptr;
        };
        _exit(setrlimit(RLIMIT_MEMLOCK, &limit) == 0 && setuid(kNobody) == 0 && pins() && !pins() &&
                      errno == ENOMEM
                  ? 0
                  : 1);
    }
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
}

using Range = std::pair<uintptr_t, uintptr_t>;

std::set<Range> mapped_queues() {
    std::set<Range> ranges;
    std::ifstream maps("/proc/self/maps");
    for (std::string line; std::getline(maps, line);) {
        if (line.find("/dev/infiniband/uverbs") != std::string::npos) {
            ranges.emplace(std::stoul(line, nullptr, 16),
                           std::stoul(line.substr(line.find('-') + 1), nullptr, 16));
        }
    }
    return ranges;
}

// Writes mostly small numbers, which pass more of the kernel's checks than random bytes would.
void scribble(const Range& range, std::mt19937& random) {
    auto* words = reinterpret_cast<volatile uint32_t*>(range.first);
    for (size_t i = 0; i < (range.second - range.first) / 4; ++i) {
        words[i] = random() % 8 == 0 ? random() : random() % 12 * (random() % 2);
    }
    words[0] = random() % 10;  // the producer
    words[16] = 0;             // the consumer
    words[32] = 1;             // the signal
}

TEST_F(Process, GarbageInMappedQueuesHarmsNobodyElse) {
    const Qp bystander = connected();
    std::mt19937 random(mine());
    for (int round = 0; round < 30; ++round) {
        const std::set<Range> before = mapped_queues();
        const Cq cq(device, 16);
        const Qp qp(device, cq, cq, {.cap = {16, 16, 4, 4, 64}});
        const Qp neighbour(device, cq, cq, {.cap = {16, 16, 4, 4, 64}});
        qp.connect(channel);
        int scribbled = 0;
        for (const Range& range : mapped_queues()) {
            if (!before.contains(range)) {
                scribble(range, random);
                ++scribbled;
            }
        }
        ASSERT_EQ(scribbled, 5);
        // Entering each of these states makes the kernel read the queues.
        qp.move_to(IBV_QPS_RTS);
        neighbour.move_to(IBV_QPS_ERR);
        channel.barrier();
        bystander.post({.opcode = IBV_WR_RDMA_WRITE});
        sent.good();
    }
    channel.barrier();
    EXPECT_TRUE(in.is_zero(0, kSize));
}

}  // namespace
}  // namespace guest
