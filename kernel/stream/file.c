// SPDX-License-Identifier: GPL-2.0
#include <linux/module.h>
#include <linux/poll.h>
#include <linux/sched/signal.h>

#include "stream/file.h"
#include "stream/io.h"

/* A live peer confirms frames, and starts to use up buffers, in a few round trips of hellos. */
#define DELIVERY_TIMEOUT	(10 * HZ)
#define DRAIN_QUIET_NS		(2ULL * NSEC_PER_SEC)

/* By then a peer has either heard that its credit is gone, or found us silent and stopped. */
#define REVOCATION_QUIET_NS	(STRIX_HELLO_SILENT_NS + NSEC_PER_SEC)

/* The closing process cannot be killed, so a peer that trickles frames gets only this long. */
#define LONGEST_DRAIN_NS	(30ULL * NSEC_PER_SEC)
#define DRAIN_STEP		(HZ / 10)

static int join(struct strix_stream *stream, struct file *file)
{
	struct strix_ctx *ctx;

	guard(mutex)(&stream->mutex);
	ctx = stream->ctx;
	if (stream->removed)
		return -ENODEV;
	if (ctx && ctx->slot_frames)
		return -EBUSY;
	ctx = ctx ?: strix_ctx_create();
	if (!ctx)
		return -ENOMEM;
	ctx->files++;
	file->private_data = ctx;

	guard(spinlock_bh)(&stream->lock);
	stream->ctx = ctx;
	return 0;
}

static bool is_detached(struct strix_stream *stream, struct strix_ctx *ctx)
{
	guard(spinlock_bh)(&stream->lock);
	return stream->attached != ctx;
}

/* Returns once the rings hold nothing of the context's, or have not moved for @quiet_ns. */
static void await_drain(struct strix_stream *stream, struct strix_ctx *ctx, u64 quiet_ns)
{
	u64 start = ktime_get_ns(), now;

	while (!wait_event_timeout(stream->wait, is_detached(stream, ctx), DRAIN_STEP)) {
		guard(spinlock_bh)(&stream->lock);
		now = ktime_get_ns();
		if (now - max(start, stream->active_at) >= quiet_ns ||
		    now - start >= LONGEST_DRAIN_NS)
			return;
	}
}

/* Returns false if the RX ring holds nothing of the context's. */
static bool revoke_credit(struct strix_stream *stream, struct strix_ctx *ctx)
{
	guard(spinlock_bh)(&stream->lock);
	if (stream->attached != ctx || !ctx->rx.in_ring)
		return false;
	ctx->credit_revoked = true;
	stream->ops->request_ack(stream);
	return true;
}

/*
 * Our own pages can stay in the rings. A dma-buf is its program's again once
 * close() returns. A frame that meets a stopped ring can wedge its sender's
 * controller, so the RX ring restarts only once the peer may send no more.
 */
static void return_dmabufs(struct strix_stream *stream, struct strix_ctx *ctx)
{
	if (!ctx->tx.pool.pages.dmabuf && !ctx->rx.pool.pages.dmabuf)
		return;
	await_drain(stream, ctx, DRAIN_QUIET_NS);
	if (revoke_credit(stream, ctx))
		await_drain(stream, ctx, REVOCATION_QUIET_NS);
	guard(mutex)(&stream->mutex);
	if (stream->attached == ctx)
		strix_stream_force_detach(stream);
}

static int stream_release(struct inode *inode, struct file *file)
{
	struct strix_stream *stream = strix_file_stream(file);
	struct strix_ctx *ctx = file->private_data;

	scoped_guard(mutex, &stream->mutex) {
		if (--ctx->files)
			return 0;
		guard(spinlock_bh)(&stream->lock);
		/* The killed process may have been meant to write it all. */
		if (ctx->holder_killed && !ctx->wrote)
			strix_stream_fail(stream, ctx, STRIX_CTX_ABORTED);
		stream->ctx = NULL;
		ctx->closed = true;
		stream->ops->closed(stream, ctx->committed && !ctx->wrote &&
				    !ctx->error && !ctx->peer_closed &&
				    !(file->f_mode & FMODE_READ));
	}
	return_dmabufs(stream, ctx);
	strix_ctx_put(ctx);
	return 0;
}

/* A file that can both read and write may want pools, so its first call decides. */
static int stream_open_node(struct inode *inode, struct file *file)
{
	int err = join(strix_file_stream(file), file);

	if (err)
		return err;
	if (file->f_mode & FMODE_WRITE)
		err = strix_ctx_add_writer(file->private_data);
	if (!err && (file->f_flags & O_ACCMODE) != O_RDWR)
		err = strix_bytes_commit(file);
	if (err)
		stream_release(inode, file);
	return err ?: stream_open(inode, file);
}

/* 0 if the other end has all that was sent, or with @queued all that was submitted. */
static int delivery(struct strix_ctx *ctx, bool queued)
{
	if (!ctx->undelivered && !(queued && ctx->tx.posted != ctx->tx.added))
		return 0;
	return ctx->error ?: ctx->peer_closed ? -EPIPE : -EAGAIN;
}

static bool delivery_known(struct strix_stream *stream, struct strix_ctx *ctx, u32 queued)
{
	if (delivery(ctx, queued) != -EAGAIN)
		return true;
	if (ctx->tx.posted == ctx->tx.added || !queued)
		stream->ops->request_ack(stream);
	return false;
}

static int await_delivery(struct file *file, bool queued, long timeout)
{
	struct strix_stream *stream = strix_file_stream(file);
	int err;

	if (!(file->f_mode & FMODE_WRITE))
		return 0;
	err = strix_file_wait(file, delivery_known, queued, timeout);
	if (err)
		return err;
	guard(spinlock_bh)(&stream->lock);
	err = delivery(file->private_data, queued);
	/* Another thread has written since. */
	return err == -EAGAIN ? 0 : err;
}

/*
 * Is a signal ending the calling process? PF_SIGNALED does not say: it is also
 * set on the other threads of a process that exits by itself.
 */
static bool process_is_killed(void)
{
	/* Only a task itself replaces its signal handlers. */
	struct sighand_struct *sighand = rcu_dereference_protected(current->sighand, true);
	const int signal_bits = 0x7f;

	guard(spinlock_irq)(&sighand->siglock);
	return (current->signal->flags & SIGNAL_GROUP_EXIT) &&
	       (current->signal->group_exit_code & signal_bits);
}

/*
 * A killed writer leaves a gap, so the context ends there even if others still
 * have it open. A process that merely inherited the descriptor leaves none.
 */
static void note_kill(struct file *file)
{
	struct strix_stream *stream = strix_file_stream(file);
	struct strix_ctx *ctx = file->private_data;
	bool is_writer = strix_ctx_has_writer(ctx);

	/* What write() has accepted goes into the ring first. */
	strix_poll_run(stream->poll);
	scoped_guard(spinlock_bh, &stream->lock) {
		if (is_writer)
			strix_stream_fail(stream, ctx, STRIX_CTX_ABORTED);
		else
			ctx->holder_killed = true;
		stream->ops->kick(stream);
	}
}

/*
 * So that close() reports bytes that did not arrive. Upstream's last frames
 * wait for the reader, for as long as a signal could still end that.
 */
static int stream_flush(struct file *file, fl_owner_t id)
{
	struct strix_ctx *ctx = file->private_data;
	bool unbounded = !strix_file_stream(file)->ops->header_size &&
			 !(current->flags & PF_EXITING);

	if (!(file->f_mode & FMODE_WRITE))
		return 0;
	if (process_is_killed()) {
		note_kill(file);
		return 0;
	}
	if (!strix_file_committed(file))
		return 0;
	return await_delivery(file, !ctx->slot_frames,
			      unbounded ? MAX_SCHEDULE_TIMEOUT : DELIVERY_TIMEOUT);
}

static int stream_fsync(struct file *file, loff_t start, loff_t end, int datasync)
{
	return await_delivery(file, true, MAX_SCHEDULE_TIMEOUT);
}

static __poll_t stream_poll(struct file *file, poll_table *table)
{
	struct strix_stream *stream = strix_file_stream(file);
	struct strix_ctx *ctx = file->private_data;
	__poll_t events = 0;
	bool in, out;

	if (strix_bytes_commit(file) == -ENOMEM)
		return EPOLLERR;
	poll_wait(file, &stream->wait, table);

	guard(spinlock_bh)(&stream->lock);
	if (ctx->slot_frames) {
		in = strix_slots_reapable(stream, ctx, STRIX_STREAM_RECEIVED);
		out = strix_slots_reapable(stream, ctx, STRIX_STREAM_SENT);
	} else {
		in = strix_bytes_readable(stream, ctx, 0);
		out = strix_bytes_writable(stream, ctx, 0);
	}
	if (in)
		events |= EPOLLIN | EPOLLRDNORM;
	if (out)
		events |= EPOLLOUT | EPOLLWRNORM;
	if (ctx->ended)
		events |= EPOLLHUP | (ctx->cut_short ? EPOLLERR : 0);
	else if (ctx->error)
		events |= EPOLLERR;
	return events;
}

const struct file_operations strix_stream_fops = {
	.owner = THIS_MODULE,
	.open = stream_open_node,
	.flush = stream_flush,
	.fsync = stream_fsync,
	.release = stream_release,
	.poll = stream_poll,
	.read_iter = strix_bytes_read,
	.write_iter = strix_bytes_write,
	.splice_read = copy_splice_read,
	.splice_write = iter_file_splice_write,
	.unlocked_ioctl = strix_slots_ioctl,
	.compat_ioctl = compat_ptr_ioctl,
	.mmap = strix_slots_mmap,
};
