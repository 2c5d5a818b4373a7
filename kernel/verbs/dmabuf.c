// SPDX-License-Identifier: GPL-2.0
/*
 * Holds a dma-buf where both the CPU and any controller can reach it. An
 * exporter maps only whole buffers, so one user's MRs on a buffer share its
 * attachments, and each MR costs no more than its own list of pages.
 */
#include <linux/dma-buf.h>
#include <linux/dma-resv.h>

#include "compat.h"
#include "verbs/mr.h"

STRIX_IMPORT_DMA_BUF;

/* The exporter's scatterlists and page tables are in no cgroup, so the user's share bounds them. */
static unsigned long cost_of(const struct dma_buf *buffer)
{
	return PFN_UP(buffer->size) *
	       (STRIX_REGION_PAGE_COST + sizeof(struct scatterlist) + sizeof(u64));
}

/*
 * Controllers come and go, so the attachment that pins the buffer is our own
 * device's. It allows no peer-to-peer, which makes a GPU's driver move the
 * buffer to system memory. After a failure, the caller releases what is held.
 */
static int hold(struct strix_dmabuf *dmabuf)
{
	struct dma_buf *buffer = dmabuf->region.dmabuf;
	struct dma_buf_attachment *anchor;
	struct sg_table *table;
	int err;

	anchor = dma_buf_attach(buffer, dmabuf->user->dev->ibdev.dev.parent);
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

static void release(struct strix_dmabuf *dmabuf)
{
	struct dma_buf *buffer = dmabuf->region.dmabuf;

	if (iosys_map_is_set(&dmabuf->map))
		dma_buf_vunmap_unlocked(buffer, &dmabuf->map);
	if (dmabuf->anchor_table)
		dma_buf_unmap_attachment_unlocked(dmabuf->anchor, dmabuf->anchor_table,
						  DMA_BIDIRECTIONAL);
	if (dmabuf->anchor)
		dma_buf_detach(buffer, dmabuf->anchor);
	strix_user_uncharge(dmabuf->user, STRIX_MEMORY, cost_of(buffer));
	dma_buf_put(buffer);
	kfree(dmabuf);
}

static struct strix_dmabuf *import(struct strix_user *user, struct dma_buf *buffer, bool write)
{
	struct strix_dmabuf *dmabuf = kzalloc(sizeof(*dmabuf), GFP_KERNEL_ACCOUNT);
	int err;

	if (!dmabuf || buffer->size > STRIX_MAX_MR_SIZE ||
	    strix_user_charge(user, STRIX_MEMORY, cost_of(buffer))) {
		kfree(dmabuf);
		return ERR_PTR(-ENOMEM);
	}
	get_dma_buf(buffer);
	dmabuf->user = user;
	dmabuf->mrs = 1;
	dmabuf->region.dmabuf = buffer;
	dmabuf->region.count = PFN_UP(buffer->size);
	dmabuf->region.writable = write;
	err = hold(dmabuf);
	if (err) {
		release(dmabuf);
		return ERR_PTR(err);
	}
	strix_region_add(user->dev->peer, &dmabuf->region);
	list_add(&dmabuf->node, &user->dmabufs);
	return dmabuf;
}

/* MRs that may not be written have attachments of their own, which no controller may write. */
static struct strix_dmabuf *find_or_import(struct strix_user *user, struct dma_buf *buffer,
					   bool write)
{
	struct strix_dmabuf *dmabuf;

	/* A GPU's driver exports read-only descriptors too, but those grant no writing. */
	if (write && !(buffer->file->f_mode & FMODE_WRITE))
		return ERR_PTR(-EACCES);

	guard(mutex)(&user->dmabuf_mutex);
	list_for_each_entry(dmabuf, &user->dmabufs, node) {
		if (dmabuf->region.dmabuf == buffer && dmabuf->region.writable == write) {
			dmabuf->mrs++;
			return dmabuf;
		}
	}
	return import(user, buffer, write);
}

struct strix_dmabuf *strix_dmabuf_get(struct strix_user *user, int fd, bool write)
{
	struct dma_buf *buffer = dma_buf_get(fd);
	struct strix_dmabuf *dmabuf;

	if (IS_ERR(buffer))
		return ERR_CAST(buffer);
	dmabuf = find_or_import(user, buffer, write);
	dma_buf_put(buffer);
	return dmabuf;
}

/* The MR's region must have been drained. */
void strix_dmabuf_put(struct strix_dmabuf *dmabuf)
{
	scoped_guard(mutex, &dmabuf->user->dmabuf_mutex) {
		if (--dmabuf->mrs)
			return;
		list_del(&dmabuf->node);
	}
	strix_region_remove(dmabuf->user->dev->peer, &dmabuf->region);
	release(dmabuf);
}
