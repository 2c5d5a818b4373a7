// SPDX-License-Identifier: GPL-2.0
// What a user makes the kernel hold is charged to that user, and leaves some for the others.
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <deque>

#include "common/text.h"
#include "guest/support/verbs.h"

namespace guest {
namespace {

// The sum of the numbers that follow `name` at the start of the text's lines.
int64_t sum(const std::string& text, const std::string& name) {
    std::optional<int64_t> total;
    for (const std::string& line : lab::split_lines(text)) {
        if (const lab::Words words = lab::split_words(line); words.size() > 1 && words[0] == name) {
            total = total.value_or(0) + static_cast<int64_t>(lab::parse_count(words[1]));
        }
    }
    if (!total) {
        fail(name.c_str(), ENOENT);
    }
    return *total;
}

class Accounting : public testing::Test {
  protected:
    static constexpr const char* kRoot = "/tmp/cgroups";

    void SetUp() override {
        mkdir(kRoot, 0755);
        lab::check(mount("none", kRoot, "cgroup2", 0, nullptr), "mounting cgroups");
        lab::write_file(std::string(kRoot) + "/cgroup.subtree_control", "+memory");
        lab::check(mkdir(cgroup.c_str(), 0755), cgroup);
    }
    void TearDown() override {
        rmdir(cgroup.c_str());
        umount(kRoot);
    }

    // Runs it in a child, which may be killed for memory.
    void in_cgroup(const std::function<void()>& work) const {
        std::fflush(stdout);
        const pid_t child = fork();
        if (child == 0) {
            lab::write_file(cgroup + "/cgroup.procs", "0");
            EXPECT_NO_THROW(work());
            std::fflush(stdout);
            _exit(HasFailure() ? 1 : 0);
        }
        int status = -1;
        waitpid(child, &status, 0);
        EXPECT_EQ(status, 0);
    }
    void limit_to(uint64_t bytes) const {
        lab::write_file(cgroup + "/memory.max", std::to_string(bytes));
    }
    int64_t charged() const { return sum(lab::read_file(cgroup + "/memory.stat"), "kernel"); }
    // All memory that is not free, a file's or a process's. Free pages move between a zone and its
    // per-CPU lists by thousands at any moment, so both counts must come from one reading.
    static int64_t allocated() {
        lab::write_file("/proc/sys/vm/stat_refresh", "1");
        const std::string zones = lab::read_file("/proc/zoneinfo");
        int64_t pages = sysconf(_SC_PHYS_PAGES);
        for (const char* name : {"nr_free_pages", "count:", "nr_file_pages", "nr_anon_pages"}) {
            pages -= sum(zones, name);
        }
        return pages * 4096;
    }

    const std::string cgroup = std::string(kRoot) + "/accounting";
};

void* anonymous(size_t size, int protection) {
    return mmap(nullptr, size, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
}

TEST_F(Accounting, ADestroyedQueuesMemoryReturnsAtOnce) {
    limit_to(64 * kMiB);
    in_cgroup([] {
        const Device device;
        for (int i = 0; i < 200; ++i) {
            const Cq cq(device, 2 * kMiB / 64);
        }
    });
}

TEST_F(Accounting, AChildsMappingsKeepNoDestroyedQueue) {
    in_cgroup([&] {
        const Device device;
        const Cq stays(device);
        const int64_t before = charged();
        std::optional<Cq> cq(std::in_place, device, 32 * kMiB / 64);
        const pid_t child = fork();
        if (child == 0) {
            pause();
            _exit(0);
        }
        EXPECT_GT(charged(), before + 31 * kMiB);
        cq.reset();
        EXPECT_TRUE(await([&] { return charged() < before + static_cast<int64_t>(4 * kMiB); }, 5s));
        EXPECT_FALSE(stays.poll(0ms)) << "only that queue was unmapped";
        kill(child, SIGKILL);
        waitpid(child, nullptr, 0);
    });
}

TEST_F(Accounting, ARegionOfADmaBufCostsInProportionToItsOwnSize) {
    in_cgroup([] {
        constexpr size_t kRegion = 16 * kKiB;
        const Device device;
        const DmaBuf buffer(64 * kMiB);
        std::vector<Owned<ibv_mr>> regions;
        int64_t before = 0;
        for (size_t i = 0; i <= 200; ++i) {
            regions.push_back(own(ibv_reg_dmabuf_mr(device.pd.get(), i * kRegion, kRegion, 0,
                                                    buffer.fd.get(), kAllAccess),
                                  ibv_dereg_mr, "ibv_reg_dmabuf_mr"));
            before = i == 0 ? allocated() : before;
        }
        EXPECT_LT(allocated() - before, static_cast<int64_t>(200 * kRegion));
    });
}

TEST_F(Accounting, RegisteringTheSamePagesAgainIsPaidForEachTime) {
    in_cgroup([&] {
        constexpr size_t kSize = 16 * kMiB;
        const Device device;
        // Small pages make the longest scatterlists.
        prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
        void* memory = anonymous(kSize, PROT_READ);
        const int64_t unpaid = allocated() - charged();
        std::vector<Owned<ibv_mr>> regions;
        while (regions.size() < 100) {
            regions.push_back(
                own(ibv_reg_mr(device.pd.get(), memory, kSize, 0), ibv_dereg_mr, "ibv_reg_mr"));
        }
        EXPECT_GT(charged(), 100 * kSize / 512);
        EXPECT_LT(allocated() - charged() - unpaid, static_cast<int64_t>(3 * kMiB));
    });
}

// A range larger than the guest's memory, in which the same pages appear again and again.
void* repeated_pages(size_t size) {
    constexpr size_t kPeriod = 16 * kMiB;
    const int file = memfd_create("pages", 0);
    lab::check(ftruncate(file, kPeriod), "sizing a memfd");
    auto* range = static_cast<char*>(anonymous(size, PROT_NONE));
    for (size_t at = 0; at < size; at += kPeriod) {
        EXPECT_NE(
            mmap(range + at, kPeriod, PROT_READ, MAP_SHARED | MAP_FIXED | MAP_POPULATE, file, 0),
            MAP_FAILED);
    }
    close(file);
    return range;
}

TEST_F(Accounting, ARegionThatCannotBeMappedIsCounted) {
    in_cgroup([&] {
        constexpr size_t kSize = 2048 * kMiB;
        const Device device;
        const uint64_t failures = device.counter("map_failures");
        void* memory = repeated_pages(kSize);
        // The list of its pages takes 4 MiB, and so would the list of their bus addresses.
        limit_to(lab::parse_count(lab::trim(lab::read_file(cgroup + "/memory.current"))) +
                 6 * kMiB);
        auto region =
            own(ibv_reg_mr(device.pd.get(), memory, kSize, 0), ibv_dereg_mr, "ibv_reg_mr");
        EXPECT_EQ(device.counter("map_failures"), failures + 1);
        EXPECT_EQ(device.counter("unmapped_mrs"), 1U);
        region.reset();
        EXPECT_EQ(device.counter("unmapped_mrs"), 0U);
    });
}

// Each of several users in turn makes objects until the device refuses. Returns their counts.
template <typename T>
std::vector<size_t> shares_of(const std::function<T*(const Device&)>& make, int (*destroy)(T*)) {
    std::deque<Device> users;
    std::vector<Owned<T>> objects;
    std::vector<size_t> shares;
    for (uid_t uid = 2001; uid <= 2004; ++uid) {
        users.push_back(Device::of_user(uid));
        const size_t before = objects.size();
        while (T* object = make(users.back())) {
            objects.emplace_back(object, destroy);
        }
        EXPECT_EQ(errno, ENOMEM);
        EXPECT_EQ(make(Device::of_user(uid)), nullptr) << "a second context got more";
        shares.push_back(objects.size() - before);
    }
    return shares;
}

TEST(Shares, OfObjectsAreLeftForEachFurtherUser) {
    const std::vector<size_t> shares = shares_of<ibv_srq>(
        [](const Device& device) {
            ibv_srq_init_attr init{.srq_context = nullptr, .attr = {1, 1, 0}};
            return ibv_create_srq(device.pd.get(), &init);
        },
        ibv_destroy_srq);
    EXPECT_EQ(shares.front(), Device().limits().max_srq);
    EXPECT_GT(shares.back(), 100U);
}

TEST(Shares, OfQueueMemoryAreLeftForEachFurtherUser) {
    const std::vector<size_t> shares = shares_of<ibv_cq>(
        [](const Device& device) {
            return ibv_create_cq(device.context.get(), 16 * kMiB / 64, nullptr, nullptr, 0);
        },
        ibv_destroy_cq);
    EXPECT_LE(shares.front() * 16 * kMiB, sysconf(_SC_PHYS_PAGES) * 4 * kKiB / 4);
    EXPECT_GT(shares.back(), 0U);
}

}  // namespace
}  // namespace guest
