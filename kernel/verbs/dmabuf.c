// SPDX-License-Identifier: GPL-2.0
/* Holds a dma-buf where both the CPU and any controller can reach it. */
#include <linux/dma-buf.h>
#include <linux/dma-resv.h>

#include "compat.h"
#include "verbs/mr.h"

STRIX_IMPORT_DMA_BUF;

/*
 * Controllers come and go, so the attachment that pins the buffer is our own
 * device's. It allows no peer-to-peer, which makes a GPU's driver move the
 * buffer to system memory. After a failure, the caller releases what is held.
 */
int strix_dmabuf_hold(struct strix_dmabuf *dmabuf, struct device *dev, int fd, bool write)
{
	struct dma_buf *buffer = dma_buf_get(fd);
	struct dma_buf_attachment *anchor;
	struct sg_table *table;
	int err;

	if (IS_ERR(buffer))
		return PTR_ERR(buffer);
	dmabuf->buffer = buffer;
	/* A GPU's driver exports read-only descriptors too, but those grant no writing. */
	if (write && !(buffer->file->f_mode & FMODE_WRITE))
		return -EACCES;

	anchor = dma_buf_attach(buffer, dev);
	if (IS_ERR(anchor))
		return PTR_ERR(anchor);
	dmabuf->anchor = anchor;

	table = dma_buf_map_attachment_unlocked(anchor, DMA_BIDIRECTIONAL);
	if (IS_ERR(table))
		return PTR_ERR(table);
	dmabuf->anchor_table = table;

	err = dma_buf_vmap_unlocked(buffer, &dmabuf->map);
	if (err)
		return err;
	return dmabuf->map.is_iomem ? -EOPNOTSUPP : 0;
}

void strix_dmabuf_release(struct strix_dmabuf *dmabuf)
{
	if (iosys_map_is_set(&dmabuf->map))
		dma_buf_vunmap_unlocked(dmabuf->buffer, &dmabuf->map);
	if (dmabuf->anchor_table)
		dma_buf_unmap_attachment_unlocked(dmabuf->anchor, dmabuf->anchor_table,
						  DMA_BIDIRECTIONAL);
	if (dmabuf->anchor)
		dma_buf_detach(dmabuf->buffer, dmabuf->anchor);
	if (dmabuf->buffer)
		dma_buf_put(dmabuf->buffer);
}
