// SPDX-License-Identifier: GPL-2.0
#include <linux/bitmap.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>

#include "stream/accord.h"
#include "stream/opening.h"

/* A message with a slot has at least two frames, so a ring holds no more trailers than this. */
#define TX_TRAILERS	(STRIX_STREAM_TX_RING / 2)
#define RX_TRAILERS	(STRIX_STREAM_RX_RING / 2)

/* Pools cannot be swapped or reclaimed. */
#define MEMORY_SHARE	8

struct writer {
	struct list_head node;
	struct pid *process;
};

struct strix_opening *strix_opening_create(void)
{
	struct strix_opening *opening = kzalloc(sizeof(*opening), GFP_KERNEL_ACCOUNT);

	if (!opening)
		return NULL;
	kref_init(&opening->kref);
	mutex_init(&opening->tx.mutex);
	mutex_init(&opening->rx.mutex);
	mutex_init(&opening->writers_mutex);
	INIT_LIST_HEAD(&opening->writers);
	return opening;
}

static void drop_writer(struct writer *writer)
{
	list_del(&writer->node);
	put_pid(writer->process);
	kfree(writer);
}

/* Drops the writers that are gone as it passes them, so that a script's loop does not add up. */
static bool find_writer(struct strix_opening *opening)
{
	struct writer *writer, *next;

	lockdep_assert_held(&opening->writers_mutex);
	list_for_each_entry_safe(writer, next, &opening->writers, node) {
		if (writer->process == task_tgid(current))
			return true;
		if (!pid_has_task(writer->process, PIDTYPE_TGID))
			drop_writer(writer);
	}
	return false;
}

/* Both of these are about the calling process. */
bool strix_opening_has_writer(struct strix_opening *opening)
{
	guard(mutex)(&opening->writers_mutex);
	return find_writer(opening);
}

int strix_opening_add_writer(struct strix_opening *opening)
{
	struct writer *writer;

	guard(mutex)(&opening->writers_mutex);
	if (find_writer(opening))
		return 0;
	writer = kmalloc(sizeof(*writer), GFP_KERNEL_ACCOUNT);
	if (!writer)
		return -ENOMEM;
	writer->process = get_pid(task_tgid(current));
	list_add_tail(&writer->node, &opening->writers);
	return 0;
}

static void flow_empty(struct strix_flow *flow)
{
	strix_area_destroy(&flow->pool);
	strix_area_destroy(&flow->trailers);
	kvfree(flow->messages);
	flow->messages = NULL;
	bitmap_free(flow->lent);
	flow->lent = NULL;
}

static void opening_empty(struct strix_opening *opening)
{
	flow_empty(&opening->tx);
	flow_empty(&opening->rx);
}

static void opening_release(struct kref *kref)
{
	struct strix_opening *opening = container_of(kref, struct strix_opening, kref);

	while (!list_empty(&opening->writers))
		drop_writer(list_first_entry(&opening->writers, struct writer, node));
	opening_empty(opening);
	kfree(opening);
}

void strix_opening_put(struct strix_opening *opening)
{
	kref_put(&opening->kref, opening_release);
}

static int flow_make(struct strix_flow *flow, u32 slots, u32 most_trailers,
		     enum dma_data_direction direction)
{
	u32 size = roundup_pow_of_two(max(slots, 1U));

	flow->slots = slots;
	flow->mask = size - 1;
	flow->messages = kvcalloc(size, sizeof(*flow->messages), GFP_KERNEL_ACCOUNT);
	flow->lent = bitmap_zalloc(size, GFP_KERNEL_ACCOUNT);
	if (!flow->messages || !flow->lent)
		return -ENOMEM;
	return strix_area_alloc(&flow->trailers, min(size, most_trailers), direction);
}

/* These two leave the opening as it was if they fail. */
int strix_opening_make_bytes(struct strix_opening *opening, u32 header_size)
{
	int err = flow_make(&opening->tx, TX_TRAILERS, TX_TRAILERS, DMA_TO_DEVICE) ?:
		  flow_make(&opening->rx, RX_TRAILERS, RX_TRAILERS, DMA_FROM_DEVICE);

	if (err) {
		opening_empty(opening);
		return err;
	}
	opening->header_size = header_size;
	opening->rx.added = RX_TRAILERS;
	return 0;
}

static bool pool_valid(const struct strix_stream_pool *pool, u32 slot_size)
{
	if (pool->reserved || pool->slots > STRIX_STREAM_MAX_SLOTS ||
	    (u64)pool->slots * slot_size > STRIX_STREAM_MAX_POOL)
		return false;
	if (pool->flags)
		return pool->flags == STRIX_STREAM_POOL_DMABUF && pool->slots;
	return !pool->fd && !pool->offset;
}

static int pool_make(struct strix_area *area, const struct strix_stream_pool *pool, u32 slot_frames,
		     enum dma_data_direction direction)
{
	u32 count = pool->slots * slot_frames;

	if (pool->flags)
		return strix_area_import(area, count, direction, pool->fd, pool->offset);
	if (count > totalram_pages() / MEMORY_SHARE)
		return -ENOMEM;
	return strix_area_alloc(area, count, direction);
}

int strix_opening_make_pools(struct strix_opening *opening, const struct strix_stream_setup *setup)
{
	u32 frames = setup->slot_size / STRIX_STREAM_FRAME;
	int err;

	if (setup->version != STRIX_STREAM_VERSION || setup->reserved || !frames ||
	    setup->slot_size % STRIX_STREAM_FRAME || !(setup->tx.slots | setup->rx.slots) ||
	    !pool_valid(&setup->tx, setup->slot_size) || !pool_valid(&setup->rx, setup->slot_size))
		return -EINVAL;
	err = pool_make(&opening->tx.pool, &setup->tx, frames, DMA_TO_DEVICE) ?:
	      pool_make(&opening->rx.pool, &setup->rx, frames, DMA_FROM_DEVICE) ?:
	      flow_make(&opening->tx, setup->tx.slots, TX_TRAILERS, DMA_TO_DEVICE) ?:
	      flow_make(&opening->rx, setup->rx.slots, RX_TRAILERS, DMA_FROM_DEVICE);
	if (err)
		opening_empty(opening);
	else
		opening->slot_frames = frames;
	return err;
}

void strix_opening_unmap(struct strix_opening *opening)
{
	strix_area_unmap(&opening->tx.pool);
	strix_area_unmap(&opening->tx.trailers);
	strix_area_unmap(&opening->rx.pool);
	strix_area_unmap(&opening->rx.trailers);
}

int strix_opening_map(struct strix_opening *opening, struct device *dev)
{
	int err = strix_area_map(&opening->tx.pool, dev) ?:
		  strix_area_map(&opening->tx.trailers, dev) ?:
		  strix_area_map(&opening->rx.pool, dev) ?:
		  strix_area_map(&opening->rx.trailers, dev);

	if (err)
		strix_opening_unmap(opening);
	return err;
}
