/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A region: pinned pages that descriptors may point at. It is mapped for each
 * link as that comes and goes, with no more access than the zero-copy mode
 * needs. Where it is not mapped, sending copies.
 */
#ifndef STRIX_TRANSPORT_REGION_H
#define STRIX_TRANSPORT_REGION_H

#include <linux/dma-mapping.h>
#include <linux/list.h>
#include <linux/scatterlist.h>

#include "transport/wire.h"

struct dma_buf;
struct dma_buf_attachment;
struct mem_cgroup;
struct strix_peer;

enum strix_zero_copy {
	STRIX_ZERO_COPY_OFF,
	STRIX_ZERO_COPY_SEND,
	STRIX_ZERO_COPY_DIRECT,
};

/*
 * The most kernel memory that mapping a page takes. For each link that is its
 * bus address, a scatterlist entry, and an entry in the IOMMU's page table.
 */
#define STRIX_REGION_PAGE_COST \
	(STRIX_LINKS * (sizeof(dma_addr_t) + sizeof(struct scatterlist) + sizeof(u64)))

struct strix_region_map {
	dma_addr_t *dma;			/* of each page; NULL while unmapped */
	enum dma_data_direction direction;
	struct sg_table *tables;		/* one for each chunk, or a dma-buf's only one */
	u32 chunks;				/* that are mapped */
	struct dma_buf_attachment *attachment;
	bool failed;
};

struct strix_region {
	/* Set by the owner */
	void **pages;				/* kernel addresses */
	u32 count;
	bool writable;
	struct dma_buf *dmabuf;			/* if it is the whole of one; then no @pages */
	struct strix_region *parent;		/* if it uses that one's mappings, */
	u32 first_page;				/* from this page on */

	u32 claims;				/* under the peer's lock */

	/* Under the peer's map_mutex, and unused with a parent */
	struct list_head node;
	struct mem_cgroup *memcg;		/* pays for mappings, whoever makes them */
	bool unmapped;				/* counted as such */
	struct strix_region_map maps[STRIX_LINKS];
};

/* The bus address of each page, or NULL. */
static inline const dma_addr_t *strix_region_addresses(const struct strix_region *region, u32 link)
{
	const struct strix_region *mapped = region->parent ?: region;
	/* Pairs with the release in region_map(). */
	const dma_addr_t *dma = smp_load_acquire(&mapped->maps[link].dma);

	return dma ? dma + region->first_page : NULL;
}

void strix_region_add(struct strix_peer *peer, struct strix_region *region);
void strix_region_drain(struct strix_peer *peer, struct strix_region *region);
void strix_region_remove(struct strix_peer *peer, struct strix_region *region);
void strix_regions_set_link(struct strix_peer *peer, u32 link, struct device *dev);
void strix_regions_set_mode(struct strix_peer *peer, enum strix_zero_copy mode);

#endif
