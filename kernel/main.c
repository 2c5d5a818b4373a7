// SPDX-License-Identifier: GPL-2.0
/* The module: this host's identity and settings, and which device each link belongs to. */
#include <linux/hex.h>
#include <linux/module.h>

#include "device.h"

#define MAX_DEVICES	16
#define MAX_OUTAGE_S	3600

static struct platform_device *host;

/* Devices are only added, and last until the module goes. */
static DEFINE_MUTEX(devices_mutex);
static struct strix_device *devices[MAX_DEVICES];
static u32 device_count;
static enum strix_zero_copy zero_copy = STRIX_ZERO_COPY_SEND;
static u32 outage_s = 60;

static DEFINE_MUTEX(start_mutex);
static u8 host_id[STRIX_HOST_ID_SIZE];
static u32 max_lanes = STRIX_LINK_LANES;

static struct strix_device *add_device(void)
{
	struct strix_device *dev;

	lockdep_assert_held(&devices_mutex);
	if (device_count == MAX_DEVICES)
		return ERR_PTR(-ENOSPC);
	dev = strix_device_create(&host->dev, device_count, host_id);
	if (IS_ERR(dev))
		return dev;
	strix_peer_set_zero_copy(dev->peer, zero_copy);
	strix_peer_set_outage(dev->peer, (u64)outage_s * NSEC_PER_SEC);
	devices[device_count++] = dev;
	return dev;
}

/* The device that this peer had before, or else one with no link or session, or a new one. */
static struct strix_device *device_for(const u8 *peer_id)
{
	struct strix_device *dev = NULL;

	/* Ids change only under devices_mutex. */
	for (u32 i = 0; i < device_count; i++)
		if (!memcmp(devices[i]->peer_id, peer_id, STRIX_HOST_ID_SIZE))
			return devices[i];
	for (u32 i = 0; i < device_count && !dev; i++) {
		struct strix_peer_status status = strix_peer_status(devices[i]->peer);

		if (!status.links && !status.paused_until)
			dev = devices[i];
	}
	dev = dev ?: add_device();
	if (!IS_ERR(dev))
		strix_device_assign(dev, host_id, peer_id);
	return dev;
}

static int bind_link(struct strix_link_view *link)
{
	struct strix_device *dev;
	int err;

	/* That is the id of a device that has had no peer. */
	if (!memchr_inv(link->peer_id, 0, STRIX_HOST_ID_SIZE))
		return -EPROTO;

	guard(mutex)(&devices_mutex);
	dev = device_for(link->peer_id);
	err = PTR_ERR_OR_ZERO(dev) ?: strix_peer_attach(dev->peer, link);
	if (err)
		return err;
	link->owner = dev;
	link->owner_name = dev_name(&dev->pdev->dev);
	return 0;
}

static u32 lanes_wanted(struct strix_link_view *link)
{
	return READ_ONCE(max_lanes);
}

static void sync_link(struct strix_link_view *link)
{
	strix_device_sync(link->owner, link);
}

static void unbind_link(struct strix_link_view *link)
{
	struct strix_device *dev = link->owner;

	strix_peer_detach(dev->peer, link);
	strix_device_refresh(dev);
}

static const struct strix_link_ops link_ops = {
	.lane = { .tx_size = STRIX_TX_RING, .rx_size = STRIX_RX_RING },
	.lanes_wanted = lanes_wanted,
	.bind = bind_link,
	.sync = sync_link,
	.unbind = unbind_link,
};

static void remove_devices(void)
{
	guard(mutex)(&devices_mutex);
	while (device_count)
		strix_device_destroy(devices[--device_count]);
}

static int start(void)
{
	int err;

	scoped_guard(mutex, &devices_mutex)
		err = PTR_ERR_OR_ZERO(add_device());
	if (err)
		return err;
	err = strix_cables_start(&link_ops, host_id);
	if (err)
		remove_devices();
	return err;
}

/* Is the text, up to @end, that many bytes in hexadecimal, and are they not all zero? */
static bool parse_hex(const char *text, const char *end, u8 *bytes, size_t size)
{
	return end - text == 2 * size && !hex2bin(bytes, text, size) && memchr_inv(bytes, 0, size);
}

static ssize_t host_id_show(struct device *dev, struct device_attribute *attr, char *buf)
{
	guard(mutex)(&start_mutex);
	return strix_show_hex(buf, host_id, sizeof(host_id));
}

static ssize_t host_id_store(struct device *dev, struct device_attribute *attr, const char *buf,
			     size_t count)
{
	u8 id[STRIX_HOST_ID_SIZE];
	int err;

	if (!parse_hex(buf, strchrnul(buf, '\n'), id, sizeof(id)))
		return -EINVAL;

	guard(mutex)(&start_mutex);
	if (strix_cables_started())
		return memcmp(id, host_id, sizeof(id)) ? -EBUSY : count;
	memcpy(host_id, id, sizeof(id));
	err = start();
	if (err)
		memset(host_id, 0, sizeof(id));
	return err ?: count;
}
static DEVICE_ATTR_RW(host_id);

static ssize_t public_key_show(struct device *dev, struct device_attribute *attr, char *buf)
{
	u8 key[STRIX_PUBLIC_KEY_SIZE];

	strix_pairing_get_public_key(key);
	return strix_show_hex(buf, key, sizeof(key));
}

static ssize_t public_key_store(struct device *dev, struct device_attribute *attr, const char *buf,
				size_t count)
{
	u8 key[STRIX_PUBLIC_KEY_SIZE];

	if (!parse_hex(buf, strchrnul(buf, '\n'), key, sizeof(key)))
		return -EINVAL;
	strix_pairing_set_public_key(key);
	strix_links_kick();
	return count;
}
static DEVICE_ATTR_RW(public_key);

/* A link ends its own session, but a paused one may have no link. */
static void forget_host(const u8 *id)
{
	strix_pairing_forget(id);

	guard(mutex)(&devices_mutex);
	for (u32 i = 0; i < device_count; i++)
		if (!memcmp(devices[i]->peer_id, id, STRIX_HOST_ID_SIZE))
			strix_device_end_session(devices[i]);
}

static ssize_t peer_keys_store(struct device *dev, struct device_attribute *attr, const char *buf,
			       size_t count)
{
	const char *end = strchrnul(buf, '\n'), *space = buf + strcspn(buf, "\n ");
	u8 id[STRIX_HOST_ID_SIZE], secret[STRIX_SECRET_SIZE];
	int err = 0;

	if (!parse_hex(buf, space, id, sizeof(id)) || end + 1 < buf + count)
		return -EINVAL;
	if (space == end)
		forget_host(id);
	else if (parse_hex(space + 1, end, secret, sizeof(secret)))
		err = strix_pairing_add(id, secret);
	else
		err = -EINVAL;
	memzero_explicit(secret, sizeof(secret));
	strix_links_kick();
	return err ?: count;
}
static DEVICE_ATTR_WO(peer_keys);

static ssize_t paired_hosts_show(struct device *dev, struct device_attribute *attr, char *buf)
{
	return strix_pairing_show_hosts(buf);
}
static DEVICE_ATTR_RO(paired_hosts);

static ssize_t outage_show(struct device *dev, struct device_attribute *attr, char *buf)
{
	return sysfs_emit(buf, "%u\n", READ_ONCE(outage_s));
}

static ssize_t outage_store(struct device *dev, struct device_attribute *attr, const char *buf,
			    size_t count)
{
	u32 seconds;

	if (kstrtou32(buf, 10, &seconds) || seconds > MAX_OUTAGE_S)
		return -EINVAL;

	guard(mutex)(&devices_mutex);
	WRITE_ONCE(outage_s, seconds);
	for (u32 i = 0; i < device_count; i++)
		strix_peer_set_outage(devices[i]->peer, (u64)seconds * NSEC_PER_SEC);
	return count;
}
static DEVICE_ATTR_RW(outage);

static ssize_t wire_version_show(struct device *dev, struct device_attribute *attr, char *buf)
{
	return sysfs_emit(buf, "%u\n", STRIX_WIRE_VERSION);
}
static DEVICE_ATTR_RO(wire_version);

static const char *const zero_copy_modes[] = {
	[STRIX_ZERO_COPY_OFF] = "off",
	[STRIX_ZERO_COPY_SEND] = "send",
	[STRIX_ZERO_COPY_DIRECT] = "direct",
};

static ssize_t zero_copy_show(struct device *dev, struct device_attribute *attr, char *buf)
{
	return sysfs_emit(buf, "%s\n", zero_copy_modes[READ_ONCE(zero_copy)]);
}

static ssize_t zero_copy_store(struct device *dev, struct device_attribute *attr, const char *buf,
			       size_t count)
{
	int mode = sysfs_match_string(zero_copy_modes, buf);

	if (mode < 0)
		return mode;

	guard(mutex)(&devices_mutex);
	WRITE_ONCE(zero_copy, mode);
	for (u32 i = 0; i < device_count; i++)
		strix_peer_set_zero_copy(devices[i]->peer, mode);
	return count;
}
static DEVICE_ATTR_RW(zero_copy);

static ssize_t max_lanes_show(struct device *dev, struct device_attribute *attr, char *buf)
{
	return sysfs_emit(buf, "%u\n", READ_ONCE(max_lanes));
}

static ssize_t max_lanes_store(struct device *dev, struct device_attribute *attr, const char *buf,
			       size_t count)
{
	u32 lanes;

	if (kstrtou32(buf, 10, &lanes) || !lanes || lanes > STRIX_LINK_LANES)
		return -EINVAL;
	WRITE_ONCE(max_lanes, lanes);
	return count;
}
static DEVICE_ATTR_RW(max_lanes);

static ssize_t silent_cables_show(struct device *dev, struct device_attribute *attr, char *buf)
{
	return strix_cables_show_silent(buf);
}
static DEVICE_ATTR_RO(silent_cables);

static struct attribute *host_attrs[] = {
	&dev_attr_host_id.attr,
	&dev_attr_public_key.attr,
	&dev_attr_peer_keys.attr,
	&dev_attr_paired_hosts.attr,
	&dev_attr_outage.attr,
	&dev_attr_wire_version.attr,
	&dev_attr_zero_copy.attr,
	&dev_attr_max_lanes.attr,
	&dev_attr_silent_cables.attr,
	NULL
};
ATTRIBUTE_GROUPS(host);

static int __init strix_init(void)
{
	int err;

	host = platform_device_register_simple(KBUILD_MODNAME, PLATFORM_DEVID_NONE, NULL, 0);
	if (IS_ERR(host))
		return PTR_ERR(host);
	err = device_add_groups(&host->dev, host_groups);
	if (err)
		platform_device_unregister(host);
	return err;
}
module_init(strix_init);

static void __exit strix_exit(void)
{
	device_remove_groups(&host->dev, host_groups);
	if (strix_cables_started())
		strix_cables_stop();
	remove_devices();
	strix_pairing_clear();
	platform_device_unregister(host);
}
module_exit(strix_exit);

MODULE_DESCRIPTION("RDMA over USB4 host-to-host links");
MODULE_LICENSE("GPL");
MODULE_VERSION(STRIX_VERSION);
MODULE_SOFTDEP("pre: ib_uverbs");
