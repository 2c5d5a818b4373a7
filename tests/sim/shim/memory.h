// SPDX-License-Identifier: GPL-2.0
// Allocation, pages and a program's mappings. kernel/memory.cpp has the model.
#pragma once

#include "shim/sync.h"

SIM_C_BEGIN

struct page {
    void* address;
    int references;
    int pins;
    int dma_mappings;
};

void* kmalloc(size_t size, gfp_t flags);
void kfree(const void* memory);
void* __vmalloc(size_t size, gfp_t flags);
void vfree(const void* memory);
unsigned long get_zeroed_page(gfp_t flags);
struct page* alloc_pages(gfp_t flags, unsigned order);
void split_page(struct page* first, unsigned order);
// Drops the reference that allocating the page gave.
void sim_put_page(struct page* page);
struct page* virt_to_page(const void* address);
unsigned long totalram_pages(void);

#define FOLL_WRITE 0x1U
#define FOLL_LONGTERM 0x2U

int pin_user_pages_fast(unsigned long start, int count, unsigned flags, struct page** pages);
void unpin_user_pages_dirty_lock(struct page** pages, unsigned long count, bool dirty);

// All that the model knows of a process.
struct mm_struct {
    kuid_t uid;
    atomic64_t pinned_vm;
    struct mutex mmap_lock;
    int grabs;
    bool killed;
};

#define FMODE_WRITE 0x2U

struct address_space;

struct file {
    unsigned f_mode;
    struct address_space* f_mapping;
};

#define VM_DONTEXPAND 0x1UL
#define VM_DONTDUMP 0x2UL

struct vm_area_struct {
    unsigned long vm_start, vm_end, vm_pgoff, vm_flags;
    struct mm_struct* vm_mm;
    struct file* vm_file;
};

// The only files that are mapped are RDMA devices, so these two are in kernel/uverbs.cpp.
int vm_insert_page(struct vm_area_struct* vma, unsigned long address, struct page* page);
void unmap_mapping_range(struct address_space* space, s64 start, s64 size, int even_private);

SIM_C_END
