// SPDX-License-Identifier: GPL-2.0
#include <linux/module.h>
#include <linux/pci.h>
#include <linux/rcupdate.h>

#include "compat.h"
#include "link/service.h"

#define SERVICE_KEY	"strixrdm"
#define PROTOCOL_ID	1

static const uuid_t directory_uuid =
	UUID_INIT(0xb83e07a1, 0x25cd, 0x4f69, 0xa0, 0x1c, 0x5d, 0x94, 0xe7, 0x38, 0x62, 0xfb);

static const struct strix_link_config *config;
static struct workqueue_struct *wq;
static struct tb_property_dir *directory;

/* Opening and closing a link are serialized by its service's device lock. */
static LIST_HEAD(links);
static DEFINE_SPINLOCK(links_lock);

/* Controllers whose driver is being unbound, by address. */
static DEFINE_XARRAY(leaving);

/* Runs in the control ring's work item. It must not sleep: see strix_service_stop(). */
static int handle_message(const void *buf, size_t size, void *data)
{
	struct strix_link *link;

	if (size < sizeof(struct strix_envelope))
		return 1;

	guard(spinlock)(&links_lock);
	list_for_each_entry(link, &links, node)
		if (strix_link_accept(link, buf, size - sizeof(struct strix_envelope)))
			break;
	return 1;
}

static struct tb_protocol_handler handler = {
	.uuid = &strix_protocol_uuid,
	.callback = handle_message,
};

static int service_probe(STRIX_PROBE_PARAMS)
{
	struct tb_xdomain *xd = tb_service_parent(service);
	struct strix_link *link;

	/* A service can outlive its controller's driver, and then xd->tb is freed memory. */
	if (xd->is_unplugged)
		return -ENODEV;

	link = kzalloc(sizeof(*link), GFP_KERNEL);
	if (!link)
		return -ENOMEM;
	link->service = service;
	link->config = config;
	link->wq = wq;
	link->controller = xd->tb->dev.parent;
	strix_link_init(link);
	tb_service_set_drvdata(service, link);

	scoped_guard(spinlock, &links_lock) {
		/* Either controller_event() finds this link, or it has left its mark by now. */
		if (xa_load(&leaving, (unsigned long)link->controller)) {
			kfree(link);
			return -ENODEV;
		}
		list_add_tail(&link->node, &links);
	}
	strix_link_open(link);
	return 0;
}

static int service_suspend(struct device *dev)
{
	strix_link_close(dev_get_drvdata(dev));
	return 0;
}

static int service_resume(struct device *dev)
{
	strix_link_open(dev_get_drvdata(dev));
	return 0;
}

static void service_shutdown(struct tb_service *service)
{
	strix_link_close(tb_service_get_drvdata(service));
}

static void service_remove(struct tb_service *service)
{
	struct strix_link *link = tb_service_get_drvdata(service);

	strix_link_close(link);
	scoped_guard(spinlock, &links_lock)
		list_del(&link->node);
	kfree(link);
}

/* Returns a service that we drive on @controller, with a reference. */
static struct tb_service *service_on(struct device *controller)
{
	struct strix_link *link;

	guard(spinlock)(&links_lock);
	list_for_each_entry(link, &links, node)
		if (link->controller == controller)
			return tb_service_get(link->service);
	return NULL;
}

/*
 * Unbinding a controller's driver either never removes its services (Linux 7.2
 * and later) or does so under the domain's lock (6.12). Either way, the rings
 * and mappings have to go before it begins.
 */
static int controller_event(struct notifier_block *block, unsigned long event, void *data)
{
	struct tb_service *service;

	if (event == BUS_NOTIFY_UNBOUND_DRIVER)
		xa_erase(&leaving, (unsigned long)data);
	if (event != BUS_NOTIFY_UNBIND_DRIVER)
		return NOTIFY_DONE;
	xa_store(&leaving, (unsigned long)data, data, GFP_KERNEL | __GFP_NOFAIL);
	while ((service = service_on(data))) {
		device_release_driver(&service->dev);
		tb_service_put(service);
	}
	return NOTIFY_OK;
}

static struct notifier_block controller_notifier = { .notifier_call = controller_event };

static DEFINE_SIMPLE_DEV_PM_OPS(service_pm, service_suspend, service_resume);

/* No MODULE_DEVICE_TABLE: a peer's advertisement must not load us. */
static const struct tb_service_id service_ids[] = {
	{ TB_SERVICE(SERVICE_KEY, PROTOCOL_ID) },
	{}
};

static struct tb_service_driver driver = {
	.driver = {
		.owner = THIS_MODULE,
		.name = KBUILD_MODNAME,
		.dev_groups = strix_link_groups,
		.pm = pm_sleep_ptr(&service_pm),
	},
	.probe = service_probe,
	.remove = service_remove,
	.shutdown = service_shutdown,
	.id_table = service_ids,
};

/* The properties never change: a peer can read a block that does in torn halves. */
static int advertise(void)
{
	int err;

	directory = tb_property_create_dir(&directory_uuid);
	if (!directory)
		return -ENOMEM;
	err = tb_property_add_immediate(directory, "prtcid", PROTOCOL_ID) ?:
	      tb_property_add_immediate(directory, "prtcvers", 1) ?:
	      tb_property_add_immediate(directory, "prtcrevs", 1) ?:
	      tb_property_add_immediate(directory, "prtcstns", 0) ?:
	      tb_register_property_dir(SERVICE_KEY, directory);
	if (err)
		tb_property_free_dir(directory);
	return err;
}

static void unregister_handler(void)
{
	tb_unregister_protocol_handler(&handler);
	/*
	 * The core calls handlers with its lock dropped, so ours may be running
	 * still. It never sleeps, so it has returned once every task has.
	 */
	synchronize_rcu_tasks();
}

int strix_service_start(const struct strix_link_config *link_config)
{
	int err;

	config = link_config;
	wq = alloc_workqueue("strix_link", WQ_UNBOUND | WQ_HIGHPRI, 0);
	if (!wq)
		return -ENOMEM;
	err = bus_register_notifier(&pci_bus_type, &controller_notifier);
	if (err)
		goto free_wq;
	err = tb_register_protocol_handler(&handler);
	if (err)
		goto remove_notifier;
	err = tb_register_service_driver(&driver);
	if (err)
		goto remove_handler;
	err = advertise();
	if (err)
		goto remove_driver;
	return 0;

remove_driver:
	tb_unregister_service_driver(&driver);
remove_handler:
	unregister_handler();
remove_notifier:
	bus_unregister_notifier(&pci_bus_type, &controller_notifier);
free_wq:
	destroy_workqueue(wq);
	return err;
}

void strix_service_stop(void)
{
	/* Links first: they need the handler to hear the peer's last answer. */
	tb_unregister_service_driver(&driver);
	tb_unregister_property_dir(SERVICE_KEY, directory);
	tb_property_free_dir(directory);
	unregister_handler();
	bus_unregister_notifier(&pci_bus_type, &controller_notifier);
	xa_destroy(&leaving);
	destroy_workqueue(wq);
}
