/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A queue that a program may have mapped. Only the fields here are trusted: the
 * kernel keeps its own index privately, checks the other on every read, and
 * copies an entry before it looks at it. Kernel clients use the same queues.
 */
#ifndef STRIX_VERBS_QUEUE_H
#define STRIX_VERBS_QUEUE_H

#include "verbs/device.h"

struct strix_queue {
	struct strix_abi_ring *ring;	/* NULL if there is no queue */
	u32 mask;
	u32 stride;
	u32 capacity;
	u32 size;
	struct strix_user *user;
	struct strix_mapping *mapping;	/* if a program may map it */
};

int strix_queue_create(struct strix_queue *queue, struct strix_user *user, u32 capacity,
		       u32 entry_size, struct ib_udata *udata, struct strix_abi_queue *abi);
void strix_queue_destroy(struct strix_queue *queue);

static inline void *strix_queue_slot(const struct strix_queue *queue, u32 index)
{
	return (void *)(queue->ring + 1) + (size_t)(index & queue->mask) * queue->stride;
}

static inline u32 strix_queue_producer(const struct strix_queue *queue)
{
	/* Pairs with the release that published the entries. */
	return smp_load_acquire(&queue->ring->producer);
}

static inline u32 strix_queue_consumer(const struct strix_queue *queue)
{
	/* Pairs with the release that freed the slots. */
	return smp_load_acquire(&queue->ring->consumer);
}

static inline void strix_queue_publish(struct strix_queue *queue, u32 producer)
{
	/* The entries first, then the index. */
	smp_store_release(&queue->ring->producer, producer);
}

static inline void strix_queue_free_up_to(struct strix_queue *queue, u32 consumer)
{
	/* Finish reading the slots, then hand them back. */
	smp_store_release(&queue->ring->consumer, consumer);
}

/*
 * Is there an entry at @index, in a queue that has been freed up to @consumer?
 * A producer index that cannot be right leaves the queue looking empty.
 */
static inline bool strix_queue_has(const struct strix_queue *queue, u32 consumer, u32 index)
{
	u32 filled = strix_queue_producer(queue) - consumer;

	return filled <= queue->capacity && filled > index - consumer;
}

/* Asks for a doorbell. The caller must then look at the queue once more. */
static inline void strix_queue_want_doorbell(struct strix_queue *queue)
{
	/* Pairs with the producer's barrier: it sees the flag, or we see its entry. */
	smp_store_mb(queue->ring->signal, 1);
}

/* For a kernel producer, under its own lock. */
static inline bool strix_queue_full(const struct strix_queue *queue)
{
	return queue->ring->producer - strix_queue_consumer(queue) >= queue->capacity;
}

static inline bool strix_queue_needs_doorbell(const struct strix_queue *queue)
{
	/* Pairs with the barrier in strix_queue_want_doorbell(). */
	smp_mb();
	return READ_ONCE(queue->ring->signal);
}

#endif
