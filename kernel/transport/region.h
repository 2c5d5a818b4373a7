/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A region: pinned pages that descriptors may point at. It is mapped for
 * each link as that comes and goes. Where it is not mapped, sending copies.
 */
#ifndef STRIX_TRANSPORT_REGION_H
#define STRIX_TRANSPORT_REGION_H

#include <linux/list.h>
#include <linux/scatterlist.h>

#include "transport/wire.h"

struct dma_buf;
struct dma_buf_attachment;
struct strix_peer;

struct strix_region_map {
	dma_addr_t *dma;			/* of each page; NULL while unmapped */
	struct sg_table *table;
	struct dma_buf_attachment *attachment;
};

struct strix_region {
	/* Set by the owner */
	void **pages;				/* kernel addresses */
	u32 count;
	bool writable;
	struct dma_buf *dmabuf;			/* if the pages are its, from @first_page on */
	unsigned long first_page;

	u32 claims;				/* under the peer's lock */
	struct list_head node;			/* this and @maps: under the peer's map_mutex */
	struct strix_region_map maps[STRIX_LINKS];
};

/* The bus address of each page, or NULL. */
static inline const dma_addr_t *strix_region_addresses(const struct strix_region *region, u32 link)
{
	/* Pairs with the release in region_map(). */
	return smp_load_acquire(&region->maps[link].dma);
}

void strix_region_add(struct strix_peer *peer, struct strix_region *region);
void strix_region_remove(struct strix_peer *peer, struct strix_region *region);
void strix_regions_map(struct strix_peer *peer, u32 link, struct device *dev);
void strix_regions_unmap(struct strix_peer *peer, u32 link);

#endif
