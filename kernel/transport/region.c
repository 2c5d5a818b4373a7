// SPDX-License-Identifier: GPL-2.0
#include <linux/dma-buf.h>
#include <linux/memcontrol.h>
#include <linux/sched/mm.h>
#include <linux/slab.h>

#include "transport/peer.h"

/* How long the last runs out of a region may take to be acknowledged before they are cancelled. */
#define DRAIN_TIMEOUT	HZ

/* Only devices that need no syncing get a mapping, and a failure is reported here. */
#define MAP_ATTRS	(DMA_ATTR_SKIP_CPU_SYNC | DMA_ATTR_NO_WARN)

/* Copying is better than having a program killed for the memory of a mapping. */
#define MAP_GFP		(GFP_KERNEL_ACCOUNT | __GFP_NOWARN | __GFP_RETRY_MAYFAIL)

/*
 * Memory is mapped a chunk at a time. The IOMMU allocates page tables without
 * sleeping, and a chunk needs few enough that reclaim can make room for another
 * try. It also keeps every segment's length far within 32 bits.
 */
#define CHUNK_PAGES	(SZ_32M >> PAGE_SHIFT)
#define CHUNK_TRIES	8

/* Lists each page's bus address. Fails if the device would see a bounce buffer instead. */
static int list_addresses(struct sg_table *table, struct device *dev, dma_addr_t *dma, u32 count)
{
	struct sg_dma_page_iter iter;
	u32 listed = 0;

	for_each_sgtable_dma_page(table, &iter, 0) {
		dma[listed] = sg_page_iter_dma_address(&iter);
		if (dma_need_sync(dev, dma[listed]))
			return -EOPNOTSUPP;
		if (++listed == count)
			return 0;
	}
	return -ERANGE;
}

static int map_chunk(struct sg_table *table, struct page **pages, u32 count, struct device *dev,
		     enum dma_data_direction direction)
{
	int err = sg_alloc_table_from_pages_segment(table, pages, count, 0,
						    (size_t)count << PAGE_SHIFT,
						    dma_get_max_seg_size(dev), MAP_GFP);

	for (u32 tries = 1; !err; tries++) {
		err = dma_map_sgtable(dev, table, direction, MAP_ATTRS);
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

static int map_memory(const struct strix_region *region, struct strix_region_map *map,
		      struct device *dev, dma_addr_t *dma)
{
	struct page **pages __free(kvfree) =
		kvmalloc_array(min_t(u32, region->count, CHUNK_PAGES), sizeof(*pages), MAP_GFP);
	int err = 0;

	map->tables = kvcalloc(DIV_ROUND_UP(region->count, CHUNK_PAGES), sizeof(*map->tables),
			       MAP_GFP);
	if (!pages || !map->tables)
		return -ENOMEM;
	for (u32 first = 0; first < region->count && !err; first += CHUNK_PAGES) {
		u32 count = min_t(u32, region->count - first, CHUNK_PAGES);
		struct sg_table *table = &map->tables[map->chunks];

		for (u32 i = 0; i < count; i++)
			pages[i] = virt_to_page(region->pages[first + i]);
		err = map_chunk(table, pages, count, dev, map->direction);
		if (err)
			break;
		map->chunks++;
		err = list_addresses(table, dev, dma + first, count);
		cond_resched();
	}
	return err;
}

/* A plain attachment allows no peer-to-peer, so the exporter keeps the buffer in system memory. */
static int map_dmabuf(const struct strix_region *region, struct strix_region_map *map,
		      struct device *dev, dma_addr_t *dma)
{
	struct dma_buf_attachment *attachment = dma_buf_attach(region->dmabuf, dev);
	struct sg_table *table;

	if (IS_ERR(attachment))
		return PTR_ERR(attachment);
	table = dma_buf_map_attachment_unlocked(attachment, map->direction);
	if (IS_ERR(table)) {
		dma_buf_detach(region->dmabuf, attachment);
		return PTR_ERR(table);
	}
	map->attachment = attachment;
	map->tables = table;
	return list_addresses(table, dev, dma, region->count);
}

/* Also undoes a mapping that failed half way, or was never made. */
static void region_unmap(struct strix_region *region, u32 link, struct device *dev)
{
	struct strix_region_map *map = &region->maps[link];

	if (map->attachment) {
		dma_buf_unmap_attachment_unlocked(map->attachment, map->tables, map->direction);
		dma_buf_detach(region->dmabuf, map->attachment);
	} else {
		for (u32 i = 0; i < map->chunks; i++) {
			dma_unmap_sgtable(dev, &map->tables[i], map->direction, MAP_ATTRS);
			sg_free_table(&map->tables[i]);
			cond_resched();
		}
		kvfree(map->tables);
	}
	kvfree(map->dma);
	*map = (struct strix_region_map){};
}

static int region_map(struct strix_region *region, u32 link, struct device *dev,
		      enum dma_data_direction direction)
{
	struct strix_region_map *map = &region->maps[link];
	dma_addr_t *dma = kvmalloc_array(region->count, sizeof(*dma), MAP_GFP);
	int err;

	if (!dma)
		return -ENOMEM;
	map->direction = direction;
	err = region->dmabuf ? map_dmabuf(region, map, dev, dma) :
			       map_memory(region, map, dev, dma);
	if (err) {
		region_unmap(region, link, dev);
		kvfree(dma);
		return err;
	}
	/* Pairs with the acquire in strix_region_addresses(). */
	smp_store_release(&map->dma, dma);
	return 0;
}

/* The controller writes only in direct placement, and only into a range of some length. */
static enum dma_data_direction access_needed(const struct strix_peer *peer,
					     const struct strix_region *region)
{
	if (peer->map_mode == STRIX_ZERO_COPY_OFF)
		return DMA_NONE;
	if (peer->map_mode == STRIX_ZERO_COPY_DIRECT && region->writable &&
	    region->count >= STRIX_DDP_MIN / PAGE_SIZE)
		return DMA_BIDIRECTIONAL;
	return DMA_TO_DEVICE;
}

static void update_counters(struct strix_peer *peer, struct strix_region *region, int err)
{
	bool unmapped = false;

	for (u32 link = 0; link < STRIX_LINKS; link++)
		unmapped |= region->maps[link].failed;
	if (!err && unmapped == region->unmapped)
		return;

	guard(spinlock_bh)(&peer->lock);
	peer->stats.map_failures += !!err;
	peer->stats.unmapped_mrs += unmapped - region->unmapped;
	region->unmapped = unmapped;
}

/* No descriptor may point into a mapping that this changes. */
static void set_access(struct strix_peer *peer, struct strix_region *region, u32 link,
		       enum dma_data_direction direction)
{
	struct strix_region_map *map = &region->maps[link];
	struct device *dev = peer->mapped_for[link];
	int err = 0;

	lockdep_assert_held(&peer->map_mutex);
	if (!dev || (map->dma && map->direction == direction))
		return;
	region_unmap(region, link, dev);
	if (direction != DMA_NONE) {
		struct mem_cgroup *previous = set_active_memcg(region->memcg);

		err = region_map(region, link, dev, direction);
		set_active_memcg(previous);
	}
	if (err)
		dev_warn_ratelimited(dev,
				     "cannot map an MR of %lu KiB (%pe), so it will be copied\n",
				     region->count * (PAGE_SIZE / SZ_1K), ERR_PTR(err));
	map->failed = err;
	update_counters(peer, region, err);
}

/* For a region without a parent. The caller's cgroup pays for its mappings. */
void strix_region_add(struct strix_peer *peer, struct strix_region *region)
{
	region->memcg = get_mem_cgroup_from_mm(current->mm);

	guard(mutex)(&peer->map_mutex);
	list_add_tail(&region->node, &peer->regions);
	for (u32 link = 0; link < STRIX_LINKS; link++)
		set_access(peer, region, link, access_needed(peer, region));
}

/*
 * Returns once no descriptor points at the region, and none will. No new
 * reference to it may be taken. The second wait ends because a ring that stalls
 * while it holds a reference is restarted.
 */
void strix_region_drain(struct strix_peer *peer, struct strix_region *region)
{
	scoped_guard(spinlock_bh, &peer->lock) {
		strix_ddp_rx_cancel(peer, NULL, region);
		if (region->refs)
			strix_peer_schedule(peer);
	}
	if (wait_event_timeout(peer->zc_released, strix_peer_refs_dropped(peer, &region->refs),
			       DRAIN_TIMEOUT))
		return;
	scoped_guard(spinlock_bh, &peer->lock)
		strix_zc_cancel(peer, NULL, region);
	strix_peer_kick(peer);
	wait_event(peer->zc_released, strix_peer_refs_dropped(peer, &region->refs));
}

/* The region, and each that has it as its parent, must have been drained. */
void strix_region_remove(struct strix_peer *peer, struct strix_region *region)
{
	guard(mutex)(&peer->map_mutex);
	list_del(&region->node);
	for (u32 link = 0; link < STRIX_LINKS; link++)
		set_access(peer, region, link, DMA_NONE);
	mem_cgroup_put(region->memcg);
}

/* Maps every region for @dev. With NULL, unmaps them: the link's rings must have stopped. */
void strix_regions_set_link(struct strix_peer *peer, u32 link, struct device *dev)
{
	struct strix_region *region;

	guard(mutex)(&peer->map_mutex);
	if (dev)
		peer->mapped_for[link] = dev;
	list_for_each_entry(region, &peer->regions, node) {
		set_access(peer, region, link, dev ? access_needed(peer, region) : DMA_NONE);
		cond_resched();
	}
	peer->mapped_for[link] = dev;
}

static bool no_descriptor_in_a_region(struct strix_peer *peer)
{
	guard(spinlock_bh)(&peer->lock);
	for (u32 lane = 0; lane < STRIX_LANES; lane++)
		if (peer->lane_io[lane].tx_refs)
			return false;
	return !peer->ddp_rx.lanes;
}

/*
 * Maps every region anew where @mode needs other access. The caller has turned
 * zero-copy off, so traffic is copied meanwhile and the rings run out of
 * descriptors that point into a region. One that stalls with some is restarted.
 */
void strix_regions_set_mode(struct strix_peer *peer, enum strix_zero_copy mode)
{
	struct strix_region *region;

	wait_event(peer->zc_released, no_descriptor_in_a_region(peer));

	guard(mutex)(&peer->map_mutex);
	peer->map_mode = mode;
	list_for_each_entry(region, &peer->regions, node) {
		for (u32 link = 0; link < STRIX_LINKS; link++)
			set_access(peer, region, link, access_needed(peer, region));
		cond_resched();
	}
}
