/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A stream protocol, and its Thunderbolt service. Each of its streams has a
 * binding to each of its cables, and at most one of those bindings has the
 * rings.
 */
#ifndef STRIX_STREAM_PROTOCOL_H
#define STRIX_STREAM_PROTOCOL_H

#include "stream/stream.h"

/* From the furthest from working to the nearest. */
enum strix_stream_state {
	STRIX_STREAM_NO_PEER,
	STRIX_STREAM_NO_RINGS,
	STRIX_STREAM_PEER_NO_RINGS,
	STRIX_STREAM_DEAD,
	STRIX_STREAM_CONNECTING,
	STRIX_STREAM_READY,
};

/* The first member of the protocol's own structure. */
struct strix_binding {
	struct list_head node;		/* changed under all three locks */
	struct strix_stream *stream;
	struct tb_service *cable;
	enum strix_stream_state state;	/* under the stream's mutex */
};

struct strix_protocol {
	struct strix_service service;
	const struct strix_protocol_ops *ops;
	size_t binding_size;
	u32 longest_name;
	/* Called under protocols_mutex alone. Closing may be repeated. */
	bool (*add)(struct strix_binding *binding);
	void (*open)(struct strix_binding *binding);
	void (*close)(struct strix_binding *binding);
	void (*remove)(struct strix_binding *binding);

	u32 users;
};

extern struct strix_protocol strix_native_protocol;
extern struct strix_protocol strix_upstream_protocol;

/* The caller serializes these two. */
int strix_protocol_add(struct strix_protocol *proto, struct strix_stream *stream);
void strix_protocol_remove(struct strix_stream *stream);

#endif
