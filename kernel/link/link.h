/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A link: one cable to a host that advertises our service. Each stream has a
 * link of its own, with a name, beside the unnamed one of the RDMA device.
 */
#ifndef STRIX_LINK_LINK_H
#define STRIX_LINK_LINK_H

#include <linux/kfifo.h>
#include <linux/workqueue.h>

#include "link/handshake.h"
#include "link/paths.h"

struct strix_link;

/* One exchange between a link and the owner of its lanes. */
struct strix_link_sync {
	/* From the link */
	const struct strix_rdma_data *peer;
	u32 lanes;		/* how many may carry frames; no frame may leave on the rest */
	bool fresh;		/* @peer comes from a hello that has just arrived */
	bool restarted;		/* the peer has new rings, or is another host */
	/* From the owner */
	struct strix_rdma_data *self;
	u32 live_lanes;
	u32 dead_lanes;
};

/* Called in process context, one at a time for each link. None may take the domain's lock. */
struct strix_link_ops {
	/* How many ring pairs to hold. Without an owner, 0 gives back those that are held. */
	u32 (*lanes_wanted)(struct strix_link *link);
	/* Starts the lanes with RX buffers, and sets @owner and @owner_name. -EAGAIN: not yet. */
	int (*bind)(struct strix_link *link, const u8 *peer_id);
	void (*sync)(struct strix_link *link, struct strix_link_sync *sync);
	/* Stops the lanes and takes its buffers back. The paths are disabled. */
	void (*unbind)(struct strix_link *link);
	struct strix_lane_shape shape;
};

enum strix_link_state {
	STRIX_LINK_CONNECTING,
	STRIX_LINK_ACTIVE,
	STRIX_LINK_VERSION_MISMATCH,
	STRIX_LINK_SAME_HOST_ID,
	STRIX_LINK_NO_RINGS,
	STRIX_LINK_PEER_NO_RINGS,
	STRIX_LINK_DEAD,
};

struct strix_link_status {
	enum strix_link_state state;
	const char *owner_name;
	u8 peer_id[STRIX_HOST_ID_SIZE];
	u32 peer_version;
	u32 rings;
	u32 live_lanes;
	u32 dead_lanes;
};

struct strix_link_hello {
	struct strix_hello hello;
	u32 length;
};

struct strix_link {
	/* Set before strix_control_add() */
	struct tb_service *service;
	const struct strix_link_ops *ops;
	char name[STRIX_NAME_SIZE];

	const u8 *host_id;
	struct workqueue_struct *wq;
	struct list_head node;		/* in the control channel's list */

	spinlock_t lock;		/* guards the next four */
	bool open;
	bool ping;
	DECLARE_KFIFO(hellos, struct strix_link_hello, 8);
	struct strix_link_status status;

	/* The rest belongs to @work while the link is open. */
	struct delayed_work work;
	struct strix_handshake handshake;
	void *owner;
	const char *owner_name;
	u8 owner_peer_id[STRIX_HOST_ID_SIZE];

	/* While @routing, @route_work owns @paths' in_hops and reads @wanted_hops. */
	struct work_struct route_work;
	struct strix_paths paths;
	u16 wanted_hops[STRIX_LINK_LANES];
	unsigned long route_after;
	bool routing;
};

extern const uuid_t strix_protocol_uuid;

/* What the control channel needs in front of a hello. */
struct strix_xdomain_header {
	u32 route_hi;
	u32 route_lo;
	u32 words;		/* that follow this one */
	uuid_t protocol;
	/* Protocol handlers are not told which link a message came by. */
	uuid_t from;
	uuid_t to;
};

void strix_link_init(struct strix_link *link);
void strix_link_open(struct strix_link *link);
void strix_link_close(struct strix_link *link);
bool strix_link_accept(struct strix_link *link, const struct strix_xdomain_header *header,
		       size_t length);
void strix_link_kick(struct strix_link *link, bool ping);
struct strix_link_status strix_link_status(struct strix_link *link);
const char *strix_link_state_name(enum strix_link_state state);

#endif
