// SPDX-License-Identifier: GPL-2.0
// What the other models and the tests need of a host's memory.
#pragma once

#include "engine/scheduler.h"
#include "shim/memory.h"

namespace sim {

// Whatever is still tracked when the module has gone is a leak.
void track(const void* object, const char* kind, size_t size = 0, gfp_t flags = 0);
// Returns its size. Fails unless it is tracked as that kind.
size_t untrack(const void* object, const char* kind);

struct MemoryUse {
    size_t total = 0;
    size_t unaccounted = 0;  // the part that no cgroup pays for
};

MemoryUse memory_use(Host& host);
// Makes the `count`th allocation from now fail, or none with 0.
void fail_allocation(Host& host, unsigned count);
// Checks the context, and says whether this is the allocation that fails.
bool may_allocate(gfp_t flags);

// A program's memory is this process's own, so a page's kernel address is the program's too.
page* pin_page(const void* address);
void unpin_page(page* pinned);
void put_page(page* held);

}  // namespace sim
