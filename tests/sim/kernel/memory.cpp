// SPDX-License-Identifier: GPL-2.0
#include "kernel/memory.h"

#include <sanitizer/asan_interface.h>

#include <cstdlib>
#include <cstring>
#include <unordered_map>

using namespace sim;

namespace {

constexpr size_t kHostMemory = 8UL << 30;
constexpr int kUninitialized = 0xa5;
constexpr const char* kHeapBlock = "a block from kmalloc()";
constexpr const char* kVirtualBlock = "a block from vmalloc()";
constexpr const char* kPageBlock = "a block from alloc_pages()";
constexpr const char* kSinglePage = "a page";

struct Tracked {
    const char* kind;
    size_t size;
    gfp_t flags;
};

struct Page : page {
    std::shared_ptr<void> block;  // freed with the last of its pages; null for a program's
};

std::string where_allocated(const void* object) {
    void* frames[8];
    int thread = 0;
    const size_t count =
        __asan_get_alloc_stack(const_cast<void*>(object), frames, std::size(frames), &thread);
    std::string text;
    for (void* frame : std::span(frames, count)) {
        char line[256];
        __sanitizer_symbolize_pc(frame, "\n  allocated %F %L", line, sizeof(line));
        text += line;
    }
    return text;
}

struct Memory : Facility {
    std::unordered_map<const void*, Tracked> tracked;
    std::unordered_map<const void*, Page> pages;
    MemoryUse use;
    unsigned until_failure = 0;

    void check_unused() override {
        for (const auto& [object, what] : tracked) {
            fail("leak: %s, of %zu bytes, and %zu more%s", what.kind, what.size, tracked.size() - 1,
                 where_allocated(object).c_str());
        }
        for (const auto& [address, held] : pages) {
            if (held.pins != 0) {
                fail("leak: a page is still pinned");
            }
        }
    }
};

Memory& memory() {
    return this_host().facility<Memory>();
}

// Each simulation takes thousands of single pages, and ASan's allocator is slow to align them.
// These are poisoned while they wait, and keep the red zones that they came with.
std::deque<void*>& spare_pages() {
    static auto* const spare = new std::deque<void*>;
    return *spare;
}

std::shared_ptr<void> allocate_block(size_t size) {
    if (size != PAGE_SIZE) {
        return {std::aligned_alloc(PAGE_SIZE, size), std::free};
    }
    if (spare_pages().empty()) {
        spare_pages().push_back(std::aligned_alloc(PAGE_SIZE, PAGE_SIZE));
    }
    void* spare = spare_pages().front();
    spare_pages().pop_front();
    ASAN_UNPOISON_MEMORY_REGION(spare, PAGE_SIZE);
    return {spare, [](void* freed) {
                ASAN_POISON_MEMORY_REGION(freed, PAGE_SIZE);
                spare_pages().push_back(freed);
            }};
}

void* allocate_pages(size_t size, gfp_t flags, const char* kind) {
    if (size == 0 || size > kHostMemory || !may_allocate(flags)) {
        return nullptr;
    }
    size = (size + PAGE_SIZE - 1) / PAGE_SIZE * PAGE_SIZE;
    const std::shared_ptr<void> block = allocate_block(size);
    auto* start = static_cast<char*>(block.get());
    std::memset(start, (flags & __GFP_ZERO) != 0 ? 0 : kUninitialized, size);
    for (char* address = start; address != start + size; address += PAGE_SIZE) {
        memory().pages[address] = {{address, 1, 0, 0}, block};
    }
    track(start, kind, size, flags);
    return start;
}

void free_pages_at(const void* start, const char* kind) {
    const size_t size = start != nullptr ? untrack(start, kind) : 0;
    for (size_t offset = 0; offset < size; offset += PAGE_SIZE) {
        put_page(virt_to_page(static_cast<const char*>(start) + offset));
    }
}

void* page_start(const void* address) {
    return reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(address) & ~(PAGE_SIZE - 1));
}

}  // namespace

namespace sim {

void track(const void* object, const char* kind, size_t size, gfp_t flags) {
    Memory& all = memory();
    if (!all.tracked.try_emplace(object, kind, size, flags).second) {
        fail("%s is made where there already is something", kind);
    }
    all.use.total += size;
    all.use.unaccounted += (flags & __GFP_ACCOUNT) != 0 ? 0 : size;
}

size_t untrack(const void* object, const char* kind) {
    Memory& all = memory();
    const auto entry = all.tracked.extract(object);
    if (entry.empty() || std::strcmp(entry.mapped().kind, kind) != 0) {
        fail("%s is freed twice, or is something else", kind);
    }
    const Tracked& what = entry.mapped();
    all.use.total -= what.size;
    all.use.unaccounted -= (what.flags & __GFP_ACCOUNT) != 0 ? 0 : what.size;
    return what.size;
}

MemoryUse memory_use(Host& host) {
    return host.facility<Memory>().use;
}

void fail_allocation(Host& host, unsigned count) {
    host.facility<Memory>().until_failure = count;
}

bool may_allocate(gfp_t flags) {
    if ((flags & __GFP_DIRECT_RECLAIM) != 0) {
        check_may_sleep("allocating with GFP_KERNEL");
    }
    unsigned& left = memory().until_failure;
    if (left == 0 || (flags & __GFP_NOFAIL) != 0) {
        return true;
    }
    return --left != 0;
}

page* pin_page(const void* address) {
    Page& pinned = memory().pages[page_start(address)];
    pinned.address = page_start(address);
    ++pinned.references;
    ++pinned.pins;
    return &pinned;
}

void unpin_page(page* pinned) {
    if (--pinned->pins < 0) {
        fail("a page is unpinned more often than it was pinned");
    }
    put_page(pinned);
}

void put_page(page* held) {
    if (--held->references != 0) {
        return;
    }
    if (held->dma_mappings != 0) {
        fail("DMA: a page is unpinned or freed while it is mapped for a device");
    }
    const void* address = held->address;
    memory().pages.erase(address);
}

}  // namespace sim

void* kmalloc(size_t size, gfp_t flags) {
    if (size > kHostMemory || !may_allocate(flags)) {
        return nullptr;
    }
    void* block = std::malloc(size);
    std::memset(block, (flags & __GFP_ZERO) != 0 ? 0 : kUninitialized, size);
    track(block, kHeapBlock, size, flags);
    return block;
}

void kfree(const void* memory) {
    if (memory != nullptr) {
        untrack(memory, kHeapBlock);
        std::free(const_cast<void*>(memory));
    }
}

void* __vmalloc(size_t size, gfp_t flags) {
    return allocate_pages(size, flags, kVirtualBlock);
}

void vfree(const void* memory) {
    if (this_cpu().context() == Context::kTask) {
        check_may_sleep("vfree()");
    }
    free_pages_at(memory, kVirtualBlock);
}

unsigned long get_zeroed_page(gfp_t flags) {
    return reinterpret_cast<uintptr_t>(allocate_pages(PAGE_SIZE, flags | __GFP_ZERO, kSinglePage));
}

// Tests mostly get none, since single pages have ASan's red zones between them.
page* alloc_pages(gfp_t flags, unsigned order) {
    const bool fragmented = scheduler().perturb && !rng().chance(0.1);
    void* start = fragmented ? nullptr : allocate_pages(PAGE_SIZE << order, flags, kPageBlock);
    return start != nullptr ? virt_to_page(start) : nullptr;
}

void split_page(page* first, unsigned order) {
    const gfp_t flags = memory().tracked.at(first->address).flags;
    untrack(first->address, kPageBlock);
    for (size_t i = 0; i < 1U << order; ++i) {
        track(static_cast<char*>(first->address) + i * PAGE_SIZE, kSinglePage, PAGE_SIZE, flags);
    }
}

void sim_put_page(page* page) {
    free_pages_at(page->address, kSinglePage);
}

page* virt_to_page(const void* address) {
    const auto found = memory().pages.find(page_start(address));
    if (found == memory().pages.end()) {
        fail("DMA: %p is in no page that the kernel has allocated or pinned", address);
    }
    return &found->second;
}

int pin_user_pages_fast(unsigned long start, int count, unsigned /*flags*/, page** pages) {
    if (start == 0 || !may_allocate(GFP_KERNEL)) {
        return start == 0 ? -EFAULT : -ENOMEM;
    }
    for (int i = 0; i < count; ++i) {
        pages[i] = pin_page(reinterpret_cast<void*>(start + i * PAGE_SIZE));
    }
    return count;
}

void unpin_user_pages_dirty_lock(page** pages, unsigned long count, bool /*dirty*/) {
    might_sleep();
    for (page* pinned : std::span(pages, count)) {
        unpin_page(pinned);
    }
}

unsigned long totalram_pages() {
    return kHostMemory / PAGE_SIZE;
}
