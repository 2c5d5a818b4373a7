// SPDX-License-Identifier: GPL-2.0
// Lists, FIFOs, xarrays and timer queues.
#pragma once

#include "shim/module/language.h"

#define LIST_HEAD(name) struct list_head name = {&name, &name}

static inline void INIT_LIST_HEAD(struct list_head* list) {
    list->next = list->prev = list;
}
static inline bool list_empty(const struct list_head* list) {
    return READ_ONCE(list->next) == list;
}
static inline void list_add(struct list_head* node, struct list_head* after) {
    WARN_ON(after->next->prev != after || node == after || node == after->next);
    *node = (struct list_head){.next = after->next, .prev = after};
    node->next->prev = after->next = node;
}
static inline void list_add_tail(struct list_head* node, struct list_head* list) {
    list_add(node, list->prev);
}
static inline void list_del(struct list_head* node) {
    WARN_ON(node->prev->next != node || node->next->prev != node);
    node->prev->next = node->next;
    node->next->prev = node->prev;
    *node = (struct list_head){};
}
static inline void list_del_init(struct list_head* node) {
    list_del(node);
    INIT_LIST_HEAD(node);
}
static inline void list_move(struct list_head* node, struct list_head* list) {
    list_del(node);
    list_add(node, list);
}
static inline void list_move_tail(struct list_head* node, struct list_head* list) {
    list_del(node);
    list_add_tail(node, list);
}

#define SIM_ENTRY(node, like, member) container_of(node, typeof(*(like)), member)
#define list_empty_careful list_empty
#define list_entry container_of
#define list_first_entry(list, type, member) container_of((list)->next, type, member)
#define list_first_entry_or_null(list, type, member) \
    (list_empty(list) ? NULL : list_first_entry(list, type, member))
// These end by comparing addresses, without naming a member of what is not an entry.
#define SIM_NODE(entry, member) ((void*)(entry) + offsetof(typeof(*(entry)), member))
#define list_for_each_entry(entry, list, member)                                            \
    for (entry = SIM_ENTRY((list)->next, entry, member); SIM_NODE(entry, member) != (list); \
         entry = SIM_ENTRY(entry->member.next, entry, member))
#define list_for_each_entry_safe(entry, following, list, member)           \
    for (entry = SIM_ENTRY((list)->next, entry, member);                   \
         SIM_NODE(entry, member) != (list) &&                              \
         (following = SIM_ENTRY(entry->member.next, entry, member), true); \
         entry = following)

struct llist_node {
    struct llist_node* next;
};
struct llist_head {
    struct llist_node* first;
};

#define init_llist_head(list) ((list)->first = NULL)
#define llist_empty(list) (READ_ONCE((list)->first) == NULL)
#define llist_del_all(list) xchg(&(list)->first, NULL)
#define llist_for_each_entry_safe(entry, following, first, member)                           \
    for (struct llist_node* sim_node = (first);                                              \
         sim_node && (entry = SIM_ENTRY(sim_node, entry, member), sim_node = sim_node->next, \
                     (void)following, true);)

static inline void llist_add(struct llist_node* node, struct llist_head* list) {
    do {
        node->next = READ_ONCE(list->first);
        sim_barrier();
    } while (cmpxchg(&list->first, node->next, node) != node->next);
}
static inline struct llist_node* llist_reverse_order(struct llist_node* node) {
    struct llist_node* reversed = NULL;
    while (node) {
        swap(node->next, reversed);
        swap(node, reversed);
    }
    return reversed;
}

#define DECLARE_KFIFO(name, type, size) \
    struct {                            \
        unsigned in, out;               \
        type items[size];               \
    } name
#define SIM_FIFO_AT(fifo, end) ((fifo)->items[(fifo)->end % ARRAY_SIZE((fifo)->items)])
#define INIT_KFIFO(fifo) kfifo_reset(&(fifo))
#define kfifo_reset(fifo) ((void)((fifo)->in = (fifo)->out = 0))
#define kfifo_len(fifo) ((fifo)->in - (fifo)->out)
#define kfifo_is_empty(fifo) (kfifo_len(fifo) == 0)
#define kfifo_is_full(fifo) (kfifo_len(fifo) >= ARRAY_SIZE((fifo)->items))
#define kfifo_skip(fifo) ((void)(fifo)->out++)
#define kfifo_put(fifo, item) \
    (!kfifo_is_full(fifo) && (SIM_FIFO_AT(fifo, in) = (item), (fifo)->in++, true))
#define kfifo_peek(fifo, item) (!kfifo_is_empty(fifo) && (*(item) = SIM_FIFO_AT(fifo, out), true))
#define kfifo_get(fifo, item) (kfifo_peek(fifo, item) && (kfifo_skip(fifo), true))

#define XA_LIMIT(least, most) ((struct xa_limit){least, most})
#define xa_limit_31b XA_LIMIT(0, INT_MAX)
#define DEFINE_XARRAY(name) struct xarray name = {.xa_lock.base = {SIM_WHERE(name)}}
#define XA_FLAGS_ALLOC 0
#define XA_FLAGS_ALLOC1 1
#define XA_FLAGS_LOCK_BH 0
#define XA_FLAGS_LOCK_IRQ 0
#define XA_FLAGS_ACCOUNT 0
#define xa_init(array) xa_init_flags(array, 0)
#define xa_init_flags(array, flags) \
    (*(array) = (struct xarray){.xa_lock.base = {SIM_WHERE(array)}, .first_index = (flags)})
#define xa_mk_value(value) ((void*)((value) << 1 | 1))
#define xa_to_value(entry) ((unsigned long)(entry) >> 1)
#define xa_find(array, index, last, filter) sim_xa_next(array, index, last)
#define xa_empty(array) ((array)->entries == NULL)
#define xa_lock_irqsave(array, flags) spin_lock_irqsave(&(array)->xa_lock, flags)
#define xa_unlock_irqrestore(array, flags) spin_unlock_irqrestore(&(array)->xa_lock, flags)
#define xa_for_each(array, index, entry) \
    for (index = 0; (entry = sim_xa_next(array, &index, ULONG_MAX)); index++)

// An xarray drops its lock to allocate, so the caller's context is what has to allow sleeping.
#define SIM_XA(kind, flags, function, array, ...) \
    ({                                            \
        if ((flags) & __GFP_DIRECT_RECLAIM) {     \
            might_sleep();                        \
        }                                         \
        guard(kind)(&(array)->xa_lock);           \
        function(array, __VA_ARGS__);             \
    })
#define xa_erase(array, index) SIM_XA(spinlock, 0, __xa_erase, array, index)
#define xa_store(array, index, entry, flags) \
    SIM_XA(spinlock, flags, __xa_store, array, index, entry, flags)
#define xa_store_bh(array, index, entry, flags) \
    SIM_XA(spinlock_bh, flags, __xa_store, array, index, entry, flags)
#define xa_insert_bh(array, index, entry, flags) \
    SIM_XA(spinlock_bh, flags, __xa_insert, array, index, entry, flags)
#define xa_alloc_cyclic_bh(array, index, entry, limit, next, flags) \
    SIM_XA(spinlock_bh, flags, __xa_alloc_cyclic, array, index, entry, limit, next, flags)

#define timerqueue_init_head(head) (*(head) = (struct timerqueue_head){})
#define timerqueue_init(node) ((node)->ticket = 0)
#define timerqueue_node_queued(node) ((node)->ticket != 0)
