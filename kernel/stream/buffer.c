// SPDX-License-Identifier: GPL-2.0
#include <linux/dma-buf.h>
#include <linux/mm.h>
#include <linux/module.h>
#include <linux/slab.h>

#include "compat.h"
#include "stream/buffer.h"

STRIX_IMPORT_DMA_BUF;

/* Each page is synced as it is given and taken. Unmapping must not undo what was read since. */
#define MAP_ATTRS	DMA_ATTR_SKIP_CPU_SYNC

#define GFP_BUFFER	(GFP_KERNEL_ACCOUNT | __GFP_RETRY_MAYFAIL | __GFP_NOWARN)

int strix_buffer_alloc(struct strix_buffer *buffer, u32 count, enum dma_data_direction direction)
{
	buffer->direction = direction;
	buffer->pages = kvcalloc(count, sizeof(*buffer->pages), GFP_KERNEL_ACCOUNT);
	buffer->dma = kvcalloc(count, sizeof(*buffer->dma), GFP_KERNEL_ACCOUNT);
	if (!buffer->pages || !buffer->dma)
		return -ENOMEM;
	for (; buffer->count < count; buffer->count++) {
		buffer->pages[buffer->count] = alloc_page(GFP_BUFFER | __GFP_ZERO);
		if (!buffer->pages[buffer->count])
			return -ENOMEM;
		cond_resched();
	}
	return 0;
}

int strix_buffer_import(struct strix_buffer *buffer, u32 count, enum dma_data_direction direction,
			int fd, u64 offset)
{
	struct dma_buf *dmabuf = dma_buf_get(fd);

	if (IS_ERR(dmabuf))
		return PTR_ERR(dmabuf);
	buffer->dmabuf = dmabuf;
	buffer->direction = direction;
	if (!PAGE_ALIGNED(offset) || offset > dmabuf->size ||
	    count > (dmabuf->size - offset) >> PAGE_SHIFT)
		return -EINVAL;
	if (direction == DMA_FROM_DEVICE && !(dmabuf->file->f_mode & FMODE_WRITE))
		return -EACCES;
	buffer->first_page = offset >> PAGE_SHIFT;
	buffer->count = count;
	buffer->dma = kvcalloc(count, sizeof(*buffer->dma), GFP_KERNEL_ACCOUNT);
	return buffer->dma ? 0 : -ENOMEM;
}

/* It must be unmapped. A program that has pinned its pages keeps them. */
void strix_buffer_destroy(struct strix_buffer *buffer)
{
	if (buffer->dmabuf)
		dma_buf_put(buffer->dmabuf);
	else
		for (u32 i = 0; i < buffer->count; i++)
			put_page(buffer->pages[i]);
	kvfree(buffer->pages);
	kvfree(buffer->dma);
	*buffer = (struct strix_buffer){};
}

static void unmap_pages(struct strix_buffer *buffer, u32 count)
{
	for (u32 i = 0; i < count; i++) {
		dma_unmap_page_attrs(buffer->dev, buffer->dma[i], PAGE_SIZE, buffer->direction,
				     MAP_ATTRS);
		cond_resched();
	}
}

static int map_pages(struct strix_buffer *buffer)
{
	for (u32 i = 0; i < buffer->count; i++) {
		buffer->dma[i] = dma_map_page_attrs(buffer->dev, buffer->pages[i], 0, PAGE_SIZE,
						    buffer->direction, MAP_ATTRS);
		if (dma_mapping_error(buffer->dev, buffer->dma[i])) {
			unmap_pages(buffer, i);
			return -ENOMEM;
		}
		buffer->needs_sync |= dma_need_sync(buffer->dev, buffer->dma[i]);
		cond_resched();
	}
	return 0;
}

static void unmap_dmabuf(struct strix_buffer *buffer)
{
	if (!IS_ERR(buffer->table))
		dma_buf_unmap_attachment_unlocked(buffer->attachment, buffer->table,
						  buffer->direction);
	dma_buf_detach(buffer->dmabuf, buffer->attachment);
}

/* A plain attachment allows no peer-to-peer, so the exporter pins the buffer in system memory. */
static int map_dmabuf(struct strix_buffer *buffer)
{
	struct sg_dma_page_iter iter;
	u32 count = 0;
	int err;

	buffer->attachment = dma_buf_attach(buffer->dmabuf, buffer->dev);
	if (IS_ERR(buffer->attachment))
		return PTR_ERR(buffer->attachment);
	buffer->table = dma_buf_map_attachment_unlocked(buffer->attachment, buffer->direction);
	err = PTR_ERR_OR_ZERO(buffer->table);
	if (!err) {
		for_each_sgtable_dma_page(buffer->table, &iter, buffer->first_page) {
			buffer->dma[count] = sg_page_iter_dma_address(&iter);
			/* A bounce buffer would hide the frames from the buffer's other users. */
			if (dma_need_sync(buffer->dev, buffer->dma[count]))
				break;
			if (++count == buffer->count)
				return 0;
		}
	}
	unmap_dmabuf(buffer);
	return err ?: -EOPNOTSUPP;
}

int strix_buffer_map(struct strix_buffer *buffer, struct device *dev)
{
	int err;

	if (!buffer->count)
		return 0;
	buffer->dev = dev;
	buffer->needs_sync = false;
	err = buffer->dmabuf ? map_dmabuf(buffer) : map_pages(buffer);
	if (err)
		buffer->dev = NULL;
	return err;
}

/* Does nothing to a buffer that is not mapped. */
void strix_buffer_unmap(struct strix_buffer *buffer)
{
	if (!buffer->dev)
		return;
	if (buffer->dmabuf)
		unmap_dmabuf(buffer);
	else
		unmap_pages(buffer, buffer->count);
	buffer->dev = NULL;
}

/* Page by page and never by PFN, so that other drivers can pin them. */
int strix_buffer_mmap(struct strix_buffer *buffer, struct vm_area_struct *vma, unsigned long first)
{
	unsigned long count = vma_pages(vma);

	if (buffer->dmabuf || !(vma->vm_flags & VM_MAYSHARE) || first > buffer->count ||
	    count > buffer->count - first)
		return -EINVAL;
	vm_flags_set(vma, VM_DONTEXPAND | VM_DONTDUMP);
	return vm_insert_pages(vma, vma->vm_start, buffer->pages + first, &count);
}
