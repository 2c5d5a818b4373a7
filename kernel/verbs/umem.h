/* SPDX-License-Identifier: GPL-2.0 */
/* A program's memory, held in place: pinned pages, or a dma-buf. */
#ifndef STRIX_VERBS_UMEM_H
#define STRIX_VERBS_UMEM_H

#include <linux/iosys-map.h>

#include "verbs/device.h"

/* A dma-buf, held in system memory and mapped for the CPU. One user's MRs on it share this. */
struct strix_dmabuf {
	struct strix_user *user;
	struct list_head node;		/* this and @mrs: under the user's dmabuf_mutex */
	u32 mrs;
	struct iosys_map map;
	struct strix_region region;	/* the whole buffer */
};

/* A program's pages, pinned and charged to its RLIMIT_MEMLOCK. */
struct strix_pinned {
	struct mm_struct *mm;		/* NULL if there are none */
	u64 address;
	bool writable;
};

struct strix_dmabuf *strix_dmabuf_get(struct strix_user *user, int fd, bool write);
void strix_dmabuf_put(struct strix_dmabuf *dmabuf);

int strix_pin(struct strix_pinned *pinned, u64 address, bool write, struct strix_region *region);
void strix_unpin(struct strix_pinned *pinned, struct strix_region *region);

#endif
