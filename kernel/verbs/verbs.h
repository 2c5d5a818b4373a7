/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The RDMA device of one peer.
 *
 * The data path runs under the peer's lock, and so does every change to what it
 * reads. It finds QPs and keys in xarrays and takes no reference: an object
 * leaves its xarray, and the lock is taken once, before it is freed.
 */
#ifndef STRIX_VERBS_VERBS_H
#define STRIX_VERBS_VERBS_H

#include <linux/kfifo.h>
#include <linux/llist.h>
#include <rdma/ib_verbs.h>

#include "transport/peer.h"
#include "verbs/request.h"

#define STRIX_PORT		1

#define STRIX_MAX_WR		32768U
#define STRIX_MAX_SGE		32U
#define STRIX_MAX_INLINE	1024U
#define STRIX_MAX_CQE		(1U << 20)
#define STRIX_MAX_READS		16U
#define STRIX_MAX_FAST_PAGES	512U
#define STRIX_MAX_MR_SIZE	(1ULL << 40)
#define STRIX_MAX_GROUPS	1024U
#define STRIX_MAX_GROUP_QPS	64U
#define STRIX_MAX_GIDS		256U

enum strix_object {
	STRIX_PD,
	STRIX_MR,
	STRIX_MW,
	STRIX_CQ,
	STRIX_QP,
	STRIX_SRQ,
	STRIX_AH,
	STRIX_OBJECTS
};

struct strix_mr;
struct strix_qp;

/* Part of one SGE or remote range, checked. Without @mr, @offset is a kernel address. */
struct strix_span {
	struct strix_mr *mr;
	u64 offset;		/* from the start of the MR's first page */
	u32 length;
};

/* Checked memory, to be walked before the lock is dropped. */
struct strix_cursor {
	u32 left;
	u32 index;
	struct strix_span spans[STRIX_MAX_SGE];
};

struct strix_verbs_stats {
	u64 tx_bytes;
	u64 rx_bytes;
	u64 tx_packets;
	u64 rx_packets;
	u64 tx_multicast;
	u64 rx_multicast;
	u64 tx_discards;
	u64 loopback_bytes;
	u64 rnr_sent;
	u64 rnr_received;
	u64 not_ready;
	u64 remote_errors;
	u64 refused_requests;
	u64 dropped_messages;
	u64 bad_packets;
	u64 timeouts;
	u64 doorbells;
};

/* ACKs that do not wait on a QP, because there is none or it is going. */
struct strix_replies {
	DECLARE_KFIFO(fifo, struct strix_verbs_header, 1024);
	struct strix_verbs_header last;
};

struct strix_verbs {
	struct ib_device ibdev;
	struct strix_peer *peer;
	struct net_device *netdev;

	struct xarray qps;
	struct xarray keys;
	struct xarray ahs;		/* its lock is IRQ-safe, and is held to read an AH */
	u32 next_qpn;
	u32 next_key;
	u32 next_ah;
	atomic_t counts[STRIX_OBJECTS];
	struct llist_head doorbells;

	/* Under the peer's lock */
	struct strix_channel channel;
	struct list_head ready;		/* QPs to serve */
	struct list_head timed;		/* QPs with a timer */
	u64 next_timer;
	struct strix_qp *held_ack;	/* whose ACK waits for its reply, until @held_until */
	u64 held_until;
	u32 last_poster;		/* the RC QP that last took a request */
	struct list_head groups;
	u32 group_count;
	struct strix_source reply_source;
	struct strix_replies remote_replies;
	struct strix_replies local_replies;
	struct strix_cursor from;	/* scratch, for the memory being sent */
	struct strix_cursor to;		/* and the memory being written */
	/* Scratch for a loopback packet. Any datagram fits. */
	struct kvec pieces[1 + 2 * STRIX_MAX_SGE];
	struct strix_verbs_stats stats;

	spinlock_t port_lock;		/* guards the rest; IRQ-safe */
	struct strix_port {
		bool enabled;		/* the interface is up */
		bool active;
		u16 lid;
		u32 gbps;
		u8 peer_mac[ETH_ALEN];
	} port;
	u64 link_downs;
	struct strix_gid {
		union ib_gid gid;
		u16 vlan;
		u8 type;		/* enum ib_gid_type */
		bool valid;
	} gids[STRIX_MAX_GIDS];
};

static inline struct strix_verbs *to_verbs(struct ib_device *ibdev)
{
	return container_of(ibdev, struct strix_verbs, ibdev);
}

static inline struct strix_verbs *strix_channel_verbs(struct strix_channel *channel)
{
	return container_of(channel, struct strix_verbs, channel);
}

/* device.c */
struct strix_verbs *strix_verbs_create(struct strix_peer *peer, struct net_device *netdev,
				       struct device *parent);
void strix_verbs_destroy(struct strix_verbs *dev);
int strix_object_count(struct strix_verbs *dev, enum strix_object object);
void strix_object_uncount(struct strix_verbs *dev, enum strix_object object);
int strix_udata_check(struct ib_udata *udata, size_t response);
int strix_udata_respond(struct ib_udata *udata, const void *response, size_t size);

/* port.c */
extern const struct ib_device_ops strix_port_ops;
void strix_verbs_set_port(struct strix_verbs *dev, const struct strix_port *port);
struct strix_port strix_verbs_port(struct strix_verbs *dev);

/* counters.c */
extern const struct ib_device_ops strix_counter_ops;

#endif
