/* SPDX-License-Identifier: GPL-2.0 */
/* The Ethernet interface that rides a peer's session. The port's GIDs come from its addresses. */
#ifndef STRIX_NET_NETDEV_H
#define STRIX_NET_NETDEV_H

#include "transport/peer.h"

struct net_device *strix_net_create(struct strix_peer *peer, struct device *parent, const u8 *mac);
void strix_net_destroy(struct net_device *netdev);
void strix_net_set_link(struct net_device *netdev, const struct strix_peer_status *status);

#endif
