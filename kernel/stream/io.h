/* SPDX-License-Identifier: GPL-2.0 */
/* Moving data through a stream's node, as bytes or in slots. */
#ifndef STRIX_STREAM_IO_H
#define STRIX_STREAM_IO_H

#include <linux/fs.h>

#include "stream/stream.h"

/* A file's private data is its context. */
static inline struct strix_stream *strix_file_stream(struct file *file)
{
	return container_of(file_inode(file)->i_cdev, struct strix_stream, cdev);
}

static inline bool strix_file_committed(struct file *file)
{
	/* Pairs with the release in strix_file_commit(). */
	return smp_load_acquire(&((struct strix_ctx *)file->private_data)->committed);
}

typedef bool strix_condition(struct strix_stream *stream, struct strix_ctx *ctx, u32 arg);

void strix_file_commit(struct file *file);
int strix_file_wait(struct file *file, strix_condition *condition, u32 arg, long timeout);

int strix_bytes_commit(struct file *file);
strix_condition strix_bytes_readable;
strix_condition strix_bytes_writable;
ssize_t strix_bytes_read(struct kiocb *iocb, struct iov_iter *to);
ssize_t strix_bytes_write(struct kiocb *iocb, struct iov_iter *from);

strix_condition strix_slots_reapable;
long strix_slots_ioctl(struct file *file, unsigned int command, unsigned long argument);
int strix_slots_mmap(struct file *file, struct vm_area_struct *vma);

#endif
