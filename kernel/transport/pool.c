// SPDX-License-Identifier: GPL-2.0
#include <linux/slab.h>

#include "transport/pool.h"

/* Whoever posts or receives a frame syncs it, for the one link that it uses. */
#define MAP_ATTRS	DMA_ATTR_SKIP_CPU_SYNC

/* Page by page: a host that has run for a while has no large contiguous memory. */
int strix_pool_init(struct strix_pool *pool, u32 count, enum dma_data_direction direction)
{
	BUILD_BUG_ON(PAGE_SIZE != STRIX_FRAME_SIZE);

	pool->direction = direction;
	pool->pages = kvcalloc(count, sizeof(*pool->pages), GFP_KERNEL);
	if (!pool->pages)
		return -ENOMEM;

	for (; pool->count < count; pool->count++) {
		struct strix_page *page = &pool->pages[pool->count];

		page->frame.data = (void *)get_zeroed_page(GFP_KERNEL);
		if (!page->frame.data)
			return -ENOMEM;
		page->refs = 1;
		strix_pool_put(pool, page);
	}
	return 0;
}

/* Also undoes an initialization that failed or never began. */
void strix_pool_destroy(struct strix_pool *pool)
{
	for (u32 i = 0; i < pool->count; i++) {
		WARN_ON_ONCE(pool->pages[i].refs);
		free_page((unsigned long)pool->pages[i].frame.data);
	}
	kvfree(pool->pages);
}

static void unmap_pages(struct strix_pool *pool, u32 link, struct device *dev, u32 count)
{
	for (u32 i = 0; i < count; i++)
		dma_unmap_single_attrs(dev, pool->pages[i].dma[link], STRIX_FRAME_SIZE,
				       pool->direction, MAP_ATTRS);
}

int strix_pool_map(struct strix_pool *pool, u32 link, struct device *dev)
{
	for (u32 i = 0; i < pool->count; i++) {
		struct strix_page *page = &pool->pages[i];

		page->dma[link] = dma_map_single_attrs(dev, page->frame.data, STRIX_FRAME_SIZE,
						       pool->direction, MAP_ATTRS);
		if (dma_mapping_error(dev, page->dma[link])) {
			unmap_pages(pool, link, dev, i);
			return -ENOMEM;
		}
	}
	return 0;
}

void strix_pool_unmap(struct strix_pool *pool, u32 link, struct device *dev)
{
	unmap_pages(pool, link, dev, pool->count);
}
