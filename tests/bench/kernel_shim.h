// SPDX-License-Identifier: GPL-2.0
// What transport/'s data path takes from the kernel, for one thread and a coherent controller.
#pragma once

#include "base.h"

#define container_of(pointer, type, member) ((type*)((char*)(pointer) - offsetof(type, member)))
#define smp_load_acquire(pointer) __atomic_load_n(pointer, __ATOMIC_ACQUIRE)
#define READ_ONCE(x) __atomic_load_n(&(x), __ATOMIC_RELAXED)
#define min(a, b) min_t(__typeof__((a) + (b)), a, b)
#define BIT(n) (1UL << (n))
#define __ffs __builtin_ctzl
#define PAGE_SHIFT 12
#define PAGE_SIZE BIT(PAGE_SHIFT)
#define offset_in_page(address) ((uintptr_t)(address) % PAGE_SIZE)

#define DECLARE_KFIFO(name, type, size) \
    struct {                            \
        type slots[size];               \
        u32 puts;                       \
        u32 gets;                       \
    } name
#define fifo_size(fifo) (sizeof((fifo)->slots) / sizeof((fifo)->slots[0]))
#define kfifo_is_empty(fifo) ((fifo)->puts == (fifo)->gets)
#define kfifo_reset(fifo) ((fifo)->gets = (fifo)->puts)
#define kfifo_put(fifo, value)                                           \
    ({                                                                   \
        const bool room = (fifo)->puts - (fifo)->gets < fifo_size(fifo); \
        if (room) {                                                      \
            (fifo)->slots[(fifo)->puts++ % fifo_size(fifo)] = (value);   \
        }                                                                \
        room;                                                            \
    })
#define kfifo_get(fifo, to) \
    (!kfifo_is_empty(fifo) && (*(to) = (fifo)->slots[(fifo)->gets++ % fifo_size(fifo)], true))

// Locks are taken once per pass, outside the code that is timed. Nothing sleeps or is traced.
#define guard(kind) (void)
#define DEFINE_GUARD(...)
#define lockdep_assert_held(lock) ((void)(lock))
#define wait_event(queue, condition) ((void)(condition))
#define waitqueue_active(queue) (*(queue))
#define wake_up_all(queue) ((void)(queue))
#define trace_strix_frame_sent(...) ((void)0)
#define trace_strix_frame_received(...) ((void)0)
#define dma_sync_single_for_cpu(device, address, ...) ((void)(device), (void)(address))
#define dma_sync_single_for_device dma_sync_single_for_cpu
#define tb_ring_dma_device(ring) ((void)(ring), NULL)

typedef uintptr_t dma_addr_t;
typedef int spinlock_t;
typedef int wait_queue_head_t;
enum dma_data_direction { DMA_TO_DEVICE, DMA_FROM_DEVICE };

struct device;
struct tb_nhi;
struct strix_link;
struct strix_link_sync;
struct hrtimer {};
struct mutex {};
struct napi_struct {};

struct kvec {
    void* iov_base;
    size_t iov_len;
};

struct ring_frame {
    void* buffer;
    u32 length;
    u32 kind;
};

struct list_head {
    struct list_head* after;
    struct list_head* before;
};

#define list_first_entry(list, type, member) container_of((list)->after, type, member)

static inline void list_join(struct list_head* first, struct list_head* second) {
    first->after = second;
    second->before = first;
}

static inline void INIT_LIST_HEAD(struct list_head* list) {
    list_join(list, list);
}

static inline bool list_empty(const struct list_head* list) {
    return list->after == list;
}

static inline void list_add_tail(struct list_head* node, struct list_head* list) {
    list_join(list->before, node);
    list_join(node, list);
}

static inline void list_del_init(struct list_head* node) {
    list_join(node->before, node->after);
    list_join(node, node);
}

static inline void list_move_tail(struct list_head* node, struct list_head* list) {
    list_del_init(node);
    list_add_tail(node, list);
}

static inline void list_move(struct list_head* node, struct list_head* list) {
    list_del_init(node);
    list_add_tail(node, list->after);
}

// These stand for link/link.h.
#include "link/handshake.h"
#include "link/lane.h"
