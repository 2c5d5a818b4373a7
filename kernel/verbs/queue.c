// SPDX-License-Identifier: GPL-2.0
#include <linux/mm.h>
#include <rdma/uverbs_ioctl.h>

#include "verbs/queue.h"

struct strix_mapping {
	struct strix_quota_loan loan;	/* first: freeing it frees this */
	struct rdma_user_mmap_entry entry;
};

/* From here on the mapping owns the memory, so an mmap() cannot race with its freeing. */
static int queue_expose(struct strix_queue *queue, struct ib_udata *udata,
			struct strix_abi_queue *abi)
{
	struct ib_ucontext *context =
		container_of(udata, struct uverbs_attr_bundle, driver_udata)->context;
	struct strix_mapping *mapping = kzalloc(sizeof(*mapping), GFP_KERNEL_ACCOUNT);
	int err;

	if (!mapping)
		return -ENOMEM;
	mapping->loan.memory = queue->ring;
	mapping->loan.size = queue->size;
	err = rdma_user_mmap_entry_insert(context, &mapping->entry, queue->size);
	if (err) {
		kfree(mapping);
		return err;
	}
	queue->entry = &mapping->entry;
	*abi = (struct strix_abi_queue){
		.offset = rdma_user_mmap_get_offset(queue->entry),
		.size = queue->size,
		.slots = queue->mask + 1,
		.stride = queue->stride,
		.capacity = queue->capacity,
	};
	return 0;
}

/* With @udata the caller's process may map the queue, as @abi then describes. */
int strix_queue_create(struct strix_queue *queue, u32 capacity, u32 entry_size,
		       struct ib_udata *udata, struct strix_abi_queue *abi)
{
	u32 slots = roundup_pow_of_two(max(capacity, 1U));
	int err = 0;

	*queue = (struct strix_queue){
		.mask = slots - 1,
		.stride = ALIGN(entry_size, sizeof(struct strix_abi_sge)),
		.capacity = capacity,
	};
	queue->size = PAGE_ALIGN(sizeof(*queue->ring) + slots * queue->stride);
	queue->ring = strix_quota_alloc(queue->size);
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
	if (queue->entry)
		rdma_user_mmap_entry_remove(queue->entry);
	else
		strix_quota_free(queue->ring, queue->size);
	*queue = (struct strix_queue){};
}

static int queue_mmap(struct ib_ucontext *context, struct vm_area_struct *vma)
{
	struct rdma_user_mmap_entry *entry = rdma_user_mmap_entry_get(context, vma);
	struct strix_mapping *mapping;
	int err = 0;

	if (!entry)
		return -EINVAL;
	mapping = container_of(entry, struct strix_mapping, entry);
	vm_flags_set(vma, VM_DONTEXPAND | VM_DONTDUMP);
	for (size_t offset = 0; offset < mapping->loan.size && !err; offset += PAGE_SIZE)
		err = vm_insert_page(vma, vma->vm_start + offset,
				     vmalloc_to_page(mapping->loan.memory + offset));
	rdma_user_mmap_entry_put(entry);
	return err;
}

static void queue_mmap_free(struct rdma_user_mmap_entry *entry)
{
	strix_quota_free_once_unmapped(&container_of(entry, struct strix_mapping, entry)->loan);
}

const struct ib_device_ops strix_queue_ops = {
	.mmap = queue_mmap,
	.mmap_free = queue_mmap_free,
};
