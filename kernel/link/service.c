// SPDX-License-Identifier: GPL-2.0
#include <linux/async.h>
#include <linux/module.h>
#include <linux/pci.h>

#include "compat.h"
#include "link/announce.h"
#include "link/service.h"

struct binding {
	struct list_head node;
	struct tb_service *cable;
	struct device *controller;
};

static LIST_HEAD(bindings);
static DEFINE_SPINLOCK(bindings_lock);

static atomic_t advertised;

/* Controllers whose driver is being unbound, by address. */
static DEFINE_XARRAY(leaving);
static DEFINE_MUTEX(leaving_mutex);	/* held to keep any more from leaving */

static const struct strix_service_ops *ops_of(struct device *dev)
{
	return container_of(dev->driver, struct strix_service, driver.driver)->ops;
}

static void forget(struct tb_service *cable)
{
	struct binding *binding;

	guard(spinlock)(&bindings_lock);
	list_for_each_entry(binding, &bindings, node) {
		if (binding->cable == cable) {
			list_del(&binding->node);
			kfree(binding);
			return;
		}
	}
}

static int service_probe(STRIX_PROBE_PARAMS)
{
	struct tb_xdomain *xd = tb_service_parent(service);
	struct binding *binding;
	int err;

	/* A service can outlive its controller's driver, and then xd->tb is freed memory. */
	if (xd->is_unplugged)
		return -ENODEV;

	binding = kzalloc(sizeof(*binding), GFP_KERNEL);
	if (!binding)
		return -ENOMEM;
	binding->cable = service;
	binding->controller = xd->tb->dev.parent;

	scoped_guard(spinlock, &bindings_lock) {
		/* Either controller_event() finds this binding, or it has left its mark by now. */
		if (xa_load(&leaving, (unsigned long)binding->controller)) {
			kfree(binding);
			return -ENODEV;
		}
		list_add_tail(&binding->node, &bindings);
	}
	err = ops_of(&service->dev)->add(service);
	if (err) {
		forget(service);
		return err;
	}
	ops_of(&service->dev)->open(service);
	/* The peer may have started long after our last announcement. */
	strix_announce();
	return 0;
}

static int service_suspend(struct device *dev)
{
	ops_of(dev)->close(tb_to_service(dev));
	return 0;
}

static int service_resume(struct device *dev)
{
	ops_of(dev)->open(tb_to_service(dev));
	return 0;
}

static DEFINE_SIMPLE_DEV_PM_OPS(service_pm, service_suspend, service_resume);

static void service_shutdown(struct tb_service *cable)
{
	ops_of(&cable->dev)->close(cable);
}

static void service_remove(struct tb_service *cable)
{
	ops_of(&cable->dev)->close(cable);
	ops_of(&cable->dev)->remove(cable);
	forget(cable);
}

/* Returns a service that we drive on @controller, with a reference. */
static struct tb_service *cable_on(struct device *controller)
{
	struct binding *binding;

	guard(spinlock)(&bindings_lock);
	list_for_each_entry(binding, &bindings, node)
		if (binding->controller == controller)
			return tb_service_get(binding->cable);
	return NULL;
}

static void release_cables(void *controller, async_cookie_t cookie)
{
	struct tb_service *cable;

	while ((cable = cable_on(controller))) {
		device_release_driver(&cable->dev);
		tb_service_put(cable);
	}
}

/*
 * Unbinding a controller's driver either never removes its services (Linux 7.2
 * and later) or does so under the domain's lock (6.12). Either way, the rings
 * and mappings have to go before it begins.
 */
static int controller_event(struct notifier_block *block, unsigned long event, void *data)
{
	ASYNC_DOMAIN_EXCLUSIVE(releasing);
	struct tb_service *cable;

	if (event == BUS_NOTIFY_UNBOUND_DRIVER)
		xa_erase(&leaving, (unsigned long)data);
	if (event != BUS_NOTIFY_UNBIND_DRIVER)
		return NOTIFY_DONE;
	scoped_guard(mutex, &leaving_mutex)
		xa_store(&leaving, (unsigned long)data, data, GFP_KERNEL | __GFP_NOFAIL);
	cable = cable_on(data);
	if (!cable)
		return NOTIFY_OK;
	tb_service_put(cable);
	/*
	 * On another thread, because this one holds the PCI bus's notifier lock.
	 * Closing a link waits for work that can take the platform bus's, and
	 * lockdep, which has one class for both, would take that for a deadlock.
	 */
	async_schedule_domain(release_cables, data, &releasing);
	async_synchronize_full_domain(&releasing);
	return NOTIFY_OK;
}

static struct notifier_block controller_notifier = { .notifier_call = controller_event };

/* Visits every device on the Thunderbolt bus, unless a controller's driver is on its way out. */
int strix_service_each_device(struct strix_service *service, void *data,
			      int (*visit)(struct device *dev, void *data))
{
	guard(mutex)(&leaving_mutex);
	if (!xa_empty(&leaving))
		return 0;
	return bus_for_each_dev(service->driver.driver.bus, NULL, data, visit);
}

/* The properties never change: a peer can read a block that does in torn halves. */
static int advertise(struct strix_service *service)
{
	const struct tb_service_id *id = service->driver.id_table;
	struct tb_property_dir *directory = tb_property_create_dir(&service->uuid);
	int err;

	if (!directory)
		return -ENOMEM;
	err = tb_property_add_immediate(directory, "prtcid", id->protocol_id) ?:
	      tb_property_add_immediate(directory, "prtcvers", 1) ?:
	      tb_property_add_immediate(directory, "prtcrevs", service->revision) ?:
	      tb_property_add_immediate(directory, "prtcstns", 0) ?:
	      tb_register_property_dir(id->protocol_key, directory);
	if (err) {
		tb_property_free_dir(directory);
		return err;
	}
	service->directory = directory;
	atomic_inc(&advertised);
	strix_announce();
	return 0;
}

static void withdraw(struct strix_service *service)
{
	tb_unregister_property_dir(service->driver.id_table->protocol_key, service->directory);
	tb_property_free_dir(service->directory);
	atomic_dec(&advertised);
}

u32 strix_services_advertised(void)
{
	return atomic_read(&advertised);
}

/* -EEXIST if another driver advertises that key. */
int strix_service_register(struct strix_service *service)
{
	int err = advertise(service);

	if (err)
		return err;
	service->driver.driver.pm = pm_sleep_ptr(&service_pm);
	service->driver.probe = service_probe;
	service->driver.remove = service_remove;
	service->driver.shutdown = service_shutdown;
	err = tb_register_service_driver(&service->driver);
	if (err)
		withdraw(service);
	return err;
}
EXPORT_SYMBOL_GPL(strix_service_register);

void strix_service_unregister(struct strix_service *service)
{
	tb_unregister_service_driver(&service->driver);
	withdraw(service);
}
EXPORT_SYMBOL_GPL(strix_service_unregister);

int strix_services_start(void)
{
	return bus_register_notifier(&pci_bus_type, &controller_notifier);
}

void strix_services_stop(void)
{
	bus_unregister_notifier(&pci_bus_type, &controller_notifier);
	xa_destroy(&leaving);
}
