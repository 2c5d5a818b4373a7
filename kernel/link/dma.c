// SPDX-License-Identifier: GPL-2.0
/* Allocates pages for frames, and maps any pages for a controller. */
#include <linux/dma-buf.h>
#include <linux/module.h>
#include <linux/sched/mm.h>
#include <linux/slab.h>

#include "compat.h"
#include "link/link.h"

STRIX_IMPORT_DMA_BUF;

/* Each page is synced as it is given and taken. Unmapping must not undo what was read since. */
#define MAP_ATTRS	(DMA_ATTR_SKIP_CPU_SYNC | DMA_ATTR_NO_WARN)

/* A mapping that fails is better than having a program killed for its memory. */
#define MAP_GFP		(GFP_KERNEL_ACCOUNT | __GFP_NOWARN | __GFP_RETRY_MAYFAIL)

/*
 * Memory is mapped a chunk at a time. The IOMMU allocates page tables without
 * sleeping, and a chunk needs few enough that reclaim can make room for another
 * try. It also keeps every segment's length far within 32 bits.
 */
#define CHUNK_PAGES	(SZ_32M >> PAGE_SHIFT)
#define CHUNK_TRIES	8

#define HUGE_ORDER	9

/* Returns the page's address. Tries @order first, and lowers it if memory is not that contiguous. */
static void *alloc_block(gfp_t gfp, u32 *order)
{
	gfp_t quick = (gfp & ~__GFP_RETRY_MAYFAIL) | __GFP_NORETRY | __GFP_NOWARN;
	struct page *page = *order ? alloc_pages(quick | __GFP_ZERO, *order) : NULL;

	if (!page) {
		*order = 0;
		return (void *)get_zeroed_page(gfp);
	}
	split_page(page, *order);
	return page_address(page);
}

/*
 * The pages are zeroed. They come in huge pages while there are any, since an
 * IOMMU then needs one IOTLB entry for 512 frames. After a failure too, the
 * caller frees them.
 */
int strix_pages_alloc(struct strix_pages *pages, u32 count, gfp_t gfp)
{
	u32 order = HUGE_ORDER;

	BUILD_BUG_ON(PAGE_SIZE != STRIX_FRAME_SIZE);

	pages->addresses = kvcalloc(count, sizeof(*pages->addresses), gfp);
	while (pages->addresses && pages->count < count) {
		void *block;

		if (count - pages->count < BIT(order))
			order = 0;
		block = alloc_block(gfp, &order);
		if (!block)
			return -ENOMEM;
		for (u32 i = 0; i < BIT(order); i++)
			pages->addresses[pages->count++] = block + i * PAGE_SIZE;
		cond_resched();
	}
	return pages->addresses ? 0 : -ENOMEM;
}
EXPORT_SYMBOL_GPL(strix_pages_alloc);

/* A program that has mapped or pinned a page keeps it. */
void strix_pages_free(struct strix_pages *pages)
{
	for (u32 i = 0; pages->addresses && i < pages->count; i++)
		put_page(virt_to_page(pages->addresses[i]));
	kvfree(pages->addresses);
	*pages = (struct strix_pages){};
}
EXPORT_SYMBOL_GPL(strix_pages_free);

static int list_addresses(struct strix_dma_map *map, struct sg_table *table, unsigned long skip,
			  dma_addr_t *addresses, u32 count)
{
	struct sg_dma_page_iter iter;

	for_each_sgtable_dma_page(table, &iter, skip) {
		*addresses = sg_page_iter_dma_address(&iter);
		map->needs_sync |= dma_need_sync(map->dev, *addresses++);
		if (!--count)
			return 0;
	}
	return -ERANGE;
}

static int map_chunk(struct strix_dma_map *map, struct sg_table *table, struct page **pages,
		     u32 count)
{
	u32 longest = min_t(size_t, dma_get_max_seg_size(map->dev), dma_max_mapping_size(map->dev));
	int err = sg_alloc_table_from_pages_segment(table, pages, count, 0,
						    (size_t)count << PAGE_SHIFT, longest, MAP_GFP);

	for (u32 tries = 1; !err; tries++) {
		err = dma_map_sgtable(map->dev, table, map->direction, MAP_ATTRS);
		if (!err)
			return 0;
		if (err == -ENOMEM && tries < CHUNK_TRIES) {
			memalloc_retry_wait(GFP_KERNEL);
			err = 0;
		}
	}
	sg_free_table(table);
	return err;
}

static int map_memory(struct strix_dma_map *map, const struct strix_pages *pages,
		      dma_addr_t *addresses)
{
	struct page **chunk __free(kvfree) =
		kvmalloc_array(min_t(u32, pages->count, CHUNK_PAGES), sizeof(*chunk), MAP_GFP);
	int err = 0;

	map->tables = kvcalloc(DIV_ROUND_UP(pages->count, CHUNK_PAGES), sizeof(*map->tables),
			       MAP_GFP);
	if (!chunk || !map->tables)
		return -ENOMEM;
	for (u32 first = 0; first < pages->count && !err; first += CHUNK_PAGES) {
		u32 count = min_t(u32, pages->count - first, CHUNK_PAGES);

		for (u32 i = 0; i < count; i++)
			chunk[i] = virt_to_page(pages->addresses[first + i]);
		err = map_chunk(map, &map->tables[map->chunks], chunk, count) ?:
		      list_addresses(map, &map->tables[map->chunks++], 0, addresses + first, count);
		cond_resched();
	}
	return err;
}

/* A plain attachment allows no peer-to-peer, so the exporter pins the buffer in system memory. */
static int map_dmabuf(struct strix_dma_map *map, const struct strix_pages *pages,
		      dma_addr_t *addresses)
{
	struct dma_buf_attachment *attachment = dma_buf_attach(pages->dmabuf, map->dev);
	struct sg_table *table;

	if (IS_ERR(attachment))
		return PTR_ERR(attachment);
	table = dma_buf_map_attachment_unlocked(attachment, map->direction);
	if (IS_ERR(table)) {
		dma_buf_detach(pages->dmabuf, attachment);
		return PTR_ERR(table);
	}
	map->attachment = attachment;
	map->tables = table;
	return list_addresses(map, table, pages->first, addresses, pages->count);
}

void strix_dma_unmap(struct strix_dma_map *map)
{
	if (map->attachment) {
		dma_buf_unmap_attachment_unlocked(map->attachment, map->tables, map->direction);
		dma_buf_detach(map->attachment->dmabuf, map->attachment);
	} else {
		for (u32 i = 0; i < map->chunks; i++) {
			dma_unmap_sgtable(map->dev, &map->tables[i], map->direction, MAP_ATTRS);
			sg_free_table(&map->tables[i]);
			cond_resched();
		}
		kvfree(map->tables);
	}
	kvfree(map->addresses);
	*map = (struct strix_dma_map){};
}
EXPORT_SYMBOL_GPL(strix_dma_unmap);

/*
 * Without @may_bounce, pages that the device would see only through a bounce
 * buffer are refused. @map's addresses appear last, and only on success.
 */
int strix_dma_map(struct strix_dma_map *map, const struct strix_pages *pages, struct device *dev,
		  enum dma_data_direction direction, bool may_bounce)
{
	dma_addr_t *addresses;
	int err;

	if (!pages->count)
		return 0;
	addresses = kvmalloc_array(pages->count, sizeof(*addresses), MAP_GFP);
	if (!addresses)
		return -ENOMEM;
	map->dev = dev;
	map->direction = direction;
	err = pages->dmabuf ? map_dmabuf(map, pages, addresses) : map_memory(map, pages, addresses);
	if (err || (map->needs_sync && !may_bounce)) {
		strix_dma_unmap(map);
		kvfree(addresses);
		return err ?: -EOPNOTSUPP;
	}
	/* Pairs with the acquire of a reader that holds no lock against mapping. */
	smp_store_release(&map->addresses, addresses);
	return 0;
}
EXPORT_SYMBOL_GPL(strix_dma_map);
