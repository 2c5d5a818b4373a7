// SPDX-License-Identifier: GPL-2.0
// The simulator itself: each of its checks fires, a seed replays, and the model keeps its rates.
#include "hardware/controller.h"
#include "kernel/memory.h"
#include "shim/deferred.h"
#include "tests/fixture.h"

namespace sim {
namespace {

template <typename Lock>
Lock lock_named(const char* name) {
    Lock lock{};
    lock.base.name = name;
    return lock;
}

// Runs a function that stands for faulty kernel code.
void run_in_kernel(void (*body)()) {
    const World world({.cables = 0});
    body();
}

void in_softirq(const std::function<void()>& body) {
    local_bh_disable();
    raise_softirq(body);
    local_bh_enable();
}

void nest(mutex& outer, mutex& inner) {
    mutex_lock(&outer);
    mutex_lock(&inner);
    mutex_unlock(&inner);
    mutex_unlock(&outer);
}

void take_locks_in_a_circle() {
    auto a = lock_named<mutex>("a");
    auto b = lock_named<mutex>("b");
    auto c = lock_named<mutex>("c");
    nest(a, b);
    nest(b, c);
    nest(c, a);
}

void share_a_lock_with_a_softirq() {
    auto lock = lock_named<spinlock_t>("shared");
    const auto take = [&] {
        spin_lock(&lock);
        spin_unlock(&lock);
    };
    in_softirq(take);
    take();
}

void share_a_lock_with_an_interrupt() {
    auto lock = lock_named<spinlock_t>("shared");
    raise_interrupt(this_cpu(), [&] {
        spin_lock(&lock);
        spin_unlock(&lock);
    });
    spend();
    spin_lock_bh(&lock);
}

void wait_for_work_under_its_lock() {
    static auto lock = lock_named<mutex>("a");
    work_struct work{[](work_struct*) {
                         mutex_lock(&lock);
                         mutex_unlock(&lock);
                     },
                     "work"};
    queue_work(sim_system_workqueue(), &work);
    flush_work(&work);
    mutex_lock(&lock);
    cancel_work_sync(&work);
}

void assert_a_lock_that_is_free() {
    const auto lock = lock_named<spinlock_t>("a");
    sim_assert_held(&lock.base);
}

void allocate_under_a_spinlock() {
    auto lock = lock_named<spinlock_t>("a");
    spin_lock(&lock);
    kmalloc(8, GFP_KERNEL);
}

void wait_for_no_waker() {
    wait_queue_head_t queue{};
    sim_wait(&queue, 0, 0);
}

// A controller of its own, with a page that is mapped for it to read.
struct Bench {
    Counts counts;
    Controller controller{this_host(), profile_named("amd"), 0, false, counts};
    Ring tx{controller, true, 1, [](const Ring::Descriptor&) {}, [] {}};
    Ring rx{controller, false, 1, [](const Ring::Descriptor&) {}, [] {}};
    void* page = reinterpret_cast<void*>(get_zeroed_page(GFP_KERNEL));
    scatterlist entry{virt_to_page(page), 0, PAGE_SIZE, 0};
    sg_table table{&entry, 1, 1};
    dma_addr_t address = map();

    dma_addr_t map() {
        dma_map_sgtable(&controller.dev, &table, DMA_TO_DEVICE, 0);
        return entry.dma_address;
    }
    void unmap() { dma_unmap_sgtable(&controller.dev, &table, DMA_TO_DEVICE, 0); }
};

void send_what_is_unmapped() {
    Bench bench;
    bench.unmap();
    bench.tx.post(bench.address, {64});
}

void unmap_what_is_being_sent() {
    Bench bench;
    bench.tx.post(bench.address, {64});
    bench.unmap();
}

void receive_into_what_is_read_only() {
    Bench bench;
    bench.rx.post(bench.address, {PAGE_SIZE});
}

void unpin_what_is_mapped() {
    device dev{};
    sg_table table{};
    pin_range(table, reinterpret_cast<uintptr_t>(&dev), sizeof(dev));
    dma_map_sgtable(&dev, &table, DMA_TO_DEVICE, 0);
    unpin_range(table);
}

void send_to_a_stopped_ring() {
    Bench bench;
    Port near(bench.controller);
    Port far(bench.controller);
    near.plug(far);
    near.paths = far.paths = {{10, 1, 10, 1}};
    bench.controller.rings = {&bench.tx, &bench.rx};
    bench.tx.start();
    bench.tx.post(bench.address, {64});
    sleep_for(kMilli);
}

void use_a_freed_page() {
    const unsigned long page = get_zeroed_page(GFP_KERNEL);
    sim_put_page(virt_to_page(reinterpret_cast<void*>(page)));
    *reinterpret_cast<volatile char*>(page) = 1;
}

void overflow() {
    volatile int most = INT32_MAX;
    most = most + 1;
}

struct Mistake {
    const char* name;
    void (*make)();
    const char* report;
};

const Mistake kMistakes[] = {
    {"LockOrder", take_locks_in_a_circle, "a is taken under c, against a -> b -> c"},
    {"SoftirqUnsafeLock", share_a_lock_with_a_softirq, "shared is taken in softirqs"},
    {"InterruptUnsafeLock", share_a_lock_with_an_interrupt, "shared is taken in interrupts"},
    {"FlushUnderLock", wait_for_work_under_its_lock, "work is taken under a"},
    {"LockNotHeld", assert_a_lock_that_is_free, "lockdep assertion: a is not held"},
    {"SleepUnderSpinlock", allocate_under_a_spinlock, "called in atomic context"},
    {"SleepInSoftirq", [] { in_softirq([] { msleep(1); }); }, "called in atomic context"},
    {"LostWakeUp", wait_for_no_waker, "hung task"},
    {"DmaUnmapped", send_what_is_unmapped, "is not mapped for this device"},
    {"DmaUnmappedEarly", unmap_what_is_being_sent, "while a descriptor points at it"},
    {"DmaWithoutAccess", receive_into_what_is_read_only, "not mapped for the device to write"},
    {"DmaUnpinned", unpin_what_is_mapped, "unpinned or freed while it is mapped"},
    {"StoppedRing", send_to_a_stopped_ring, "meets a stopped ring"},
    {"LeakedMemory", [] { kmalloc(24, GFP_KERNEL); }, "leak: a block from kmalloc.., of 24"},
    {"LeakedPin", [] { pin_page(&kMistakes); }, "leak: a page is still pinned"},
    {"UseAfterFree", use_a_freed_page, "AddressSanitizer: use-after-poison"},
    {"UndefinedBehaviour", overflow, "signed integer overflow"},
};

struct CheckDeathTest : testing::TestWithParam<Mistake> {};

TEST_P(CheckDeathTest, Fires) {
    EXPECT_DEATH(run_in_kernel(GetParam().make), GetParam().report);
}

INSTANTIATE_TEST_SUITE_P(, CheckDeathTest, testing::ValuesIn(kMistakes),
                         [](const auto& info) { return std::string(info.param.name); });

uint64_t course_of(uint64_t seed) {
    Hosts hosts({.seed = seed, .cpus = 8});
    hosts.world.set_faults({.lose = 0.02, .lose_interrupts = 0.1});
    EXPECT_TRUE(carries(hosts.a, hosts.b));
    return Timeline::get().digest();
}

TEST(Simulator, ASeedReplaysAndAnotherDiffers) {
    EXPECT_EQ(course_of(7), course_of(7));
    EXPECT_NE(course_of(7), course_of(8));
}

// Threads that add to a count in two steps lose some, unless they hold a lock.
int count_to_400(unsigned cpus, bool locked) {
    World world({.seed = 1, .cpus = cpus, .cables = 0});
    auto lock = lock_named<spinlock_t>("count");
    int count = 0;
    std::list<Thread> threads;
    for (int i = 0; i < 4; ++i) {
        threads.emplace_back(world.host(0), [&] {
            for (int step = 0; step < 100; ++step) {
                locked ? spin_lock(&lock) : void();
                const int seen = count;
                spend(20 * kMicro);
                count = seen + 1;
                locked ? spin_unlock(&lock) : void();
            }
        });
    }
    threads.clear();
    return count;
}

TEST(Simulator, TasksRaceAndLocksExclude) {
    for (const unsigned cpus : {1, 2, 16}) {
        EXPECT_LT(count_to_400(cpus, false), 400) << cpus << " CPUs";
        EXPECT_EQ(count_to_400(cpus, true), 400) << cpus << " CPUs";
    }
}

TEST(Simulator, NoTransferBeatsItsCables) {
    constexpr size_t kSize = 8 << 20;
    for (const Profile& profile : profiles()) {
        const Hosts hosts({.cables = 1, .profile = profile.name});
        const Connection connection(hosts.a, hosts.b);
        const Buffer source(hosts.a, kSize);
        const Buffer target(hosts.b, kSize);
        const Nanos start = now();
        connection.from.qp.post(Request(IBV_WR_RDMA_WRITE, {source.sge()}).at(target));
        EXPECT_EQ(connection.from.sends.next().status, IBV_WC_SUCCESS);
        EXPECT_LE(8.0 * kSize / static_cast<double>(now() - start), profile.cable_gbps);
        EXPECT_EQ(hosts.world.counts(0).frames, read_counter(hosts.a.host, "tx_frames"));
    }
}

}  // namespace
}  // namespace sim
