// SPDX-License-Identifier: GPL-2.0
#include "stream/io.h"

/* Marks the context as having its buffers, so that it can be attached. Under the stream's mutex. */
void strix_file_commit(struct file *file)
{
	struct strix_stream *stream = strix_file_stream(file);
	struct strix_ctx *ctx = file->private_data;

	guard(spinlock_bh)(&stream->lock);
	/* Pairs with the acquire in strix_file_committed(). */
	smp_store_release(&ctx->committed, true);
	stream->ops->kick(stream);
}

static bool holds(struct file *file, strix_condition *condition, u32 arg)
{
	struct strix_stream *stream = strix_file_stream(file);

	guard(spinlock_bh)(&stream->lock);
	return condition(stream, file->private_data, arg);
}

/* Looks at the rings itself first. A @timeout of 0 gives -EAGAIN, and one that passes -ETIMEDOUT. */
int strix_file_wait(struct file *file, strix_condition *condition, u32 arg, long timeout)
{
	struct strix_stream *stream = strix_file_stream(file);
	long left;

	if (holds(file, condition, arg))
		return 0;
	strix_poll_run(stream->poll);
	if (!timeout)
		return holds(file, condition, arg) ? 0 : -EAGAIN;
	left = wait_event_interruptible_timeout(stream->wait, holds(file, condition, arg), timeout);
	if (left < 0)
		return left;
	return left ? 0 : -ETIMEDOUT;
}
