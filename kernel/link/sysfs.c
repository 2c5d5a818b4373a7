// SPDX-License-Identifier: GPL-2.0
/* A link's files, in strix/ under its Thunderbolt service. */
#include <linux/sysfs.h>

#include "link/cable.h"

/* An id that is not known yet is all zeros, and shows as an empty line. */
ssize_t strix_show_host_id(char *buf, const u8 *id)
{
	if (!memchr_inv(id, 0, STRIX_HOST_ID_SIZE))
		return sysfs_emit(buf, "\n");
	return sysfs_emit(buf, "%*phN\n", STRIX_HOST_ID_SIZE, id);
}

static struct strix_link_status status_of(struct device *dev)
{
	return strix_link_status(dev_get_drvdata(dev));
}

static ssize_t state_show(struct device *dev, struct device_attribute *attr, char *buf)
{
	return sysfs_emit(buf, "%s\n", strix_link_state_name(status_of(dev).state));
}
static DEVICE_ATTR_RO(state);

static ssize_t device_show(struct device *dev, struct device_attribute *attr, char *buf)
{
	return sysfs_emit(buf, "%s\n", status_of(dev).owner_name ?: "");
}
static DEVICE_ATTR_RO(device);

static ssize_t peer_host_id_show(struct device *dev, struct device_attribute *attr, char *buf)
{
	struct strix_link_status status = status_of(dev);

	return strix_show_host_id(buf, status.peer_id);
}
static DEVICE_ATTR_RO(peer_host_id);

static ssize_t peer_wire_version_show(struct device *dev, struct device_attribute *attr, char *buf)
{
	return sysfs_emit(buf, "%u\n", status_of(dev).peer_version);
}
static DEVICE_ATTR_RO(peer_wire_version);

static ssize_t rings_show(struct device *dev, struct device_attribute *attr, char *buf)
{
	return sysfs_emit(buf, "%u\n", status_of(dev).rings);
}
static DEVICE_ATTR_RO(rings);

static ssize_t lanes_show(struct device *dev, struct device_attribute *attr, char *buf)
{
	return sysfs_emit(buf, "%u\n", status_of(dev).live_lanes);
}
static DEVICE_ATTR_RO(lanes);

static ssize_t dead_lanes_show(struct device *dev, struct device_attribute *attr, char *buf)
{
	return sysfs_emit(buf, "%u\n", status_of(dev).dead_lanes);
}
static DEVICE_ATTR_RO(dead_lanes);

#define TRAFFIC_ATTR(i, field)								\
static ssize_t lane##i##_##field##_show(struct device *dev, struct device_attribute *attr,	\
					char *buf)						\
{												\
	struct strix_link *link = dev_get_drvdata(dev);						\
												\
	return sysfs_emit(buf, "%llu\n", READ_ONCE(link->paths.traffic[i].field));		\
}												\
static DEVICE_ATTR_RO(lane##i##_##field)

TRAFFIC_ATTR(0, tx_bytes);
TRAFFIC_ATTR(0, rx_bytes);
TRAFFIC_ATTR(1, tx_bytes);
TRAFFIC_ATTR(1, rx_bytes);

static struct attribute *link_attrs[] = {
	&dev_attr_state.attr,
	&dev_attr_device.attr,
	&dev_attr_peer_host_id.attr,
	&dev_attr_peer_wire_version.attr,
	&dev_attr_rings.attr,
	&dev_attr_lanes.attr,
	&dev_attr_dead_lanes.attr,
	&dev_attr_lane0_tx_bytes.attr,
	&dev_attr_lane0_rx_bytes.attr,
	&dev_attr_lane1_tx_bytes.attr,
	&dev_attr_lane1_rx_bytes.attr,
	NULL
};

static const struct attribute_group link_group = {
	.name = "strix",
	.attrs = link_attrs,
};

const struct attribute_group *strix_link_groups[] = { &link_group, NULL };
