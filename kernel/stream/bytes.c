// SPDX-License-Identifier: GPL-2.0
/*
 * read() and write(). Each frame has a page of its own, which belongs to the
 * holder of the flow's mutex from @reaped to @done, and from @added on. Nobody
 * sleeps for the peer while holding that mutex.
 *
 * tar refuses a short read that ends inside a block, and a frame's payload is no
 * whole number of blocks. So a write is cut into batches of whole blocks, and
 * the reader sees a batch only once all of it has come.
 */
#include <linux/uio.h>

#include "stream/file.h"

/* Frames copied before they are posted, or given back. */
#define BATCH	32U
#define BLOCK	512U

/* Makes the opening a byte stream, unless it has pools. */
int strix_bytes_commit(struct file *file)
{
	struct strix_stream *stream = strix_file_stream(file);
	struct strix_opening *opening = file->private_data;

	if (!strix_file_committed(file)) {
		guard(mutex)(&stream->mutex);
		if (!opening->committed) {
			int err = strix_opening_make_bytes(opening, stream->dialect->header_size);

			if (err)
				return err;
			strix_file_commit(file);
		}
	}
	return opening->slot_frames ? -EINVAL : 0;
}

static long patience(const struct kiocb *iocb)
{
	return (iocb->ki_filp->f_flags & O_NONBLOCK) || (iocb->ki_flags & IOCB_NOWAIT) ?
	       0 : MAX_SCHEDULE_TIMEOUT;
}

static u32 frames_to_read(struct strix_opening *opening)
{
	struct strix_flow *rx = &opening->rx;
	u32 end = rx->done;

	if (!opening->ended && !opening->error)
		while (end != rx->reaped && strix_flow_at(rx, end - 1)->tag == STRIX_TAG_CONTINUED)
			end--;
	return end - rx->reaped;
}

bool strix_bytes_readable(struct strix_stream *stream, struct strix_opening *opening, u32 arg)
{
	return frames_to_read(opening) || opening->ended || opening->error;
}

/* Copies a batch. Returns the bytes, or else why there are none: 0 for the end, or -EAGAIN. */
static ssize_t read_some(struct strix_stream *stream, struct strix_opening *opening,
			 struct iov_iter *to)
{
	struct strix_flow *rx = &opening->rx;
	u32 count = 0, ready;
	size_t total = 0;

	guard(mutex)(&rx->mutex);
	scoped_guard(spinlock_bh, &stream->lock) {
		ready = min(frames_to_read(opening), BATCH);
		if (!ready)
			return opening->ended ? strix_opening_end(opening) : opening->error ?: -EAGAIN;
	}
	for (; count < ready; count++) {
		u32 index = rx->reaped + count, left = strix_flow_at(rx, index)->length - rx->offset;
		size_t copied = copy_to_iter(strix_flow_frame(rx, index) + opening->header_size +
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
		strix_pump_run(stream);
	return total ?: -EFAULT;
}

ssize_t strix_bytes_read(struct kiocb *iocb, struct iov_iter *to)
{
	struct file *file = iocb->ki_filp;
	ssize_t total = 0, result = strix_bytes_commit(file);

	while (!result && iov_iter_count(to)) {
		result = strix_file_wait(file, strix_bytes_readable, 0, total ? 0 : patience(iocb));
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
static u32 room(struct strix_stream *stream, struct strix_opening *opening)
{
	struct strix_flow *tx = &opening->tx;
	u32 credit = stream->rider == opening ? stream->dialect->credit(stream) : 0;

	return min(credit - min(credit, tx->added - tx->posted), tx->slots - (tx->added - tx->done));
}

bool strix_bytes_writable(struct strix_stream *stream, struct strix_opening *opening, u32 arg)
{
	return opening->error || opening->unheard || room(stream, opening);
}

static ssize_t write_some(struct strix_stream *stream, struct strix_opening *opening,
			  struct iov_iter *from)
{
	size_t total = 0, payload = STRIX_FRAME_SIZE - opening->header_size, budget;
	struct strix_flow *tx = &opening->tx;
	u32 count = 0, most;

	guard(mutex)(&tx->mutex);
	scoped_guard(spinlock_bh, &stream->lock) {
		if (opening->error || opening->unheard)
			return opening->error ?: -EPIPE;
		most = min(room(stream, opening), BATCH);
	}
	if (!most)
		return 0;
	budget = round_down(most * payload, BLOCK);
	for (; count < most; count++) {
		u32 index = tx->added + count;
		size_t copied = copy_from_iter(strix_flow_frame(tx, index) + opening->header_size,
					       min(payload, budget - total), from);

		if (!copied)
			break;
		strix_flow_at(tx, index)->length = copied;
		strix_flow_at(tx, index)->tag = STRIX_TAG_CONTINUED;
		total += copied;
	}
	if (count)
		strix_flow_at(tx, tx->added + count - 1)->tag = 0;
	scoped_guard(spinlock_bh, &stream->lock)
		tx->added += count;
	strix_pump_run(stream);
	return total ?: -EFAULT;
}

ssize_t strix_bytes_write(struct kiocb *iocb, struct iov_iter *from)
{
	struct file *file = iocb->ki_filp;
	struct strix_opening *opening = file->private_data;
	ssize_t total = 0, result = strix_bytes_commit(file) ?: strix_opening_add_writer(opening);

	while (result >= 0 && iov_iter_count(from)) {
		WRITE_ONCE(opening->wrote, true);
		result = strix_file_wait(file, strix_bytes_writable, 0, patience(iocb)) ?:
			 write_some(strix_file_stream(file), opening, from);
		total += max(result, 0L);
		if (result >= 0 && signal_pending(current))
			result = -ERESTARTSYS;
	}
	return total ?: result;
}
