// SPDX-License-Identifier: GPL-2.0
/*
 * A TCP packet of up to 64 KiB crosses the cable whole and without a checksum,
 * since the controller has its own. A virtio header says so, as it does between a
 * guest and its host, and the receiver's stack segments only what it forwards.
 */
#include <linux/etherdevice.h>
#include <linux/ethtool.h>
#include <linux/if_vlan.h>
#include <linux/virtio_net.h>

#include "net/netdev.h"

/* rdma_cm takes its path MTU from ours, and 1500 would give it only 1024. */
#define DEFAULT_MTU	9000
/* A packet must fit in one run, also with the two tags of stacked VLANs. */
#define MAX_MTU		(STRIX_RUN_BYTES - ETH_HLEN - 2 * VLAN_HLEN)
#define QUEUE_PACKETS	64
#define RX_PACKETS	1024
#define ULP_NUMBER	1

/* A longer packet gets only its headers in the linear part of its skb. */
#define LINEAR_PACKET	2048U
#define LINEAR_HEADERS	128U

#define OFFLOADS	(NETIF_F_SG | NETIF_F_HW_CSUM | NETIF_F_TSO | NETIF_F_TSO6 | NETIF_F_TSO_ECN)

struct strix_net {
	struct net_device *netdev;
	struct strix_peer *peer;
	strix_net_changed_fn *changed;
	struct strix_ulp ulp;
	struct strix_flow flow;
	struct sk_buff_head queue;
	/* The IP stack must not run under the peer's lock, so packets wait for a NAPI poll. */
	struct sk_buff_head received;
	struct napi_struct napi;
	u32 mbps;
};

static netdev_tx_t net_xmit(struct sk_buff *skb, struct net_device *netdev)
{
	struct strix_net *net = netdev_priv(netdev);
	bool kick;

	BUILD_BUG_ON(sizeof(struct virtio_net_hdr) > sizeof(skb->cb));
	if (skb->len > STRIX_RUN_BYTES ||
	    virtio_net_hdr_from_skb(skb, (struct virtio_net_hdr *)skb->cb, true, false, 0)) {
		dev_core_stats_tx_dropped_inc(netdev);
		dev_kfree_skb_any(skb);
		strix_peer_kick(net->peer);
		return NETDEV_TX_OK;
	}
	/* Stop first: whoever takes this packet out then finds the queue stopped, and wakes it. */
	if (skb_queue_len_lockless(&net->queue) + 1 >= QUEUE_PACKETS)
		netif_stop_queue(netdev);
	skb_tx_timestamp(skb);
	kick = __netdev_sent_queue(netdev, skb->len, netdev_xmit_more());
	skb_queue_tail(&net->queue, skb);
	if (kick || netif_queue_stopped(netdev))
		strix_peer_kick(net->peer);
	return NETDEV_TX_OK;
}

static bool add_packet(struct strix_builder *builder, const struct sk_buff *skb)
{
	const u32 prefix = sizeof(struct virtio_net_hdr);
	u32 room = strix_builder_room(builder);
	bool fits = prefix + skb->len <= room;
	void *packet;

	if (!fits && (room < prefix || !strix_builder_is_bulk(builder) ||
		      prefix + skb->len <= STRIX_PACKET_INLINE))
		return false;

	packet = strix_builder_packet(builder, ULP_NUMBER, prefix + (fits ? skb->len : 0));
	memcpy(packet, skb->cb, prefix);
	if (fits) {
		skb_copy_bits(skb, 0, packet + prefix, skb->len);
		return true;
	}
	for (u32 offset = 0; offset < skb->len; offset += STRIX_FRAME_SIZE) {
		u32 length = min(skb->len - offset, STRIX_FRAME_SIZE);

		skb_copy_bits(skb, offset, strix_builder_data_frame(builder, length), length);
	}
	return true;
}

static void complete_packets(struct strix_net *net, u32 packets, u32 bytes)
{
	netdev_completed_queue(net->netdev, packets, bytes);
	if (netif_queue_stopped(net->netdev) &&
	    skb_queue_len_lockless(&net->queue) <= QUEUE_PACKETS / 2)
		netif_wake_queue(net->netdev);
}

static bool net_fill(struct strix_flow *flow, struct strix_builder *builder)
{
	struct strix_net *net = container_of(flow, struct strix_net, flow);
	u32 packets = 0, bytes = 0;
	struct sk_buff *skb;

	while ((skb = skb_dequeue(&net->queue))) {
		if (!add_packet(builder, skb)) {
			skb_queue_head(&net->queue, skb);
			break;
		}
		packets++;
		bytes += skb->len;
		dev_consume_skb_any(skb);
	}
	dev_sw_netstats_tx_add(net->netdev, packets, bytes);
	complete_packets(net, packets, bytes);
	return skb;
}

static const struct strix_flow_ops flow_ops = { .fill = net_fill };

static void net_poll(struct strix_ulp *ulp)
{
	struct strix_net *net = container_of(ulp, struct strix_net, ulp);
	u32 packets = 0, bytes = 0;
	struct sk_buff *skb;

	if (skb_queue_empty_lockless(&net->queue))
		return;
	if (strix_peer_is_up(net->peer) && !strix_peer_is_paused(net->peer)) {
		strix_flow_wake(net->peer, &net->flow);
		return;
	}
	while ((skb = skb_dequeue(&net->queue))) {
		dev_core_stats_tx_dropped_inc(net->netdev);
		packets++;
		bytes += skb->len;
		dev_kfree_skb_any(skb);
	}
	complete_packets(net, packets, bytes);
}

/* Returns NULL without memory, or if the packet makes no sense. */
static struct sk_buff *read_packet(struct net_device *netdev, struct strix_reader *packet)
{
	struct virtio_net_hdr header;
	struct sk_buff *skb;
	u32 length, linear;
	int err;

	if (!strix_reader_copy(packet, &header, sizeof(header)) || packet->left < ETH_HLEN ||
	    packet->left > STRIX_RUN_BYTES)
		return NULL;
	length = packet->left;
	linear = length <= LINEAR_PACKET ? length : LINEAR_HEADERS;
	skb = alloc_skb_with_frags(NET_SKB_PAD + NET_IP_ALIGN + linear, length - linear,
				   PAGE_ALLOC_COSTLY_ORDER, &err, GFP_ATOMIC | __GFP_NOWARN);
	if (!skb)
		return NULL;
	skb_reserve(skb, NET_SKB_PAD + NET_IP_ALIGN);
	skb_put(skb, linear);
	skb->data_len = length - linear;
	skb->len = length;
	skb->dev = netdev;
	while (packet->left) {
		u32 offset = length - packet->left, piece = packet->left;
		const void *data = strix_reader_take(packet, &piece);

		skb_store_bits(skb, offset, data, piece);
	}
	if (!virtio_net_hdr_to_skb(skb, &header, true))
		return skb;
	dev_kfree_skb_any(skb);
	return NULL;
}

static void net_receive(struct strix_ulp *ulp, struct strix_reader *packet)
{
	struct strix_net *net = container_of(ulp, struct strix_net, ulp);
	struct net_device *netdev = net->netdev;
	struct sk_buff *skb = NULL;

	if (netif_running(netdev) && skb_queue_len_lockless(&net->received) < RX_PACKETS)
		skb = read_packet(netdev, packet);
	if (!skb) {
		dev_core_stats_rx_dropped_inc(netdev);
		return;
	}
	dev_sw_netstats_rx_add(netdev, skb->len);
	skb->protocol = eth_type_trans(skb, netdev);
	skb_queue_tail(&net->received, skb);
	napi_schedule(&net->napi);
}

static int net_napi_poll(struct napi_struct *napi, int budget)
{
	struct strix_net *net = container_of(napi, struct strix_net, napi);
	struct sk_buff *skb;
	int done = 0;

	for (; done < budget && (skb = skb_dequeue(&net->received)); done++)
		napi_gro_receive(napi, skb);
	if (done < budget)
		napi_complete_done(napi, done);
	return done;
}

static void net_session_ended(struct strix_ulp *ulp)
{
	struct strix_net *net = container_of(ulp, struct strix_net, ulp);

	strix_flow_withdraw(net->peer, &net->flow);
}

static void report_change(struct net_device *netdev, bool up)
{
	struct strix_net *net = netdev_priv(netdev);

	net->changed(netdev->dev.parent, up, netdev->dev_addr);
}

static int net_open(struct net_device *netdev)
{
	netif_start_queue(netdev);
	report_change(netdev, true);
	return 0;
}

/* This ends the session, and net_poll() then drops what is queued. */
static int net_stop(struct net_device *netdev)
{
	report_change(netdev, false);
	return 0;
}

static int net_set_mac(struct net_device *netdev, void *address)
{
	int err = eth_mac_addr(netdev, address);

	if (!err)
		report_change(netdev, netif_running(netdev));
	return err;
}

static const struct net_device_ops netdev_ops = {
	.ndo_open = net_open,
	.ndo_stop = net_stop,
	.ndo_set_mac_address = net_set_mac,
	.ndo_validate_addr = eth_validate_addr,
	.ndo_start_xmit = net_xmit,
	.ndo_get_stats64 = dev_get_tstats64,
};

static int net_link_settings(struct net_device *netdev, struct ethtool_link_ksettings *settings)
{
	struct strix_net *net = netdev_priv(netdev);
	u32 mbps = READ_ONCE(net->mbps);

	settings->base.speed = mbps ?: SPEED_UNKNOWN;
	settings->base.duplex = mbps ? DUPLEX_FULL : DUPLEX_UNKNOWN;
	settings->base.port = PORT_OTHER;
	return 0;
}

static void net_driver_info(struct net_device *netdev, struct ethtool_drvinfo *info)
{
	strscpy(info->driver, KBUILD_MODNAME);
	strscpy(info->bus_info, dev_name(netdev->dev.parent));
}

static const struct ethtool_ops ethtool_ops = {
	.get_drvinfo = net_driver_info,
	.get_link = ethtool_op_get_link,
	.get_link_ksettings = net_link_settings,
	.get_ts_info = ethtool_op_get_ts_info,
};

void strix_net_set_link(struct net_device *netdev, const struct strix_peer_status *status)
{
	struct strix_net *net = netdev_priv(netdev);

	WRITE_ONCE(net->mbps, status->gbps * 1000);
	if (status->up)
		netif_carrier_on(netdev);
	else
		netif_carrier_off(netdev);
}

struct net_device *strix_net_create(struct strix_peer *peer, struct device *parent, const u8 *mac,
				    strix_net_changed_fn *changed)
{
	struct net_device *netdev;
	struct strix_net *net;
	int err;

	netdev = alloc_netdev(sizeof(*net), "strix%d", NET_NAME_PREDICTABLE, ether_setup);
	if (!netdev)
		return ERR_PTR(-ENOMEM);
	SET_NETDEV_DEV(netdev, parent);
	eth_hw_addr_set(netdev, mac);
	netdev->netdev_ops = &netdev_ops;
	netdev->ethtool_ops = &ethtool_ops;
	netdev->pcpu_stat_type = NETDEV_PCPU_STAT_TSTATS;
	netdev->mtu = DEFAULT_MTU;
	netdev->max_mtu = MAX_MTU;
	netdev->features = OFFLOADS | NETIF_F_RXCSUM | NETIF_F_HIGHDMA;
	netdev->hw_features = OFFLOADS;
	netdev->vlan_features = netdev->features;
	netif_set_tso_max_size(netdev, MAX_MTU);
	/* Every frame is taken in, so more unicast addresses need no promiscuous mode. */
	netdev->priv_flags |= IFF_LIVE_ADDR_CHANGE | IFF_UNICAST_FLT;
	/* Packets wait in a list, which cannot hold one twice. */
	netdev->priv_flags &= ~IFF_TX_SKB_SHARING;
	netif_carrier_off(netdev);

	net = netdev_priv(netdev);
	net->netdev = netdev;
	net->peer = peer;
	net->changed = changed;
	net->ulp = (struct strix_ulp){
		.receive = net_receive,
		.poll = net_poll,
		.session_ended = net_session_ended,
	};
	strix_flow_init(&net->flow, &flow_ops);
	skb_queue_head_init(&net->queue);
	skb_queue_head_init(&net->received);
	netif_napi_add(netdev, &net->napi, net_napi_poll);

	err = register_netdev(netdev);
	if (err) {
		netif_napi_del(&net->napi);
		free_netdev(netdev);
		return ERR_PTR(err);
	}
	napi_enable(&net->napi);
	strix_peer_set_ulp(peer, ULP_NUMBER, &net->ulp);
	return netdev;
}

/* The session must have ended. */
void strix_net_destroy(struct net_device *netdev)
{
	struct strix_net *net = netdev_priv(netdev);

	strix_peer_set_ulp(net->peer, ULP_NUMBER, NULL);
	napi_disable(&net->napi);
	unregister_netdev(netdev);
	netif_napi_del(&net->napi);
	skb_queue_purge(&net->queue);
	skb_queue_purge(&net->received);
	free_netdev(netdev);
}
