// SPDX-License-Identifier: GPL-2.0
#include <linux/module.h>

#include "link/announce.h"
#include "link/cable.h"
#include "link/xdomain.h"
#include "link/control.h"
#include "link/service.h"

#define ANSWER_LASTS_NS	(250 * NSEC_PER_MSEC)

static const struct strix_link_ops *link_ops;
static bool started;

static int add_cable(struct tb_service *cable)
{
	struct strix_link *link = kzalloc(sizeof(*link), GFP_KERNEL);

	if (!link)
		return -ENOMEM;
	link->service = cable;
	link->ops = link_ops;
	tb_service_set_drvdata(cable, link);
	strix_control_add(link);
	return 0;
}

static void open_cable(struct tb_service *cable)
{
	strix_link_open(tb_service_get_drvdata(cable));
}

static void close_cable(struct tb_service *cable)
{
	strix_link_close(tb_service_get_drvdata(cable));
}

static void remove_cable(struct tb_service *cable)
{
	struct strix_link *link = tb_service_get_drvdata(cable);

	strix_control_remove(link);
	kfree(link);
}

static const struct strix_service_ops cable_ops = {
	.add = add_cable,
	.open = open_cable,
	.close = close_cable,
	.remove = remove_cable,
};

/* No MODULE_DEVICE_TABLE: a peer's advertisement must not load us. */
static const struct tb_service_id service_ids[] = {
	STRIX_SERVICE_ID("strixrdm"),
	{}
};

static struct strix_service service = {
	.driver = {
		.driver = {
			.owner = THIS_MODULE,
			.name = KBUILD_MODNAME,
			.dev_groups = strix_link_groups,
		},
		.id_table = service_ids,
	},
	.uuid = UUID_INIT(0xb83e07a1, 0x25cd, 0x4f69,
			  0xa0, 0x1c, 0x5d, 0x94, 0xe7, 0x38, 0x62, 0xfb),
	.revision = 1,
	.ops = &cable_ops,
};

int strix_cables_start(const struct strix_link_ops *ops, const u8 *host_id)
{
	int err;

	link_ops = ops;
	err = strix_services_start();
	if (err)
		return err;
	err = strix_control_start(host_id);
	if (err)
		goto stop_services;
	err = strix_service_register(&service);
	if (err)
		goto stop_control;
	err = strix_announce_start(&service);
	if (err)
		goto unregister;
	/* Pairs with the acquire in strix_cables_started(). */
	smp_store_release(&started, true);
	return 0;

unregister:
	strix_service_unregister(&service);
stop_control:
	strix_control_stop();
stop_services:
	strix_services_stop();
	return err;
}

/* From then until this module goes, others may have services and links too. */
bool strix_cables_started(void)
{
	/* Pairs with the release in strix_cables_start(). */
	return smp_load_acquire(&started);
}
EXPORT_SYMBOL_GPL(strix_cables_started);

void strix_cables_stop(void)
{
	strix_announce_stop();
	strix_service_unregister(&service);
	strix_control_stop();
	strix_services_stop();
}

static int list_if_silent(struct device *dev, void *data)
{
	struct tb_xdomain *xd = tb_to_xdomain(dev);
	char *buf = data;

	if (xd && strix_xdomain_is_silent(xd))
		sysfs_emit_at(buf, strlen(buf), "%s\n", dev_name(dev));
	return 0;
}

/* Any user may ask, so readers share an answer, and cannot crowd the control channel. */
ssize_t strix_cables_show_silent(char *buf)
{
	static DEFINE_MUTEX(lock);
	static char answer[PAGE_SIZE];
	static u64 good_until;
	ssize_t length;

	if (mutex_lock_killable(&lock))
		return -EINTR;
	if (strix_cables_started() && ktime_get_ns() >= good_until) {
		buf[0] = '\0';
		strix_service_each_device(&service, buf, list_if_silent);
		strscpy(answer, buf, sizeof(answer));
		good_until = ktime_get_ns() + ANSWER_LASTS_NS;
	}
	length = sysfs_emit(buf, "%s", answer);
	mutex_unlock(&lock);
	return length;
}
