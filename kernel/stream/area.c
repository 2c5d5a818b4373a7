// SPDX-License-Identifier: GPL-2.0
#include <linux/dma-buf.h>
#include <linux/mm.h>
#include <linux/module.h>
#include <linux/slab.h>

#include "compat.h"
#include "stream/area.h"

STRIX_IMPORT_DMA_BUF;

/* Each page is synced as it is given and taken. Unmapping must not undo what was read since. */
#define MAP_ATTRS	DMA_ATTR_SKIP_CPU_SYNC

#define GFP_AREA	(GFP_KERNEL_ACCOUNT | __GFP_RETRY_MAYFAIL | __GFP_NOWARN)

int strix_area_alloc(struct strix_area *area, u32 count, enum dma_data_direction direction)
{
	area->direction = direction;
	area->pages = kvcalloc(count, sizeof(*area->pages), GFP_KERNEL_ACCOUNT);
	area->dma = kvcalloc(count, sizeof(*area->dma), GFP_KERNEL_ACCOUNT);
	if (!area->pages || !area->dma)
		return -ENOMEM;
	for (; area->count < count; area->count++) {
		area->pages[area->count] = alloc_page(GFP_AREA | __GFP_ZERO);
		if (!area->pages[area->count])
			return -ENOMEM;
		cond_resched();
	}
	return 0;
}

int strix_area_import(struct strix_area *area, u32 count, enum dma_data_direction direction,
		      int fd, u64 offset)
{
	struct dma_buf *dmabuf = dma_buf_get(fd);

	if (IS_ERR(dmabuf))
		return PTR_ERR(dmabuf);
	area->dmabuf = dmabuf;
	area->direction = direction;
	if (!PAGE_ALIGNED(offset) || offset > dmabuf->size ||
	    count > (dmabuf->size - offset) >> PAGE_SHIFT)
		return -EINVAL;
	if (direction == DMA_FROM_DEVICE && !(dmabuf->file->f_mode & FMODE_WRITE))
		return -EACCES;
	area->first_page = offset >> PAGE_SHIFT;
	area->count = count;
	area->dma = kvcalloc(count, sizeof(*area->dma), GFP_KERNEL_ACCOUNT);
	return area->dma ? 0 : -ENOMEM;
}

/* It must be unmapped. A program that has pinned its pages keeps them. */
void strix_area_destroy(struct strix_area *area)
{
	if (area->dmabuf)
		dma_buf_put(area->dmabuf);
	else
		for (u32 i = 0; i < area->count; i++)
			put_page(area->pages[i]);
	kvfree(area->pages);
	kvfree(area->dma);
	*area = (struct strix_area){};
}

static void unmap_pages(struct strix_area *area, u32 count)
{
	for (u32 i = 0; i < count; i++) {
		dma_unmap_page_attrs(area->dev, area->dma[i], PAGE_SIZE, area->direction, MAP_ATTRS);
		cond_resched();
	}
}

static int map_pages(struct strix_area *area)
{
	for (u32 i = 0; i < area->count; i++) {
		area->dma[i] = dma_map_page_attrs(area->dev, area->pages[i], 0, PAGE_SIZE,
						  area->direction, MAP_ATTRS);
		if (dma_mapping_error(area->dev, area->dma[i])) {
			unmap_pages(area, i);
			return -ENOMEM;
		}
		area->needs_sync |= dma_need_sync(area->dev, area->dma[i]);
		cond_resched();
	}
	return 0;
}

static void unmap_dmabuf(struct strix_area *area)
{
	if (!IS_ERR(area->table))
		dma_buf_unmap_attachment_unlocked(area->attachment, area->table, area->direction);
	dma_buf_detach(area->dmabuf, area->attachment);
}

/* A plain attachment allows no peer-to-peer, so the exporter pins the buffer in system memory. */
static int map_dmabuf(struct strix_area *area)
{
	struct sg_dma_page_iter iter;
	u32 count = 0;
	int err;

	area->attachment = dma_buf_attach(area->dmabuf, area->dev);
	if (IS_ERR(area->attachment))
		return PTR_ERR(area->attachment);
	area->table = dma_buf_map_attachment_unlocked(area->attachment, area->direction);
	err = PTR_ERR_OR_ZERO(area->table);
	if (!err) {
		for_each_sgtable_dma_page(area->table, &iter, area->first_page) {
			area->dma[count] = sg_page_iter_dma_address(&iter);
			/* A bounce buffer would hide the frames from the buffer's other users. */
			if (dma_need_sync(area->dev, area->dma[count]))
				break;
			if (++count == area->count)
				return 0;
		}
	}
	unmap_dmabuf(area);
	return err ?: -EOPNOTSUPP;
}

int strix_area_map(struct strix_area *area, struct device *dev)
{
	int err;

	if (!area->count)
		return 0;
	area->dev = dev;
	area->needs_sync = false;
	err = area->dmabuf ? map_dmabuf(area) : map_pages(area);
	if (err)
		area->dev = NULL;
	return err;
}

/* Does nothing to an area that is not mapped. */
void strix_area_unmap(struct strix_area *area)
{
	if (!area->dev)
		return;
	if (area->dmabuf)
		unmap_dmabuf(area);
	else
		unmap_pages(area, area->count);
	area->dev = NULL;
}

/* Page by page and never by PFN, so that other drivers can pin them. */
int strix_area_mmap(struct strix_area *area, struct vm_area_struct *vma, unsigned long first)
{
	unsigned long count = vma_pages(vma);

	if (area->dmabuf || !(vma->vm_flags & VM_MAYSHARE) || first > area->count ||
	    count > area->count - first)
		return -EINVAL;
	vm_flags_set(vma, VM_DONTEXPAND | VM_DONTDUMP);
	return vm_insert_pages(vma, vma->vm_start, area->pages + first, &count);
}
