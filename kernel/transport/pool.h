/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Frame buffers, mapped for every link to the peer. They belong to the peer and
 * not to a lane, so a frame can be resent on another cable, and one that has
 * arrived survives the cable that brought it.
 */
#ifndef STRIX_TRANSPORT_POOL_H
#define STRIX_TRANSPORT_POOL_H

#include <linux/dma-mapping.h>

#include "transport/wire.h"

struct strix_page {
	struct strix_frame frame;
	dma_addr_t dma[STRIX_LINKS];
	u32 refs;
};

struct strix_pool {
	struct strix_frame *free;	/* a stack, so the next page is likely in cache */
	struct strix_page *pages;
	u32 count;
	enum dma_data_direction direction;
};

int strix_pool_init(struct strix_pool *pool, u32 count, enum dma_data_direction direction);
void strix_pool_destroy(struct strix_pool *pool);
int strix_pool_map(struct strix_pool *pool, u32 link, struct device *dev);
void strix_pool_unmap(struct strix_pool *pool, u32 link, struct device *dev);

static inline struct strix_page *strix_frame_page(struct strix_frame *frame)
{
	return container_of(frame, struct strix_page, frame);
}

/* The pool must not be empty. */
static inline struct strix_page *strix_pool_get(struct strix_pool *pool)
{
	struct strix_page *page = strix_frame_page(pool->free);

	pool->free = page->frame.next;
	page->refs = 1;
	return page;
}

static inline void strix_pool_put(struct strix_pool *pool, struct strix_page *page)
{
	if (--page->refs)
		return;
	page->frame.next = pool->free;
	pool->free = &page->frame;
}

#endif
