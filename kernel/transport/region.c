// SPDX-License-Identifier: GPL-2.0
#include <linux/dma-buf.h>
#include <linux/slab.h>

#include "transport/peer.h"

/* How long the last runs out of a region may take to be acknowledged before they are cancelled. */
#define PATIENCE	HZ

/* Only devices that need no syncing get a mapping, and a failure only means copying. */
#define MAP_ATTRS	(DMA_ATTR_SKIP_CPU_SYNC | DMA_ATTR_NO_WARN)

static enum dma_data_direction direction(const struct strix_region *region)
{
	return region->writable ? DMA_BIDIRECTIONAL : DMA_TO_DEVICE;
}

static struct sg_table *map_memory(struct strix_region *region, struct device *dev)
{
	struct page **pages __free(kvfree) = kvmalloc_array(region->count, sizeof(*pages),
							    GFP_KERNEL);
	struct sg_table *table __free(kfree) = kzalloc(sizeof(*table), GFP_KERNEL);

	if (!pages || !table)
		return NULL;
	for (u32 i = 0; i < region->count; i++)
		pages[i] = virt_to_page(region->pages[i]);
	if (sg_alloc_table_from_pages_segment(table, pages, region->count, 0,
					      (size_t)region->count << PAGE_SHIFT,
					      dma_get_max_seg_size(dev), GFP_KERNEL))
		return NULL;
	if (dma_map_sgtable(dev, table, direction(region), MAP_ATTRS)) {
		sg_free_table(table);
		return NULL;
	}
	return no_free_ptr(table);
}

/* A plain attachment allows no peer-to-peer, so the exporter keeps the buffer in system memory. */
static struct sg_table *map_dmabuf(struct strix_region *region, struct strix_region_map *map,
				   struct device *dev)
{
	struct dma_buf_attachment *attachment = dma_buf_attach(region->dmabuf, dev);
	struct sg_table *table;

	if (IS_ERR(attachment))
		return NULL;
	table = dma_buf_map_attachment_unlocked(attachment, DMA_BIDIRECTIONAL);
	if (IS_ERR(table)) {
		dma_buf_detach(region->dmabuf, attachment);
		return NULL;
	}
	map->attachment = attachment;
	return table;
}

static void region_unmap(struct strix_region *region, u32 link, struct device *dev)
{
	struct strix_region_map *map = &region->maps[link];

	if (map->attachment) {
		dma_buf_unmap_attachment_unlocked(map->attachment, map->table, DMA_BIDIRECTIONAL);
		dma_buf_detach(region->dmabuf, map->attachment);
	} else if (map->table) {
		dma_unmap_sgtable(dev, map->table, direction(region), MAP_ATTRS);
		sg_free_table(map->table);
		kfree(map->table);
	}
	kvfree(map->dma);
	*map = (struct strix_region_map){};
}

/* Lists each page's bus address. Fails if the device would see a bounce buffer instead. */
static bool list_addresses(struct strix_region *region, struct sg_table *table, struct device *dev,
			   dma_addr_t *dma)
{
	struct sg_dma_page_iter iter;
	u32 count = 0;

	for_each_sgtable_dma_page(table, &iter, region->first_page) {
		dma[count] = sg_page_iter_dma_address(&iter);
		if (dma_need_sync(dev, dma[count]))
			return false;
		if (++count == region->count)
			return true;
	}
	return false;
}

static void region_map(struct strix_region *region, u32 link, struct device *dev)
{
	struct strix_region_map *map = &region->maps[link];
	dma_addr_t *dma;

	dma = kvmalloc_array(region->count, sizeof(*dma), GFP_KERNEL_ACCOUNT | __GFP_NOWARN);
	if (!dma)
		return;
	map->table = region->dmabuf ? map_dmabuf(region, map, dev) : map_memory(region, dev);
	if (!map->table || !list_addresses(region, map->table, dev, dma)) {
		region_unmap(region, link, dev);
		kvfree(dma);
		return;
	}
	/* Pairs with the acquire in strix_region_addresses(). */
	smp_store_release(&map->dma, dma);
}

void strix_region_add(struct strix_peer *peer, struct strix_region *region)
{
	guard(mutex)(&peer->map_mutex);
	list_add_tail(&region->node, &peer->regions);
	for (u32 link = 0; link < STRIX_LINKS; link++)
		if (peer->mapped_for[link])
			region_map(region, link, peer->mapped_for[link]);
}

/*
 * Returns once no descriptor points at the region, and none will. Nothing new
 * may be lent from it. The second wait ends because a ring that stalls with a
 * claim in it is restarted.
 */
void strix_region_remove(struct strix_peer *peer, struct strix_region *region)
{
	scoped_guard(spinlock_bh, &peer->lock) {
		strix_landing_recall(peer, NULL, region);
		if (region->claims)
			strix_peer_schedule(peer);
	}
	if (!wait_event_timeout(peer->returned, strix_peer_unclaimed(peer, &region->claims),
				PATIENCE)) {
		scoped_guard(spinlock_bh, &peer->lock)
			strix_cargo_recall(peer, NULL, region);
		strix_peer_kick(peer);
		wait_event(peer->returned, strix_peer_unclaimed(peer, &region->claims));
	}

	guard(mutex)(&peer->map_mutex);
	list_del(&region->node);
	for (u32 link = 0; link < STRIX_LINKS; link++)
		region_unmap(region, link, peer->mapped_for[link]);
}

void strix_regions_map(struct strix_peer *peer, u32 link, struct device *dev)
{
	struct strix_region *region;

	guard(mutex)(&peer->map_mutex);
	peer->mapped_for[link] = dev;
	list_for_each_entry(region, &peer->regions, node) {
		region_map(region, link, dev);
		cond_resched();
	}
}

/* The link's rings must have stopped. */
void strix_regions_unmap(struct strix_peer *peer, u32 link)
{
	struct strix_region *region;

	guard(mutex)(&peer->map_mutex);
	list_for_each_entry(region, &peer->regions, node) {
		region_unmap(region, link, peer->mapped_for[link]);
		cond_resched();
	}
	peer->mapped_for[link] = NULL;
}
