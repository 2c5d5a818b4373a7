// SPDX-License-Identifier: GPL-2.0
#include <linux/bitmap.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>

#include "stream/conn.h"
#include "stream/ctx.h"

/* A message with a slot has at least two frames, so a ring holds no more trailers than this. */
#define TX_TRAILERS	(STRIX_STREAM_TX_RING / 2)
#define RX_TRAILERS	(STRIX_STREAM_RX_RING / 2)

/* Pools cannot be swapped or reclaimed. */
#define MEMORY_SHARE	8

struct writer {
	struct list_head node;
	struct pid *process;
};

struct strix_ctx *strix_ctx_create(void)
{
	struct strix_ctx *ctx = kzalloc(sizeof(*ctx), GFP_KERNEL_ACCOUNT);

	if (!ctx)
		return NULL;
	kref_init(&ctx->kref);
	mutex_init(&ctx->tx.mutex);
	mutex_init(&ctx->rx.mutex);
	mutex_init(&ctx->writers_mutex);
	INIT_LIST_HEAD(&ctx->writers);
	return ctx;
}

static void drop_writer(struct writer *writer)
{
	list_del(&writer->node);
	put_pid(writer->process);
	kfree(writer);
}

/* Drops the writers that are gone as it passes them, so that a script's loop does not add up. */
static bool find_writer(struct strix_ctx *ctx)
{
	struct writer *writer, *next;

	lockdep_assert_held(&ctx->writers_mutex);
	list_for_each_entry_safe(writer, next, &ctx->writers, node) {
		if (writer->process == task_tgid(current))
			return true;
		if (!pid_has_task(writer->process, PIDTYPE_TGID))
			drop_writer(writer);
	}
	return false;
}

/* Both of these are about the calling process. */
bool strix_ctx_has_writer(struct strix_ctx *ctx)
{
	guard(mutex)(&ctx->writers_mutex);
	return find_writer(ctx);
}

int strix_ctx_add_writer(struct strix_ctx *ctx)
{
	struct writer *writer;

	guard(mutex)(&ctx->writers_mutex);
	if (find_writer(ctx))
		return 0;
	writer = kmalloc(sizeof(*writer), GFP_KERNEL_ACCOUNT);
	if (!writer)
		return -ENOMEM;
	writer->process = get_pid(task_tgid(current));
	list_add_tail(&writer->node, &ctx->writers);
	return 0;
}

static void queue_empty(struct strix_stream_queue *queue)
{
	strix_buffer_destroy(&queue->pool);
	strix_buffer_destroy(&queue->trailers);
	kvfree(queue->messages);
	queue->messages = NULL;
	bitmap_free(queue->busy);
	queue->busy = NULL;
}

static void ctx_empty(struct strix_ctx *ctx)
{
	queue_empty(&ctx->tx);
	queue_empty(&ctx->rx);
}

static void ctx_release(struct kref *kref)
{
	struct strix_ctx *ctx = container_of(kref, struct strix_ctx, kref);

	while (!list_empty(&ctx->writers))
		drop_writer(list_first_entry(&ctx->writers, struct writer, node));
	ctx_empty(ctx);
	kfree(ctx);
}

void strix_ctx_put(struct strix_ctx *ctx)
{
	kref_put(&ctx->kref, ctx_release);
}

static int queue_make(struct strix_stream_queue *queue, u32 slots, u32 most_trailers,
		      enum dma_data_direction direction)
{
	u32 size = roundup_pow_of_two(max(slots, 1U));

	queue->slots = slots;
	queue->mask = size - 1;
	queue->messages = kvcalloc(size, sizeof(*queue->messages), GFP_KERNEL_ACCOUNT);
	queue->busy = bitmap_zalloc(size, GFP_KERNEL_ACCOUNT);
	if (!queue->messages || !queue->busy)
		return -ENOMEM;
	return strix_buffer_alloc(&queue->trailers, min(size, most_trailers), direction);
}

/* These two leave the context as it was if they fail. */
int strix_ctx_make_bytes(struct strix_ctx *ctx, u32 header_size)
{
	int err = queue_make(&ctx->tx, TX_TRAILERS, TX_TRAILERS, DMA_TO_DEVICE) ?:
		  queue_make(&ctx->rx, RX_TRAILERS, RX_TRAILERS, DMA_FROM_DEVICE);

	if (err) {
		ctx_empty(ctx);
		return err;
	}
	ctx->header_size = header_size;
	ctx->rx.added = RX_TRAILERS;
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

static int pool_make(struct strix_buffer *buffer, const struct strix_stream_pool *pool,
		     u32 slot_frames, enum dma_data_direction direction)
{
	u32 count = pool->slots * slot_frames;

	if (pool->flags)
		return strix_buffer_import(buffer, count, direction, pool->fd, pool->offset);
	if (count > totalram_pages() / MEMORY_SHARE)
		return -ENOMEM;
	return strix_buffer_alloc(buffer, count, direction);
}

int strix_ctx_make_pools(struct strix_ctx *ctx, const struct strix_stream_setup *setup)
{
	u32 frames = setup->slot_size / STRIX_STREAM_FRAME;
	int err;

	if (setup->version != STRIX_STREAM_VERSION || setup->reserved || !frames ||
	    setup->slot_size % STRIX_STREAM_FRAME || !(setup->tx.slots | setup->rx.slots) ||
	    !pool_valid(&setup->tx, setup->slot_size) || !pool_valid(&setup->rx, setup->slot_size))
		return -EINVAL;
	err = pool_make(&ctx->tx.pool, &setup->tx, frames, DMA_TO_DEVICE) ?:
	      pool_make(&ctx->rx.pool, &setup->rx, frames, DMA_FROM_DEVICE) ?:
	      queue_make(&ctx->tx, setup->tx.slots, TX_TRAILERS, DMA_TO_DEVICE) ?:
	      queue_make(&ctx->rx, setup->rx.slots, RX_TRAILERS, DMA_FROM_DEVICE);
	if (err)
		ctx_empty(ctx);
	else
		ctx->slot_frames = frames;
	return err;
}

void strix_ctx_unmap(struct strix_ctx *ctx)
{
	strix_dma_unmap(&ctx->tx.pool.map);
	strix_dma_unmap(&ctx->tx.trailers.map);
	strix_dma_unmap(&ctx->rx.pool.map);
	strix_dma_unmap(&ctx->rx.trailers.map);
}

int strix_ctx_map(struct strix_ctx *ctx, struct device *dev)
{
	int err = strix_buffer_map(&ctx->tx.pool, dev) ?:
		  strix_buffer_map(&ctx->tx.trailers, dev) ?:
		  strix_buffer_map(&ctx->rx.pool, dev) ?:
		  strix_buffer_map(&ctx->rx.trailers, dev);

	if (err)
		strix_ctx_unmap(ctx);
	return err;
}
