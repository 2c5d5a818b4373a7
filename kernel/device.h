/* SPDX-License-Identifier: GPL-2.0 */
/* A device: one peer, with the RDMA device and the network interface that reach it. */
#ifndef STRIX_DEVICE_H
#define STRIX_DEVICE_H

#include <linux/if_ether.h>
#include <linux/platform_device.h>
#include <linux/ratelimit.h>

#include "link/link.h"
#include "transport/transport.h"

#define STRIX_OFFER_SIZE	96

struct strix_device {
	struct platform_device *pdev;
	struct strix_peer *peer;
	struct net_device *netdev;
	struct delayed_work outage_work;

	struct mutex mutex;		/* guards the rest; taken before the peer's */
	struct strix_verbs *verbs;	/* NULL while the interface exists without it */
	struct strix_peer_status status;
	const char *state;		/* as sysfs shows it */
	bool interface_up;
	bool peer_interface_down;
	bool lower_id;			/* than the peer's */
	u8 peer_id[STRIX_HOST_ID_SIZE];
	u8 mac[ETH_ALEN];
	u8 peer_mac[ETH_ALEN];
	char offer[STRIX_OFFER_SIZE + 1];
	char peer_offer[STRIX_OFFER_SIZE + 1];
	struct ratelimit_state offer_limit;
};

struct strix_device *strix_device_create(struct device *parent, u32 index, const u8 *host_id);
void strix_device_destroy(struct strix_device *dev);
void strix_device_assign(struct strix_device *dev, const u8 *host_id, const u8 *peer_id);
void strix_device_sync(struct strix_device *dev, struct strix_link_view *link);
void strix_device_end_session(struct strix_device *dev);
void strix_device_refresh(struct strix_device *dev);

#endif
