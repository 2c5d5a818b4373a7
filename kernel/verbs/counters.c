// SPDX-License-Identifier: GPL-2.0
/* The port's counters, for sysfs and "rdma statistic". docs/sysfs.md describes each. */
#include "verbs/pma.h"

/* In the order of the values in read_counters(). */
static const struct rdma_stat_desc names[] = {
	{ "rdma_tx_bytes" }, { "rdma_rx_bytes" }, { "rdma_tx_packets" }, { "rdma_rx_packets" },
	{ "ip_tx_bytes" }, { "ip_rx_bytes" }, { "loopback_bytes" },
	{ "copied_bytes" }, { "zero_copy_bytes" }, { "direct_bytes" },
	{ "placed_bytes" }, { "spoiled_transfers" }, { "map_failures" }, { "unmapped_mrs" },
	{ "retransmits" }, { "sessions" },
	{ "tx_frames" }, { "rx_frames" }, { "probes" },
	{ "lost_frames" }, { "damaged_frames" }, { "stale_frames" }, { "bad_frames" },
	{ "duplicate_runs" }, { "ring_restarts" }, { "bad_packets" },
	{ "rnr_sent" }, { "rnr_received" }, { "not_ready" }, { "remote_errors" },
	{ "refused_requests" }, { "dropped_messages" }, { "timeouts" }, { "doorbells" },
};

static struct rdma_hw_stats *alloc_counters(struct ib_device *ibdev, u32 port_num)
{
	return rdma_alloc_hw_stats_struct(names, ARRAY_SIZE(names), RDMA_HW_STATS_DEFAULT_LIFESPAN);
}

static void read_counters(struct strix_verbs *dev, const struct rtnl_link_stats64 *ip, u64 *out)
{
	const struct strix_session_stats *session = strix_peer_session_stats(dev->peer);
	const struct strix_peer_stats *peer = strix_peer_stats(dev->peer);
	const struct strix_verbs_stats *verbs = &dev->stats;
	const u64 values[] = {
		verbs->tx_bytes, verbs->rx_bytes, verbs->tx_packets, verbs->rx_packets,
		ip->tx_bytes, ip->rx_bytes, verbs->loopback_bytes,
		verbs->tx_bytes - peer->zero_copy_bytes - peer->direct_bytes,
		peer->zero_copy_bytes, peer->direct_bytes,
		peer->placed_bytes, peer->spoiled_transfers, peer->map_failures, peer->unmapped_mrs,
		session->retransmits, peer->sessions,
		session->tx_frames, session->rx_frames, session->probes,
		session->lost_frames, session->damaged_frames, session->stale_frames,
		session->bad_frames, session->duplicate_runs,
		peer->ring_restarts, peer->bad_packets + verbs->bad_packets,
		verbs->rnr_sent, verbs->rnr_received, verbs->not_ready, verbs->remote_errors,
		verbs->refused_requests, verbs->dropped_messages, verbs->timeouts, verbs->doorbells,
	};

	BUILD_BUG_ON(ARRAY_SIZE(values) != ARRAY_SIZE(names));
	memcpy(out, values, sizeof(values));
}

static int get_counters(struct ib_device *ibdev, struct rdma_hw_stats *stats, u32 port_num,
			int index)
{
	struct strix_verbs *dev = to_verbs(ibdev);
	struct rtnl_link_stats64 ip;

	dev_get_stats(dev->netdev, &ip);
	guard(strix_peer)(dev->peer);
	read_counters(dev, &ip, stats->value);
	return ARRAY_SIZE(names);
}

/* Monitoring programs label a device's counters with these two. */
static ssize_t hca_type_show(struct device *d, struct device_attribute *attr, char *buf)
{
	return sysfs_emit(buf, "strix-rdma\n");
}
static DEVICE_ATTR_RO(hca_type);

static ssize_t board_id_show(struct device *d, struct device_attribute *attr, char *buf)
{
	return sysfs_emit(buf, "USB4\n");
}
static DEVICE_ATTR_RO(board_id);

static struct attribute *label_attrs[] = {
	&dev_attr_hca_type.attr,
	&dev_attr_board_id.attr,
	NULL
};

static const struct attribute_group label_group = { .attrs = label_attrs };

const struct ib_device_ops strix_counter_ops = {
	.device_group = &label_group,
	.process_mad = strix_pma_process_mad,
	.alloc_hw_port_stats = alloc_counters,
	.get_hw_stats = get_counters,
};
