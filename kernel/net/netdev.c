// SPDX-License-Identifier: GPL-2.0
/*
 * A TCP packet of up to 64 KiB crosses the cable whole and without a checksum,
 * since the controller has its own. A virtio header says so, as it does between a
 * guest and its host, and the receiver's stack segments only what it forwards.
 *
 * Each peer has a TX queue, so that one which is slow holds up no other. A packet
 * for all goes to each in its own session, so no broadcast can circle in a ring.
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
/* Packets for several peers cannot wait for the slowest, and are dropped past this many. */
#define FLOOD_PACKETS	1024
#define RX_PACKETS	1024
#define ULP_NUMBER	1

/* A longer packet gets only its headers in the linear part of its skb. */
#define LINEAR_PACKET	2048U
#define LINEAR_HEADERS	128U

#define OFFLOADS	(NETIF_F_SG | NETIF_F_HW_CSUM | NETIF_F_TSO | NETIF_F_TSO6 | NETIF_F_TSO_ECN)

struct tx_queue {
	struct strix_flow flow;
	struct sk_buff_head packets;
	struct netdev_queue *txq;
};

struct strix_net {
	struct net_device *netdev;
	struct strix_transport *transport;
	strix_net_changed_fn *changed;
	struct strix_ulp ulp;
	struct tx_queue queues[STRIX_PEERS];
	/* The IP stack must not run under the transport's lock, so packets wait for a NAPI poll. */
	struct sk_buff_head received;
	struct napi_struct napi;
	u32 mbps;
};

struct tx_cb {
	struct virtio_net_hdr header;
	u32 accounted;		/* bytes, in its queue's limit */
};

static struct tx_cb *tx_cb(const struct sk_buff *skb)
{
	BUILD_BUG_ON(sizeof(struct tx_cb) > sizeof(skb->cb));
	return (struct tx_cb *)skb->cb;
}

/* The last queue, STRIX_NOBODY's, takes the packets for all, and never stops. */
static u16 net_select_queue(struct net_device *netdev, struct sk_buff *skb,
			    struct net_device *subordinate)
{
	struct strix_net *net = netdev_priv(netdev);

	return skb_headlen(skb) < ETH_ALEN ? STRIX_NOBODY : strix_mac_lookup(net->transport, skb->data);
}

static void flood(struct strix_net *net, struct sk_buff *skb)
{
	for (u32 i = 0; i < strix_peer_count(net->transport); i++) {
		struct sk_buff *copy = NULL;

		if (skb_queue_len_lockless(&net->queues[i].packets) < FLOOD_PACKETS)
			copy = skb_clone(skb, GFP_ATOMIC);
		if (copy)
			skb_queue_tail(&net->queues[i].packets, copy);
		else
			dev_core_stats_tx_dropped_inc(net->netdev);
	}
	dev_consume_skb_any(skb);
}

/* Returns true if the data path has to run. */
static bool enqueue(struct tx_queue *queue, struct sk_buff *skb)
{
	bool kick;

	/* Stop first: whoever takes this packet out then finds the queue stopped, and wakes it. */
	if (skb_queue_len_lockless(&queue->packets) + 1 >= QUEUE_PACKETS)
		netif_tx_stop_queue(queue->txq);
	tx_cb(skb)->accounted = skb->len;
	kick = __netdev_tx_sent_queue(queue->txq, skb->len, netdev_xmit_more());
	skb_queue_tail(&queue->packets, skb);
	return kick || netif_tx_queue_stopped(queue->txq);
}

static netdev_tx_t net_xmit(struct sk_buff *skb, struct net_device *netdev)
{
	struct strix_net *net = netdev_priv(netdev);
	u32 number = skb_get_queue_mapping(skb);
	bool kick = true;

	if (skb->len > STRIX_RUN_BYTES ||
	    virtio_net_hdr_from_skb(skb, &tx_cb(skb)->header, true, false, 0)) {
		dev_core_stats_tx_dropped_inc(netdev);
		dev_kfree_skb_any(skb);
		strix_transport_kick(net->transport);
		return NETDEV_TX_OK;
	}
	tx_cb(skb)->accounted = 0;
	skb_tx_timestamp(skb);
	/* Traffic control can choose another queue, and that must not choose another host. */
	if (number != STRIX_NOBODY && number == net_select_queue(netdev, skb, NULL))
		kick = enqueue(&net->queues[number], skb);
	else
		flood(net, skb);
	if (kick)
		strix_transport_kick(net->transport);
	return NETDEV_TX_OK;
}

static bool add_packet(struct strix_builder *builder, const struct sk_buff *skb)
{
	const u32 prefix = sizeof(struct virtio_net_hdr);
	u32 room = strix_builder_room(builder);
	bool fits = prefix + skb->len <= room;
	u32 length = prefix + (fits ? skb->len : 0);
	void *packet;

	if (!fits && (room < prefix || !strix_builder_is_bulk(builder) ||
		      prefix + skb->len <= STRIX_PACKET_INLINE))
		return false;

	/* TCP does not delay its acknowledgment of several segments. */
	packet = skb_is_gso(skb) ? strix_builder_answered(builder, ULP_NUMBER, length) :
				   strix_builder_packet(builder, ULP_NUMBER, length);
	memcpy(packet, &tx_cb(skb)->header, prefix);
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

static void complete_packets(struct tx_queue *queue, u32 packets, u32 accounted)
{
	netdev_tx_completed_queue(queue->txq, packets, accounted);
	if (netif_tx_queue_stopped(queue->txq) &&
	    skb_queue_len_lockless(&queue->packets) <= QUEUE_PACKETS / 2)
		netif_tx_wake_queue(queue->txq);
}

static bool net_fill(struct strix_flow *flow, struct strix_builder *builder)
{
	struct tx_queue *queue = container_of(flow, struct tx_queue, flow);
	u32 packets = 0, bytes = 0, accounted = 0;
	struct sk_buff *skb;

	while ((skb = skb_dequeue(&queue->packets))) {
		if (!add_packet(builder, skb)) {
			skb_queue_head(&queue->packets, skb);
			break;
		}
		packets++;
		bytes += skb->len;
		accounted += tx_cb(skb)->accounted;
		dev_consume_skb_any(skb);
	}
	dev_sw_netstats_tx_add(queue->txq->dev, packets, bytes);
	complete_packets(queue, packets, accounted);
	return skb;
}

static const struct strix_flow_ops flow_ops = { .fill = net_fill };

static void drop_packets(struct tx_queue *queue)
{
	u32 packets = 0, accounted = 0;
	struct sk_buff *skb;

	while ((skb = skb_dequeue(&queue->packets))) {
		/* A packet for all is not lost just because some host is away. */
		if (tx_cb(skb)->accounted)
			dev_core_stats_tx_dropped_inc(queue->txq->dev);
		packets++;
		accounted += tx_cb(skb)->accounted;
		dev_kfree_skb_any(skb);
	}
	complete_packets(queue, packets, accounted);
}

static void net_poll(struct strix_ulp *ulp)
{
	struct strix_net *net = container_of(ulp, struct strix_net, ulp);
	u32 count = strix_peer_count(net->transport);

	for (u32 i = 0; i < count; i++) {
		if (skb_queue_empty_lockless(&net->queues[i].packets))
			continue;
		if (strix_peers_working(net->transport) & BIT(i))
			strix_flow_wake(strix_peer_at(net->transport, i), &net->queues[i].flow);
		else
			drop_packets(&net->queues[i]);
	}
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

static void net_receive(struct strix_ulp *ulp, u32 peer, struct strix_reader *packet)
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
	strix_mac_learn(strix_peer_at(net->transport, peer), skb->data + ETH_ALEN);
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

static void net_session_ended(struct strix_ulp *ulp, u32 peer)
{
	struct strix_net *net = container_of(ulp, struct strix_net, ulp);

	strix_flow_withdraw(net->transport, &net->queues[peer].flow);
}

static void report_change(struct net_device *netdev, bool up)
{
	struct strix_net *net = netdev_priv(netdev);

	net->changed(netdev->dev.parent, up, netdev->dev_addr);
}

static int net_open(struct net_device *netdev)
{
	netif_tx_start_all_queues(netdev);
	report_change(netdev, true);
	return 0;
}

/* This ends the sessions, and net_poll() then drops what is queued. */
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
	.ndo_select_queue = net_select_queue,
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

void strix_net_set_link(struct net_device *netdev, bool up, u32 gbps)
{
	struct strix_net *net = netdev_priv(netdev);

	WRITE_ONCE(net->mbps, gbps * 1000);
	if (up)
		netif_carrier_on(netdev);
	else
		netif_carrier_off(netdev);
}

struct net_device *strix_net_create(struct strix_transport *transport, struct device *parent,
				    const u8 *mac, strix_net_changed_fn *changed)
{
	struct net_device *netdev;
	struct strix_net *net;
	int err;

	netdev = alloc_netdev_mqs(sizeof(*net), "strix%d", NET_NAME_PREDICTABLE, ether_setup,
				  STRIX_NOBODY + 1, 1);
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
	net->transport = transport;
	net->changed = changed;
	net->ulp = (struct strix_ulp){
		.receive = net_receive,
		.poll = net_poll,
		.session_ended = net_session_ended,
	};
	for (u32 i = 0; i < STRIX_PEERS; i++) {
		strix_flow_init(&net->queues[i].flow, &flow_ops);
		skb_queue_head_init(&net->queues[i].packets);
		net->queues[i].txq = netdev_get_tx_queue(netdev, i);
	}
	skb_queue_head_init(&net->received);
	netif_napi_add(netdev, &net->napi, net_napi_poll);

	err = register_netdev(netdev);
	if (err) {
		netif_napi_del(&net->napi);
		free_netdev(netdev);
		return ERR_PTR(err);
	}
	napi_enable(&net->napi);
	strix_transport_set_ulp(transport, ULP_NUMBER, &net->ulp);
	return netdev;
}

/* The sessions must have ended. */
void strix_net_destroy(struct net_device *netdev)
{
	struct strix_net *net = netdev_priv(netdev);

	strix_transport_set_ulp(net->transport, ULP_NUMBER, NULL);
	napi_disable(&net->napi);
	unregister_netdev(netdev);
	netif_napi_del(&net->napi);
	for (u32 i = 0; i < STRIX_PEERS; i++)
		skb_queue_purge(&net->queues[i].packets);
	skb_queue_purge(&net->received);
	free_netdev(netdev);
}
