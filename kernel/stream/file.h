/* SPDX-License-Identifier: GPL-2.0 */
/* Opening, polling and closing a stream's node. */
#ifndef STRIX_STREAM_FILE_H
#define STRIX_STREAM_FILE_H

#include <linux/fs.h>

extern const struct file_operations strix_stream_fops;

#endif
