/* SPDX-License-Identifier: GPL-2.0 */
/* Queues cannot be swapped or reclaimed, so together they get a fixed share of the memory. */
#ifndef STRIX_VERBS_QUOTA_H
#define STRIX_VERBS_QUOTA_H

#include <linux/list.h>

/* Memory that a program may have mapped. */
struct strix_quota_loan {
	struct list_head node;
	void *memory;
	size_t size;
};

void *strix_quota_alloc(size_t size);
void strix_quota_free(void *memory, size_t size);
void strix_quota_free_once_unmapped(struct strix_quota_loan *loan);
void strix_quota_exit(void);

#endif
