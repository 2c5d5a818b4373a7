// SPDX-License-Identifier: GPL-2.0
/*
 * A queue's memory, and a program's mappings of it.
 *
 * Destroying a queue takes its pages out of every process that has them mapped,
 * so they are free at once and cannot be kept outside their user's share.
 * Waiting for the last munmap() instead would need VMA operations of our own,
 * and those would keep the module loaded for as long as any program runs.
 */
#include <linux/mm.h>
#include <linux/random.h>
#include <linux/sched/mm.h>
#include <linux/vmalloc.h>

#include "verbs/queue.h"

struct strix_mapping {
	struct rdma_user_mmap_entry entry;
	struct mutex mutex;		/* guards the rest; taken under the mmap lock */
	void *memory;			/* NULL once the queue is destroyed */
	struct mm_struct *mm;		/* that has called mmap(), if any has */
	struct address_space *file_mapping;
	pgoff_t pgoff;			/* of its VMAs in @file_mapping */
};

/*
 * Every context's VMAs belong to the one inode of the device's node, and their
 * mmap offsets overlap. To be found there, each queue's VMAs get offsets that no
 * other's have. The random start keeps clear of those from before a reload.
 */
static pgoff_t unique_pgoff(u32 pages)
{
	static atomic_long_t next;

	if (!atomic_long_read(&next))
		atomic_long_cmpxchg(&next, 0, BIT(49) + (get_random_u64() >> 16));
	return atomic_long_fetch_add(pages, &next);
}

static int queue_expose(struct strix_queue *queue, struct ib_udata *udata,
			struct strix_abi_queue *abi)
{
	struct strix_mapping *mapping = kzalloc(sizeof(*mapping), GFP_KERNEL_ACCOUNT);
	int err;

	if (!mapping)
		return -ENOMEM;
	mutex_init(&mapping->mutex);
	mapping->memory = queue->ring;
	mapping->pgoff = unique_pgoff(queue->size >> PAGE_SHIFT);
	err = rdma_user_mmap_entry_insert(strix_udata_context(udata), &mapping->entry, queue->size);
	if (err) {
		kfree(mapping);
		return err;
	}
	queue->mapping = mapping;
	*abi = (struct strix_abi_queue){
		.offset = rdma_user_mmap_get_offset(&mapping->entry),
		.size = queue->size,
		.slots = queue->mask + 1,
		.stride = queue->stride,
		.capacity = queue->capacity,
	};
	return 0;
}

static void queue_revoke(struct strix_queue *queue)
{
	struct strix_mapping *mapping = queue->mapping;

	scoped_guard(mutex, &mapping->mutex)
		mapping->memory = NULL;
	/* When the device goes, programs keep the pages, and read their last completions there. */
	if (mapping->mm && !READ_ONCE(queue->user->dev->unregistering)) {
		/* A VMA can be found only once its mmap() has finished. */
		mmap_read_lock(mapping->mm);
		mmap_read_unlock(mapping->mm);
		unmap_mapping_range(mapping->file_mapping, (loff_t)mapping->pgoff << PAGE_SHIFT,
				    queue->size, false);
	}
	rdma_user_mmap_entry_remove(&mapping->entry);
}

/* With @udata the caller's process may map the queue, as @abi then describes. */
int strix_queue_create(struct strix_queue *queue, struct strix_user *user, u32 capacity,
		       u32 entry_size, struct ib_udata *udata, struct strix_abi_queue *abi)
{
	u32 slots = roundup_pow_of_two(max(capacity, 1U));
	int err = 0;

	*queue = (struct strix_queue){
		.mask = slots - 1,
		.stride = ALIGN(entry_size, sizeof(struct strix_abi_sge)),
		.capacity = capacity,
		.user = user,
	};
	queue->size = PAGE_ALIGN(sizeof(*queue->ring) + slots * queue->stride);
	queue->ring = strix_user_vzalloc(user, queue->size);
	if (!queue->ring)
		return -ENOMEM;
	if (udata)
		err = queue_expose(queue, udata, abi);
	if (err)
		strix_queue_destroy(queue);
	return err;
}

/* Also for a queue that was never created. */
void strix_queue_destroy(struct strix_queue *queue)
{
	if (queue->mapping)
		queue_revoke(queue);
	strix_user_vfree(queue->user, queue->ring, queue->size);
	*queue = (struct strix_queue){};
}

static int insert_pages(struct strix_mapping *mapping, struct vm_area_struct *vma)
{
	int err = 0;

	guard(mutex)(&mapping->mutex);
	if (!mapping->memory)
		return -EINVAL;
	/* Revoking waits for the mmap() calls of one process. Its children inherit the mapping. */
	if (mapping->mm && mapping->mm != vma->vm_mm)
		return -EBUSY;
	if (!mapping->mm)
		mmgrab(vma->vm_mm);
	mapping->mm = vma->vm_mm;
	mapping->file_mapping = vma->vm_file->f_mapping;

	vma->vm_pgoff = mapping->pgoff;
	vm_flags_set(vma, VM_DONTEXPAND | VM_DONTDUMP);
	for (size_t offset = 0; offset < vma->vm_end - vma->vm_start && !err; offset += PAGE_SIZE)
		err = vm_insert_page(vma, vma->vm_start + offset,
				     vmalloc_to_page(mapping->memory + offset));
	return err;
}

static int queue_mmap(struct ib_ucontext *context, struct vm_area_struct *vma)
{
	/* This checks that the VMA is shared, and exactly as long as the queue. */
	struct rdma_user_mmap_entry *entry = rdma_user_mmap_entry_get(context, vma);
	int err;

	if (!entry)
		return -EINVAL;
	err = insert_pages(container_of(entry, struct strix_mapping, entry), vma);
	rdma_user_mmap_entry_put(entry);
	return err;
}

static void queue_mmap_free(struct rdma_user_mmap_entry *entry)
{
	struct strix_mapping *mapping = container_of(entry, struct strix_mapping, entry);

	if (mapping->mm)
		mmdrop(mapping->mm);
	mutex_destroy(&mapping->mutex);
	kfree(mapping);
}

const struct ib_device_ops strix_queue_ops = {
	.mmap = queue_mmap,
	.mmap_free = queue_mmap_free,
};
