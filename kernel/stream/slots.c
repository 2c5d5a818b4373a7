// SPDX-License-Identifier: GPL-2.0
/* The zero-copy calls of uapi/strix_stream.h. */
#include <linux/mm.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "stream/io.h"

#define RX_OFFSET	STRIX_STREAM_MAX_POOL
#define BOTH_KINDS	(STRIX_STREAM_SENT | STRIX_STREAM_RECEIVED)

static_assert(sizeof(struct strix_stream_setup) == 64 &&
	      sizeof(struct strix_stream_message) == 24 &&
	      sizeof(struct strix_stream_batch) == 16 && sizeof(struct strix_stream_stats) == 128);

static long set_up(struct file *file, struct strix_stream_setup __user *user)
{
	struct strix_stream *stream = strix_file_stream(file);
	struct strix_ctx *ctx = file->private_data;
	struct strix_stream_setup setup;
	int err;

	if (!stream->ops->header_size)
		return -EOPNOTSUPP;
	if (copy_from_user(&setup, user, sizeof(setup)))
		return -EFAULT;
	/* Only a test of the address: a fault later would leave pools that nobody knows of. */
	if (put_user(setup.version, &user->version))
		return -EFAULT;

	scoped_guard(mutex, &stream->mutex) {
		if (ctx->committed || ctx->files > 1)
			return -EBUSY;
		err = strix_ctx_make_pools(ctx, &setup);
		if (err)
			return err;
		strix_file_commit(file);
	}
	if (!setup.rx.flags)
		setup.rx.offset = RX_OFFSET;
	return copy_to_user(user, &setup, sizeof(setup)) ? -EFAULT : 0;
}

static bool has_pools(struct file *file)
{
	struct strix_ctx *ctx = file->private_data;

	return strix_file_committed(file) && ctx->slot_frames;
}

int strix_slots_mmap(struct file *file, struct vm_area_struct *vma)
{
	struct strix_ctx *ctx = file->private_data;

	if (!has_pools(file))
		return -EINVAL;
	if (vma->vm_pgoff < PFN_DOWN(RX_OFFSET))
		return strix_buffer_mmap(&ctx->tx.pool, vma, vma->vm_pgoff);
	return strix_buffer_mmap(&ctx->rx.pool, vma, vma->vm_pgoff - PFN_DOWN(RX_OFFSET));
}

/* Marks its slot as the kernel's, if it is valid. */
static bool mark_busy(struct strix_ctx *ctx, struct strix_stream_queue *queue,
		      const struct strix_stream_message *message)
{
	u32 longest = queue == &ctx->tx ? ctx->slot_frames * STRIX_FRAME_SIZE : 0;

	if (message->flags || message->reserved || message->slot >= queue->slots ||
	    message->length > longest || (!longest && message->tag))
		return false;
	return !__test_and_set_bit(message->slot, queue->busy);
}

/* The queue has an entry for each slot, so those past @added are free while slots are. */
static long add(struct file *file, struct strix_stream_queue *queue,
		const struct strix_stream_batch *batch)
{
	struct strix_stream_message __user *user = u64_to_user_ptr(batch->messages);
	struct strix_stream *stream = strix_file_stream(file);
	struct strix_ctx *ctx = file->private_data;
	int err = batch->flags ? -EINVAL : 0;
	u32 count;

	guard(mutex)(&queue->mutex);
	for (count = 0; !err && count < batch->count; count += !err) {
		struct strix_stream_message message;

		if (copy_from_user(&message, user + count, sizeof(message)))
			err = -EFAULT;
		else if (!mark_busy(ctx, queue, &message))
			err = -EINVAL;
		else
			*strix_message_at(queue, queue->added + count) = message;
	}

	scoped_guard(spinlock_bh, &stream->lock) {
		if (!err && queue == &ctx->tx)
			err = ctx->error ?: ctx->peer_closed ? -EPIPE : 0;
		if (!err) {
			queue->added += count;
			ctx->wrote |= queue == &ctx->tx;
		}
	}
	while (err && count--)
		__clear_bit(strix_message_at(queue, queue->added + count)->slot, queue->busy);
	return err;
}

/* Why no more will come of these @kinds: 0 for the end, or -EAGAIN if some still may. */
static int end_status(struct strix_ctx *ctx, u32 kinds)
{
	struct strix_stream_queue *tx = &ctx->tx;

	if (kinds == STRIX_STREAM_RECEIVED && ctx->ended)
		return strix_ctx_end(ctx);
	if (ctx->error)
		return ctx->error;
	if (!ctx->ended || tx->in_ring)
		return -EAGAIN;
	if (tx->done != tx->added)
		return -EPIPE;
	return kinds & STRIX_STREAM_RECEIVED ? strix_ctx_end(ctx) : 0;
}

bool strix_slots_reapable(struct strix_stream *stream, struct strix_ctx *ctx, u32 kinds)
{
	return ((kinds & STRIX_STREAM_SENT) && ctx->tx.reaped != ctx->tx.done) ||
	       ((kinds & STRIX_STREAM_RECEIVED) && ctx->rx.reaped != ctx->rx.done) ||
	       end_status(ctx, kinds) != -EAGAIN;
}

/* Stores the queue's finished messages from @user[@count] on. Returns the new count, or -EFAULT. */
static long reap_queue(struct strix_stream *stream, struct strix_stream_queue *queue, u32 kind,
		       const struct strix_stream_batch *batch, long count)
{
	struct strix_stream_message __user *user = u64_to_user_ptr(batch->messages);
	u32 next, done;

	if (count < 0 || !(batch->flags & kind))
		return count;

	guard(mutex)(&queue->mutex);
	scoped_guard(spinlock_bh, &stream->lock)
		done = queue->done;
	for (next = queue->reaped; next != done && count < batch->count; next++, count++) {
		struct strix_stream_message message = *strix_message_at(queue, next);

		message.flags = kind;
		if (copy_to_user(user + count, &message, sizeof(message))) {
			count = count ?: -EFAULT;
			break;
		}
		__clear_bit(message.slot, queue->busy);
	}
	guard(spinlock_bh)(&stream->lock);
	queue->reaped = next;
	return count;
}

static long reap(struct file *file, const struct strix_stream_batch *batch)
{
	bool waits = !(file->f_flags & O_NONBLOCK) && !(batch->flags & STRIX_STREAM_DONTWAIT);
	struct strix_stream *stream = strix_file_stream(file);
	struct strix_ctx *ctx = file->private_data;
	u32 kinds = batch->flags & BOTH_KINDS;
	long result, count;

	if (!batch->count || !kinds || (batch->flags & ~(BOTH_KINDS | STRIX_STREAM_DONTWAIT)))
		return -EINVAL;
	do {
		result = strix_file_wait(file, strix_slots_reapable, kinds,
					 waits ? MAX_SCHEDULE_TIMEOUT : 0);
		if (result)
			return result;
		/* Read first: the last message may come together with the end. */
		scoped_guard(spinlock_bh, &stream->lock)
			result = end_status(ctx, kinds);
		count = reap_queue(stream, &ctx->rx, STRIX_STREAM_RECEIVED, batch, 0);
		result = reap_queue(stream, &ctx->tx, STRIX_STREAM_SENT, batch, count) ?: result;
	} while (result == -EAGAIN);
	return result;
}

static long get_stats(struct strix_stream *stream, void __user *user)
{
	struct strix_stream_stats stats;

	scoped_guard(spinlock_bh, &stream->lock)
		stats = stream->stats;
	return copy_to_user(user, &stats, sizeof(stats)) ? -EFAULT : 0;
}

long strix_slots_ioctl(struct file *file, unsigned int command, unsigned long argument)
{
	struct strix_ctx *ctx = file->private_data;
	void __user *user = (void __user *)argument;
	struct strix_stream_batch batch;
	long err;

	if (command == STRIX_STREAM_SETUP)
		return set_up(file, user);
	if (command == STRIX_STREAM_STATS)
		return get_stats(strix_file_stream(file), user);
	if (command != STRIX_STREAM_POST_RX && command != STRIX_STREAM_SUBMIT_TX &&
	    command != STRIX_STREAM_REAP)
		return -ENOTTY;

	if (copy_from_user(&batch, user, sizeof(batch)))
		return -EFAULT;
	if (!has_pools(file))
		return -EINVAL;
	if (command == STRIX_STREAM_REAP)
		return reap(file, &batch);
	if (command == STRIX_STREAM_POST_RX)
		err = add(file, &ctx->rx, &batch);
	else
		err = strix_ctx_add_writer(ctx) ?: add(file, &ctx->tx, &batch);
	if (!err)
		strix_poll_run(strix_file_stream(file)->poll);
	return err;
}
