// SPDX-License-Identifier: GPL-2.0
#include <linux/mm.h>
#include <linux/slab.h>
#include <linux/vmalloc.h>
#include <linux/workqueue.h>

#include "verbs/quota.h"

#define MEMORY_SHARE	4

static atomic_long_t pages_in_use;

/*
 * A mapping keeps a destroyed queue's pages, so they have to stay counted. Its
 * end is polled for: a VMA with our operations would keep the module loaded.
 */
static LIST_HEAD(overdue);
static DEFINE_MUTEX(overdue_mutex);

static void collect_work(struct work_struct *work);
static DECLARE_DELAYED_WORK(collector, collect_work);

void strix_quota_free(void *memory, size_t size)
{
	if (!memory)
		return;
	vfree(memory);
	atomic_long_sub(PFN_UP(size), &pages_in_use);
}

static bool is_mapped(const struct strix_quota_loan *loan)
{
	for (size_t offset = 0; offset < loan->size; offset += PAGE_SIZE)
		if (page_count(vmalloc_to_page(loan->memory + offset)) > 1)
			return true;
	return false;
}

static void settle(struct strix_quota_loan *loan)
{
	strix_quota_free(loan->memory, loan->size);
	kfree(loan);
}

static void collect(bool all)
{
	struct strix_quota_loan *loan, *next;

	guard(mutex)(&overdue_mutex);
	list_for_each_entry_safe(loan, next, &overdue, node) {
		if (all || !is_mapped(loan)) {
			list_del(&loan->node);
			settle(loan);
		}
		cond_resched();
	}
	if (!list_empty(&overdue))
		queue_delayed_work(system_long_wq, &collector, HZ);
}

static void collect_work(struct work_struct *work)
{
	collect(false);
}

/* Takes over @loan, which came from kmalloc(). */
void strix_quota_free_once_unmapped(struct strix_quota_loan *loan)
{
	if (!is_mapped(loan)) {
		settle(loan);
		return;
	}
	guard(mutex)(&overdue_mutex);
	list_add_tail(&loan->node, &overdue);
	queue_delayed_work(system_long_wq, &collector, HZ);
}

static bool charge(long pages)
{
	if (atomic_long_add_return(pages, &pages_in_use) <= totalram_pages() / MEMORY_SHARE)
		return true;
	atomic_long_sub(pages, &pages_in_use);
	return false;
}

/* Zeroed, and charged to the caller's cgroup. */
void *strix_quota_alloc(size_t size)
{
	long pages = PFN_UP(size);
	void *memory;

	if (!charge(pages)) {
		collect(false);
		if (!charge(pages))
			return NULL;
	}
	memory = __vmalloc(size, GFP_KERNEL_ACCOUNT | __GFP_ZERO | __GFP_NOWARN);
	if (!memory)
		atomic_long_sub(pages, &pages_in_use);
	return memory;
}

/* Once every device is gone. What is still mapped lives on as its process's own. */
void strix_quota_exit(void)
{
	collect(true);
	cancel_delayed_work_sync(&collector);
}
