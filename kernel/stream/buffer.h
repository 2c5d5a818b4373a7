/* SPDX-License-Identifier: GPL-2.0 */
/* A buffer: pages that descriptors may point at. They are our own, or a dma-buf's. */
#ifndef STRIX_STREAM_BUFFER_H
#define STRIX_STREAM_BUFFER_H

#include "link/link.h"

struct strix_buffer {
	struct strix_pages pages;
	enum dma_data_direction direction;
	struct strix_dma_map map;
};

/* After a failure of these two, destroy the buffer. One that is all zeros is empty. */
int strix_buffer_alloc(struct strix_buffer *buffer, u32 count, enum dma_data_direction direction);
int strix_buffer_import(struct strix_buffer *buffer, u32 count, enum dma_data_direction direction,
			int fd, u64 offset);
void strix_buffer_destroy(struct strix_buffer *buffer);

int strix_buffer_map(struct strix_buffer *buffer, struct device *dev);
int strix_buffer_mmap(struct strix_buffer *buffer, struct vm_area_struct *vma, unsigned long first);

#endif
