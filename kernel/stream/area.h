/* SPDX-License-Identifier: GPL-2.0 */
/* An area: pages that descriptors may point at. They are our own, or a dma-buf's. */
#ifndef STRIX_STREAM_AREA_H
#define STRIX_STREAM_AREA_H

#include <linux/dma-mapping.h>

struct strix_area {
	u32 count;
	enum dma_data_direction direction;
	struct page **pages;
	struct dma_buf *dmabuf;
	unsigned long first_page;		/* of the dma-buf */

	/* While it is mapped */
	struct device *dev;
	dma_addr_t *dma;
	bool needs_sync;
	struct dma_buf_attachment *attachment;
	struct sg_table *table;
};

/* After a failure of these two, destroy the area. One that is all zeros is empty. */
int strix_area_alloc(struct strix_area *area, u32 count, enum dma_data_direction direction);
int strix_area_import(struct strix_area *area, u32 count, enum dma_data_direction direction,
		      int fd, u64 offset);
void strix_area_destroy(struct strix_area *area);

int strix_area_map(struct strix_area *area, struct device *dev);
void strix_area_unmap(struct strix_area *area);
int strix_area_mmap(struct strix_area *area, struct vm_area_struct *vma, unsigned long first);

/* Hands a page to the controller, and returns its bus address. */
static inline dma_addr_t strix_area_give(struct strix_area *area, u32 index)
{
	if (area->needs_sync)
		dma_sync_single_for_device(area->dev, area->dma[index], PAGE_SIZE, area->direction);
	return area->dma[index];
}

static inline void strix_area_take(struct strix_area *area, u32 index)
{
	if (area->needs_sync)
		dma_sync_single_for_cpu(area->dev, area->dma[index], PAGE_SIZE, area->direction);
}

#endif
