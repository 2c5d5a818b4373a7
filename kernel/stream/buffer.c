// SPDX-License-Identifier: GPL-2.0
#include <linux/dma-buf.h>
#include <linux/mm.h>
#include <linux/module.h>

#include "compat.h"
#include "stream/buffer.h"

STRIX_IMPORT_DMA_BUF;

int strix_buffer_alloc(struct strix_buffer *buffer, u32 count, enum dma_data_direction direction)
{
	buffer->direction = direction;
	return strix_pages_alloc(&buffer->pages, count,
				 GFP_KERNEL_ACCOUNT | __GFP_RETRY_MAYFAIL | __GFP_NOWARN);
}

int strix_buffer_import(struct strix_buffer *buffer, u32 count, enum dma_data_direction direction,
			int fd, u64 offset)
{
	struct dma_buf *dmabuf = dma_buf_get(fd);

	if (IS_ERR(dmabuf))
		return PTR_ERR(dmabuf);
	buffer->pages = (struct strix_pages){ NULL, count, dmabuf, offset >> PAGE_SHIFT };
	buffer->direction = direction;
	if (!PAGE_ALIGNED(offset) || offset > dmabuf->size ||
	    count > (dmabuf->size - offset) >> PAGE_SHIFT)
		return -EINVAL;
	return direction == DMA_FROM_DEVICE && !(dmabuf->file->f_mode & FMODE_WRITE) ? -EACCES : 0;
}

/* It must be unmapped. */
void strix_buffer_destroy(struct strix_buffer *buffer)
{
	if (buffer->pages.dmabuf)
		dma_buf_put(buffer->pages.dmabuf);
	strix_pages_free(&buffer->pages);
}

/* A bounce buffer would hide the frames from a dma-buf's other users. */
int strix_buffer_map(struct strix_buffer *buffer, struct device *dev)
{
	return strix_dma_map(&buffer->map, &buffer->pages, dev, buffer->direction,
			     !buffer->pages.dmabuf);
}

/* Page by page and never by PFN, so that other drivers can pin them. */
int strix_buffer_mmap(struct strix_buffer *buffer, struct vm_area_struct *vma, unsigned long first)
{
	const struct strix_pages *pages = &buffer->pages;
	int err = 0;

	if (pages->dmabuf || !(vma->vm_flags & VM_MAYSHARE) || first > pages->count ||
	    vma_pages(vma) > pages->count - first)
		return -EINVAL;
	vm_flags_set(vma, VM_DONTEXPAND | VM_DONTDUMP);
	for (unsigned long i = 0; i < vma_pages(vma) && !err; i++) {
		err = vm_insert_page(vma, vma->vm_start + i * PAGE_SIZE,
				     virt_to_page(pages->addresses[first + i]));
		cond_resched();
	}
	return err;
}
