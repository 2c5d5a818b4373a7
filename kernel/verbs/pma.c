// SPDX-License-Identifier: GPL-2.0
/* InfiniBand's standard port counters. docs/sysfs.md says what each counts here. */
#include <rdma/ib_pma.h>

#include "verbs/pma.h"

/* The standard counts data in words of four octets, headers included. */
static u64 data_words(u64 payload_bytes, u64 packets)
{
	return (payload_bytes + packets * sizeof(struct strix_verbs_header)) / 4;
}

static u64 link_downs(struct strix_verbs *dev)
{
	guard(spinlock_irqsave)(&dev->port_lock);
	return dev->link_downs;
}

/* These narrow counters stop at their largest value, as the standard requires. */
static void read_counters(struct strix_verbs *dev, struct ib_pma_portcounters *out)
{
	const struct strix_session_stats *session = strix_peer_session_stats(dev->peer);
	const struct strix_peer_stats *peer = strix_peer_stats(dev->peer);
	const struct strix_verbs_stats *verbs = &dev->stats;
	u64 downs = link_downs(dev), errors, sent, received;

	guard(strix_peer)(dev->peer);
	errors = session->damaged_frames + session->bad_frames + peer->bad_packets +
		 verbs->bad_packets;
	sent = data_words(verbs->tx_bytes, verbs->tx_packets);
	received = data_words(verbs->rx_bytes, verbs->rx_packets);
	*out = (struct ib_pma_portcounters){
		.port_select = STRIX_PORT,
		.link_error_recovery_counter = umin(peer->ring_restarts, U8_MAX),
		.link_downed_counter = umin(downs, U8_MAX),
		.port_rcv_errors = cpu_to_be16(umin(errors, U16_MAX)),
		.port_xmit_discards = cpu_to_be16(umin(verbs->tx_discards, U16_MAX)),
		.port_xmit_data = cpu_to_be32(umin(sent, U32_MAX)),
		.port_rcv_data = cpu_to_be32(umin(received, U32_MAX)),
		.port_xmit_packets = cpu_to_be32(umin(verbs->tx_packets, U32_MAX)),
		.port_rcv_packets = cpu_to_be32(umin(verbs->rx_packets, U32_MAX)),
	};
}

static void read_extended_counters(struct strix_verbs *dev, struct ib_pma_portcounters_ext *out)
{
	const struct strix_verbs_stats *verbs = &dev->stats;

	guard(strix_peer)(dev->peer);
	*out = (struct ib_pma_portcounters_ext){
		.port_select = STRIX_PORT,
		.port_xmit_data = cpu_to_be64(data_words(verbs->tx_bytes, verbs->tx_packets)),
		.port_rcv_data = cpu_to_be64(data_words(verbs->rx_bytes, verbs->rx_packets)),
		.port_xmit_packets = cpu_to_be64(verbs->tx_packets),
		.port_rcv_packets = cpu_to_be64(verbs->rx_packets),
		.port_unicast_xmit_packets = cpu_to_be64(verbs->tx_packets - verbs->tx_multicast),
		.port_unicast_rcv_packets = cpu_to_be64(verbs->rx_packets - verbs->rx_multicast),
		.port_multicast_xmit_packets = cpu_to_be64(verbs->tx_multicast),
		.port_multicast_rcv_packets = cpu_to_be64(verbs->rx_multicast),
	};
}

int strix_pma_process_mad(struct ib_device *ibdev, int flags, u32 port_num, const struct ib_wc *wc,
			  const struct ib_grh *grh, const struct ib_mad *in, struct ib_mad *out,
			  size_t *out_size, u16 *out_pkey_index)
{
	void *data = ((struct ib_pma_mad *)out)->data;

	/* The core also offers us every MAD that QP 1 receives. This passes one on to its agents. */
	if (wc || in->mad_hdr.mgmt_class != IB_MGMT_CLASS_PERF_MGMT ||
	    in->mad_hdr.method != IB_MGMT_METHOD_GET)
		return IB_MAD_RESULT_SUCCESS;

	if (in->mad_hdr.attr_id == IB_PMA_CLASS_PORT_INFO)
		*(struct ib_class_port_info *)data = (struct ib_class_port_info){
			.base_version = IB_MGMT_BASE_VERSION,
			.class_version = 1,
			.capability_mask = IB_PMA_CLASS_CAP_EXT_WIDTH,
		};
	else if (in->mad_hdr.attr_id == IB_PMA_PORT_COUNTERS)
		read_counters(to_verbs(ibdev), data);
	else if (in->mad_hdr.attr_id == IB_PMA_PORT_COUNTERS_EXT)
		read_extended_counters(to_verbs(ibdev), data);
	else
		return IB_MAD_RESULT_FAILURE;
	return IB_MAD_RESULT_SUCCESS | IB_MAD_RESULT_REPLY;
}
