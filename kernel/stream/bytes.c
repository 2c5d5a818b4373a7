// SPDX-License-Identifier: GPL-2.0
/*
 * read() and write(). Each frame has a page of its own, which belongs to the
 * holder of the queue's mutex from @reaped to @done, and from @added on. Nobody
 * sleeps for the peer while holding that mutex.
 *
 * tar refuses a short read that ends inside a block, and a frame's payload is
 * no whole number of blocks. So a write is cut into batches of whole blocks,
 * and the reader sees a batch only once all of it has come.
 */
#include <linux/uio.h>

#include "stream/io.h"

/* Frames copied before they are posted, or given back. */
#define BATCH	32U
#define BLOCK	512U

/* Makes the context a byte stream, unless it has pools. */
int strix_bytes_commit(struct file *file)
{
	struct strix_stream *stream = strix_file_stream(file);
	struct strix_ctx *ctx = file->private_data;

	if (!strix_file_committed(file)) {
		guard(mutex)(&stream->mutex);
		if (!ctx->committed) {
			int err = strix_ctx_make_bytes(ctx, stream->ops->header_size);

			if (err)
				return err;
			strix_file_commit(file);
		}
	}
	return ctx->slot_frames ? -EINVAL : 0;
}

static long timeout_of(const struct kiocb *iocb)
{
	return (iocb->ki_filp->f_flags & O_NONBLOCK) || (iocb->ki_flags & IOCB_NOWAIT) ?
	       0 : MAX_SCHEDULE_TIMEOUT;
}

static u32 frames_to_read(struct strix_ctx *ctx)
{
	struct strix_stream_queue *rx = &ctx->rx;
	u32 end = rx->done;

	if (!ctx->ended && !ctx->error)
		while (end != rx->reaped &&
		       strix_message_at(rx, end - 1)->tag == STRIX_TAG_CONTINUED)
			end--;
	return end - rx->reaped;
}

bool strix_bytes_readable(struct strix_stream *stream, struct strix_ctx *ctx, u32 arg)
{
	return frames_to_read(ctx) || ctx->ended || ctx->error;
}

/* Copies a batch. Returns the bytes, or else why there are none: 0 for the end, or -EAGAIN. */
static ssize_t read_some(struct strix_stream *stream, struct strix_ctx *ctx,
			 struct iov_iter *to)
{
	struct strix_stream_queue *rx = &ctx->rx;
	u32 count = 0, ready;
	size_t total = 0;

	guard(mutex)(&rx->mutex);
	scoped_guard(spinlock_bh, &stream->lock) {
		ready = min(frames_to_read(ctx), BATCH);
		if (!ready)
			return ctx->ended ? strix_ctx_end(ctx) : ctx->error ?: -EAGAIN;
	}
	for (; count < ready; count++) {
		u32 index = rx->reaped + count;
		u32 left = strix_message_at(rx, index)->length - rx->offset;
		size_t copied = copy_to_iter(strix_trailer_at(rx, index) + ctx->header_size +
					     rx->offset, left, to);

		total += copied;
		rx->offset = copied == left ? 0 : rx->offset + copied;
		if (copied != left)
			break;
	}
	scoped_guard(spinlock_bh, &stream->lock) {
		rx->reaped += count;
		rx->added += count;
	}
	if (count)
		strix_poll_run(stream->poll);
	return total ?: -EFAULT;
}

ssize_t strix_bytes_read(struct kiocb *iocb, struct iov_iter *to)
{
	struct file *file = iocb->ki_filp;
	ssize_t total = 0, result = strix_bytes_commit(file);

	while (!result && iov_iter_count(to)) {
		result = strix_file_wait(file, strix_bytes_readable, 0,
					 total ? 0 : timeout_of(iocb));
		if (result)
			break;
		result = read_some(strix_file_stream(file), file->private_data, to);
		if (result <= 0 && result != -EAGAIN)
			break;
		total += max(result, 0L);
		result = 0;
	}
	return total ?: result;
}

/* Only what the other end has room for is taken, so that closing never waits for its reader. */
static u32 room(struct strix_stream *stream, struct strix_ctx *ctx)
{
	struct strix_stream_queue *tx = &ctx->tx;
	u32 credit = stream->attached == ctx ? stream->ops->credit(stream) : 0;

	return min(credit - min(credit, tx->added - tx->posted),
		   tx->slots - (tx->added - tx->done));
}

bool strix_bytes_writable(struct strix_stream *stream, struct strix_ctx *ctx, u32 arg)
{
	return ctx->error || ctx->peer_closed || room(stream, ctx);
}

static ssize_t write_some(struct strix_stream *stream, struct strix_ctx *ctx,
			  struct iov_iter *from)
{
	size_t total = 0, payload = STRIX_FRAME_SIZE - ctx->header_size, budget;
	struct strix_stream_queue *tx = &ctx->tx;
	u32 count = 0, most;

	guard(mutex)(&tx->mutex);
	scoped_guard(spinlock_bh, &stream->lock) {
		if (ctx->error || ctx->peer_closed)
			return ctx->error ?: -EPIPE;
		most = min(room(stream, ctx), BATCH);
	}
	if (!most)
		return 0;
	budget = round_down(most * payload, BLOCK);
	for (; count < most; count++) {
		u32 index = tx->added + count;
		size_t copied = copy_from_iter(strix_trailer_at(tx, index) + ctx->header_size,
					       min(payload, budget - total), from);

		if (!copied)
			break;
		strix_message_at(tx, index)->length = copied;
		strix_message_at(tx, index)->tag = STRIX_TAG_CONTINUED;
		total += copied;
	}
	if (count)
		strix_message_at(tx, tx->added + count - 1)->tag = 0;
	scoped_guard(spinlock_bh, &stream->lock)
		tx->added += count;
	strix_poll_run(stream->poll);
	return total ?: -EFAULT;
}

ssize_t strix_bytes_write(struct kiocb *iocb, struct iov_iter *from)
{
	struct file *file = iocb->ki_filp;
	struct strix_ctx *ctx = file->private_data;
	ssize_t total = 0, result = strix_bytes_commit(file) ?: strix_ctx_add_writer(ctx);

	while (result >= 0 && iov_iter_count(from)) {
		WRITE_ONCE(ctx->wrote, true);
		result = strix_file_wait(file, strix_bytes_writable, 0, timeout_of(iocb)) ?:
			 write_some(strix_file_stream(file), ctx, from);
		total += max(result, 0L);
		if (result >= 0 && signal_pending(current))
			result = -ERESTARTSYS;
	}
	return total ?: result;
}
