/* SPDX-License-Identifier: GPL-2.0 */
/* A stream as a device: /dev/tbstreamN and its files in sysfs. */
#ifndef STRIX_STREAM_NODE_H
#define STRIX_STREAM_NODE_H

#include "stream/protocol.h"

struct strix_stream *strix_node_create(const struct class *class, dev_t number, const char *name,
				       struct strix_protocol *proto);
void strix_node_destroy(struct strix_stream *stream);

#endif
