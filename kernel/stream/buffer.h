/* SPDX-License-Identifier: GPL-2.0 */
/* A buffer: pages that descriptors may point at. They are our own, or a dma-buf's. */
#ifndef STRIX_STREAM_BUFFER_H
#define STRIX_STREAM_BUFFER_H

#include <linux/dma-mapping.h>

struct strix_buffer {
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

/* After a failure of these two, destroy the buffer. One that is all zeros is empty. */
int strix_buffer_alloc(struct strix_buffer *buffer, u32 count, enum dma_data_direction direction);
int strix_buffer_import(struct strix_buffer *buffer, u32 count, enum dma_data_direction direction,
			int fd, u64 offset);
void strix_buffer_destroy(struct strix_buffer *buffer);

int strix_buffer_map(struct strix_buffer *buffer, struct device *dev);
void strix_buffer_unmap(struct strix_buffer *buffer);
int strix_buffer_mmap(struct strix_buffer *buffer, struct vm_area_struct *vma, unsigned long first);

/* Hands a page to the controller, and returns its bus address. */
static inline dma_addr_t strix_buffer_for_device(struct strix_buffer *buffer, u32 index)
{
	if (buffer->needs_sync)
		dma_sync_single_for_device(buffer->dev, buffer->dma[index], PAGE_SIZE,
					   buffer->direction);
	return buffer->dma[index];
}

static inline void strix_buffer_for_cpu(struct strix_buffer *buffer, u32 index)
{
	if (buffer->needs_sync)
		dma_sync_single_for_cpu(buffer->dev, buffer->dma[index], PAGE_SIZE,
					buffer->direction);
}

#endif
