/* SPDX-License-Identifier: GPL-2.0 */
/* Memory regions and windows. */
#ifndef STRIX_VERBS_MR_H
#define STRIX_VERBS_MR_H

#include <linux/iosys-map.h>

#include "verbs/key.h"

/* Below this, setting up descriptors and waiting for the pages costs more than copying. */
#define STRIX_ZERO_COPY_MIN	SZ_16K

/* A dma-buf, held in system memory and mapped for the CPU. */
struct strix_dmabuf {
	struct dma_buf *buffer;
	struct dma_buf_attachment *anchor;
	struct sg_table *anchor_table;
	struct iosys_map map;
};

struct strix_mr {
	struct ib_mr ibmr;
	struct strix_key key;
	struct strix_region region;	/* its pages; known to the peer only if @lendable */
	bool lendable;
	u32 windows;			/* bound to it; under the peer's lock */

	struct ib_umem *umem;
	struct strix_dmabuf dmabuf;

	/* Fast registration: the pages for the next REG_MR, while the last may still be in use. */
	void **staged;
	u32 staged_count;
	u32 max_pages;
};

extern const struct ib_device_ops strix_mr_ops;
extern const struct ib_device_ops strix_mw_ops;

/* The work requests that change keys. They return false if the request is not allowed. */
bool strix_mr_fast_register(struct ib_qp *qp, const struct strix_abi_send *wr);
bool strix_mw_bind(struct ib_qp *qp, const struct strix_abi_send *wr);

int strix_dmabuf_hold(struct strix_dmabuf *dmabuf, struct device *dev, int fd, bool write);
void strix_dmabuf_release(struct strix_dmabuf *dmabuf);

#endif
