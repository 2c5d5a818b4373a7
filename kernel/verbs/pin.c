// SPDX-License-Identifier: GPL-2.0
/*
 * Pins a program's memory. The core's ib_umem would do, but it keeps a
 * scatterlist of up to 32 bytes a page that no cgroup pays for, and a program
 * can register the same pages again and again. All that we need is the list of
 * their addresses.
 */
#include <linux/mm.h>
#include <linux/sched/mm.h>
#include <linux/sched/signal.h>

#include "verbs/mr.h"

#define BATCH_PAGES	64U

static void unpin_pages(void **addresses, u32 count, bool dirty)
{
	struct page *pages[BATCH_PAGES];

	for (u32 first = 0; first < count; first += BATCH_PAGES) {
		u32 batch = min(count - first, BATCH_PAGES);

		for (u32 i = 0; i < batch; i++)
			pages[i] = virt_to_page(addresses[first + i]);
		unpin_user_pages_dirty_lock(pages, batch, dirty);
		cond_resched();
	}
}

static int pin_pages(void **addresses, u64 address, u32 count, bool write)
{
	struct page *pages[BATCH_PAGES];

	for (u32 done = 0; done < count;) {
		int pinned = pin_user_pages_fast(address + ((u64)done << PAGE_SHIFT),
						 min(count - done, BATCH_PAGES),
						 FOLL_LONGTERM | (write ? FOLL_WRITE : 0), pages);

		if (pinned <= 0) {
			unpin_pages(addresses, done, false);
			return pinned ?: -EFAULT;
		}
		for (int i = 0; i < pinned; i++)
			addresses[done++] = page_address(pages[i]);
		cond_resched();
	}
	return 0;
}

/* Lists the pages from @address on in @region, which has its count and room for them. */
int strix_pin(struct strix_pinned *pinned, u64 address, bool write, struct strix_region *region)
{
	struct mm_struct *mm = current->mm;
	u64 total;
	int err;

	if (!can_do_mlock())
		return -EPERM;
	total = atomic64_add_return(region->count, &mm->pinned_vm);
	if (total > rlimit(RLIMIT_MEMLOCK) >> PAGE_SHIFT && !capable(CAP_IPC_LOCK))
		err = -ENOMEM;
	else
		err = pin_pages(region->pages, address & PAGE_MASK, region->count, write);
	if (err) {
		atomic64_sub(region->count, &mm->pinned_vm);
		return err;
	}
	mmgrab(mm);
	*pinned = (struct strix_pinned){ .mm = mm, .address = address, .writable = write };
	return 0;
}

/* Also if nothing was pinned. */
void strix_unpin(struct strix_pinned *pinned, struct strix_region *region)
{
	if (!pinned->mm)
		return;
	unpin_pages(region->pages, region->count, pinned->writable);
	atomic64_sub(region->count, &pinned->mm->pinned_vm);
	mmdrop(pinned->mm);
}
