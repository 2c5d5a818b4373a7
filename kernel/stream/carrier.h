/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A carrier: the Thunderbolt service of one protocol. Each of its streams has a
 * leg on each of its cables, and at most one of those legs has the rings.
 */
#ifndef STRIX_STREAM_CARRIER_H
#define STRIX_STREAM_CARRIER_H

#include "link/service.h"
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

/* The first member of the carrier's own structure. */
struct strix_leg {
	struct list_head node;		/* changed under all three locks */
	struct strix_stream *stream;
	struct tb_service *cable;
	enum strix_stream_state state;	/* under the stream's mutex */
};

struct strix_carrier {
	struct strix_service service;
	const struct strix_dialect *dialect;
	size_t leg_size;
	u32 longest_name;
	/* Called under the carriers' mutex alone. Closing may be repeated. */
	void (*add)(struct strix_leg *leg);
	void (*open)(struct strix_leg *leg);
	void (*close)(struct strix_leg *leg);
	void (*remove)(struct strix_leg *leg);

	u32 users;
};

extern struct strix_carrier strix_native_carrier;
extern struct strix_carrier strix_upstream_carrier;

/* The caller serializes these two. */
int strix_carrier_add(struct strix_carrier *carrier, struct strix_stream *stream);
void strix_carrier_remove(struct strix_stream *stream);

#endif
