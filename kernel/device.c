// SPDX-License-Identifier: GPL-2.0
#include <linux/ctype.h>
#include <linux/etherdevice.h>
#include <linux/jhash.h>
#include <linux/unaligned.h>

#include "device.h"
#include "net/netdev.h"
#include "verbs/verbs.h"

/* A long timer may be late by an eighth of its time, so a pause is looked at this often. */
#define OUTAGE_STEP	(HZ / 4)

/* The private data of a hello on a cable's unnamed link. */
struct hello_data {
	struct strix_peer_data transport;
	u8 mac[ETH_ALEN];
	u8 interface_down;		/* so neither host uses a lane */
	u8 reserved;
	char offer[STRIX_OFFER_SIZE];
};

static_assert(sizeof(struct hello_data) == STRIX_PRIVATE_SIZE);

static const char *state_name(const struct strix_device *dev)
{
	if (dev->status.up)
		return "active";
	if (!dev->status.links)
		return "down";
	if (!dev->interface_up)
		return "interface_down";
	return dev->peer_interface_down ? "peer_interface_down" : "connecting";
}

static ssize_t state_show(struct device *d, struct device_attribute *attr, char *buf)
{
	struct strix_device *dev = dev_get_drvdata(d);

	guard(mutex)(&dev->mutex);
	return sysfs_emit(buf, "%s\n", dev->state);
}
static DEVICE_ATTR_RO(state);

static ssize_t lanes_show(struct device *d, struct device_attribute *attr, char *buf)
{
	struct strix_device *dev = dev_get_drvdata(d);

	guard(mutex)(&dev->mutex);
	return sysfs_emit(buf, "%u\n", dev->status.lanes);
}
static DEVICE_ATTR_RO(lanes);

static ssize_t pause_ms_left_show(struct device *d, struct device_attribute *attr, char *buf)
{
	struct strix_device *dev = dev_get_drvdata(d);
	u64 until = strix_peer_status(dev->peer).paused_until, now = ktime_get_ns();
	u64 left = until > now ? div_u64(until - now, NSEC_PER_MSEC) : 0;

	return sysfs_emit(buf, "%llu\n", until ? max(left, 1ULL) : 0);
}
static DEVICE_ATTR_RO(pause_ms_left);

static ssize_t peer_host_id_show(struct device *d, struct device_attribute *attr, char *buf)
{
	struct strix_device *dev = dev_get_drvdata(d);

	guard(mutex)(&dev->mutex);
	return strix_show_hex(buf, dev->peer_id, STRIX_HOST_ID_SIZE);
}
static DEVICE_ATTR_RO(peer_host_id);

static ssize_t peer_offer_show(struct device *d, struct device_attribute *attr, char *buf)
{
	struct strix_device *dev = dev_get_drvdata(d);

	guard(mutex)(&dev->mutex);
	return sysfs_emit(buf, "%s\n", dev->peer_offer);
}
static DEVICE_ATTR_RO(peer_offer);

static ssize_t offer_show(struct device *d, struct device_attribute *attr, char *buf)
{
	struct strix_device *dev = dev_get_drvdata(d);

	guard(mutex)(&dev->mutex);
	return sysfs_emit(buf, "%s\n", dev->offer);
}

static bool printable(char c)
{
	return isascii(c) && isprint(c);
}

static ssize_t offer_store(struct device *d, struct device_attribute *attr, const char *buf,
			   size_t count)
{
	struct strix_device *dev = dev_get_drvdata(d);
	size_t length = count && buf[count - 1] == '\n' ? count - 1 : count;

	if (length > STRIX_OFFER_SIZE)
		return -E2BIG;
	for (size_t i = 0; i < length; i++)
		if (!printable(buf[i]))
			return -EINVAL;

	guard(mutex)(&dev->mutex);
	memcpy_and_pad(dev->offer, sizeof(dev->offer), buf, length, 0);
	strix_peer_announce(dev->peer);
	return count;
}
static DEVICE_ATTR_RW(offer);

static struct attribute *device_attrs[] = {
	&dev_attr_state.attr,
	&dev_attr_lanes.attr,
	&dev_attr_pause_ms_left.attr,
	&dev_attr_peer_host_id.attr,
	&dev_attr_peer_offer.attr,
	&dev_attr_offer.attr,
	NULL
};
ATTRIBUTE_GROUPS(device);

/* Passes the peer's state on, and tells userspace if that or anything else has @changed. */
static void refresh(struct strix_device *dev, bool changed)
{
	struct strix_peer_status status = strix_peer_status(dev->peer);
	struct strix_port port = {
		.enabled = dev->interface_up,
		.active = status.up,
		.lid = dev->lower_id ? 1 : 2,
		.gbps = status.gbps,
	};

	lockdep_assert_held(&dev->mutex);
	ether_addr_copy(port.peer_mac, dev->peer_mac);
	strix_net_set_link(dev->netdev, &status);
	strix_verbs_set_port(dev->verbs, &port);

	if (status.paused_until)
		queue_delayed_work(system_freezable_wq, &dev->outage_work, OUTAGE_STEP);
	changed |= !status.paused_until != !dev->status.paused_until;
	dev->status = status;
	changed |= strcmp(dev->state, state_name(dev)) != 0;
	dev->state = state_name(dev);
	if (changed)
		kobject_uevent(&dev->pdev->dev.kobj, KOBJ_CHANGE);
}

void strix_device_refresh(struct strix_device *dev)
{
	guard(mutex)(&dev->mutex);
	refresh(dev, false);
}

void strix_device_end_session(struct strix_device *dev)
{
	guard(mutex)(&dev->mutex);
	strix_peer_end_session(dev->peer);
	refresh(dev, false);
}

static void outage_work(struct work_struct *work)
{
	struct strix_device *dev = container_of(work, struct strix_device, outage_work.work);

	guard(mutex)(&dev->mutex);
	strix_peer_check_outage(dev->peer);
	if (dev->verbs)
		refresh(dev, false);
}

/* Gives a device that has no link to another host. */
void strix_device_assign(struct strix_device *dev, const u8 *host_id, const u8 *peer_id)
{
	guard(mutex)(&dev->mutex);
	strix_peer_renew(dev->peer);
	memcpy(dev->peer_id, peer_id, STRIX_HOST_ID_SIZE);
	dev->lower_id = memcmp(host_id, peer_id, STRIX_HOST_ID_SIZE) < 0;
	eth_zero_addr(dev->peer_mac);
	dev->peer_interface_down = false;
	memset(dev->peer_offer, 0, sizeof(dev->peer_offer));
	refresh(dev, true);
}

/* Returns true if the offer is new. */
static bool take_hello(struct strix_device *dev, const struct hello_data *data)
{
	char offer[sizeof(dev->peer_offer)] = {};

	for (u32 i = 0; i < STRIX_OFFER_SIZE && data->offer[i]; i++)
		offer[i] = printable(data->offer[i]) ? data->offer[i] : '?';
	memcpy(dev->peer_mac, data->mac, ETH_ALEN);
	dev->peer_interface_down = data->interface_down;
	/* Each change starts a program. Hellos repeat the offer, so the last one still arrives. */
	if (!memcmp(dev->peer_offer, offer, sizeof(offer)) || !__ratelimit(&dev->offer_limit))
		return false;
	memcpy(dev->peer_offer, offer, sizeof(offer));
	return true;
}

void strix_device_sync(struct strix_device *dev, struct strix_link_view *link)
{
	const struct hello_data *theirs = link->peer_data;
	struct hello_data *ours = link->own_data;
	bool changed = false;

	guard(mutex)(&dev->mutex);
	/* Until the peer has given the link to a device of its own, it says nothing of one. */
	if (link->fresh && theirs->transport.nonce)
		changed = take_hello(dev, theirs);
	/* As on an Ethernet cable, either end takes the link down for both. */
	if (!dev->interface_up || theirs->interface_down) {
		link->usable = 0;
		link->leaving = true;
	}
	strix_peer_sync(dev->peer, link);
	memcpy(ours->mac, dev->mac, ETH_ALEN);
	ours->interface_down = !dev->interface_up;
	memcpy(ours->offer, dev->offer, STRIX_OFFER_SIZE);
	refresh(dev, changed);
}

static void interface_changed(struct device *parent, bool up, const u8 *mac)
{
	struct strix_device *dev = dev_get_drvdata(parent);

	guard(mutex)(&dev->mutex);
	dev->interface_up = up;
	memcpy(dev->mac, mac, ETH_ALEN);
	if (!up)
		strix_peer_end_session(dev->peer);
	strix_peer_announce(dev->peer);
	if (dev->verbs)
		refresh(dev, false);
}

/* Stable, locally administered, and different for each device of a host. */
static void derive_mac(u8 *mac, const u8 *host_id, u32 index)
{
	mac[0] = 0x02;
	put_unaligned_be32(jhash(host_id, STRIX_HOST_ID_SIZE, 0), mac + 1);
	mac[5] = (jhash(host_id, STRIX_HOST_ID_SIZE, 1) & 0xf0) | index;
}

/*
 * The sysfs parent is a platform device of our own. It stays when a cable goes,
 * udev does not rename what is under it, and the provider matches its modalias.
 */
struct strix_device *strix_device_create(struct device *parent, u32 index, const u8 *host_id)
{
	struct strix_device *dev = kzalloc(sizeof(*dev), GFP_KERNEL);
	struct platform_device_info info = {
		.parent = parent,
		.name = "strix_nhi",
		.id = index,
		.dma_mask = DMA_BIT_MASK(64),	/* for pinning dma-bufs */
	};
	struct strix_verbs *verbs;
	int err = -ENOMEM;

	if (!dev)
		return ERR_PTR(err);
	mutex_init(&dev->mutex);
	INIT_DELAYED_WORK(&dev->outage_work, outage_work);
	ratelimit_state_init(&dev->offer_limit, 2 * HZ, 10);
	ratelimit_set_flags(&dev->offer_limit, RATELIMIT_MSG_ON_RELEASE);
	dev->lower_id = true;
	dev->state = state_name(dev);
	dev->peer = strix_peer_create();
	if (!dev->peer)
		goto free_dev;

	dev->pdev = platform_device_register_full(&info);
	err = PTR_ERR_OR_ZERO(dev->pdev);
	if (err)
		goto free_peer;
	platform_set_drvdata(dev->pdev, dev);
	dma_set_max_seg_size(&dev->pdev->dev, UINT_MAX);
	err = device_add_groups(&dev->pdev->dev, device_groups);
	if (err)
		goto remove_pdev;

	derive_mac(dev->mac, host_id, index);
	dev->netdev = strix_net_create(dev->peer, &dev->pdev->dev, dev->mac, interface_changed);
	err = PTR_ERR_OR_ZERO(dev->netdev);
	if (err)
		goto remove_groups;
	verbs = strix_verbs_create(dev->peer, dev->netdev, &dev->pdev->dev);
	err = PTR_ERR_OR_ZERO(verbs);
	if (err)
		goto remove_netdev;

	scoped_guard(mutex, &dev->mutex) {
		dev->verbs = verbs;
		refresh(dev, true);
	}
	return dev;

remove_netdev:
	strix_net_destroy(dev->netdev);
remove_groups:
	device_remove_groups(&dev->pdev->dev, device_groups);
remove_pdev:
	platform_device_unregister(dev->pdev);
free_peer:
	strix_peer_destroy(dev->peer);
free_dev:
	kfree(dev);
	return ERR_PTR(err);
}

/* Its links must be gone. */
void strix_device_destroy(struct strix_device *dev)
{
	struct strix_verbs *verbs = dev->verbs;

	strix_device_end_session(dev);
	scoped_guard(mutex, &dev->mutex)
		dev->verbs = NULL;
	cancel_delayed_work_sync(&dev->outage_work);
	strix_verbs_destroy(verbs);
	strix_net_destroy(dev->netdev);
	device_remove_groups(&dev->pdev->dev, device_groups);
	platform_device_unregister(dev->pdev);
	strix_peer_destroy(dev->peer);
	mutex_destroy(&dev->mutex);
	kfree(dev);
}
