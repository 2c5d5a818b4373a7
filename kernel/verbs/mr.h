/* SPDX-License-Identifier: GPL-2.0 */
/* Memory regions and windows. */
#ifndef STRIX_VERBS_MR_H
#define STRIX_VERBS_MR_H

#include <linux/iosys-map.h>

#include "verbs/key.h"

/* Below this, setting up descriptors and waiting for the pages costs more than copying. */
#define STRIX_ZERO_COPY_MIN	SZ_16K

/* A dma-buf, held in system memory and mapped for the CPU. One user's MRs on it share this. */
struct strix_dmabuf {
	struct strix_user *user;
	struct list_head node;		/* this and @mrs: under the user's dmabuf_mutex */
	u32 mrs;
	struct dma_buf_attachment *anchor;
	struct sg_table *anchor_table;
	struct iosys_map map;
	struct strix_region region;	/* the whole buffer */
};

/* A program's pages, pinned and charged to its RLIMIT_MEMLOCK. */
struct strix_pinned {
	struct mm_struct *mm;		/* NULL if there are none */
	u64 address;
	bool writable;
};

struct strix_mr {
	struct ib_mr ibmr;
	struct strix_key key;
	struct strix_region region;	/* its pages; known to the peer only if @zero_copy */
	bool zero_copy;
	u32 windows;			/* bound to it; under the peer's lock */

	struct strix_user *user;
	unsigned long charged;		/* to the user, in bytes */
	struct strix_pinned pinned;
	struct strix_dmabuf *dmabuf;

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

struct strix_dmabuf *strix_dmabuf_get(struct strix_user *user, int fd, bool write);
void strix_dmabuf_put(struct strix_dmabuf *dmabuf);

int strix_pin(struct strix_pinned *pinned, u64 address, bool write, struct strix_region *region);
void strix_unpin(struct strix_pinned *pinned, struct strix_region *region);

#endif
