// SPDX-License-Identifier: GPL-2.0
/*
 * Advertises services, and follows the stock driver's discovery of the peer's.
 * That can leave a host with a wrong copy of its peer's properties:
 *
 * - It announces a change only to the peers that it has finished discovering.
 * - It reads properties in chunks, and gives a copy that is half old the new
 *   generation. Only a later generation replaces that copy.
 * - If it cannot read or parse them, it gives up on the cable.
 *
 * A peer cannot be asked what it has. So whenever our properties change or a
 * peer appears, they are announced again a few times, ever more rarely. The same
 * rounds repeat a read that has failed here. A peer whose hellos show that both
 * hosts have all the services is sent nothing.
 */
#include <linux/async.h>
#include <linux/module.h>
#include <linux/pci.h>
#include <linux/random.h>
#include <linux/reboot.h>

#include "compat.h"
#include "link/service.h"
#include "link/stock.h"

/*
 * The first delay lets the stock driver's own announcement work, and each later
 * one is twice as long. Together they outlast the retries of a peer's discovery.
 */
#define ROUNDS		5
#define FIRST_DELAY_MS	2000U
/* The stock driver can free an answer twice if both hosts ask each other at the same moment. */
#define JITTER_MS	1000U
#define TRANSIENT_KEY	"strixgen"
/* A little longer than the time between two hellos. */
#define RECENT_NS	(2500ULL * NSEC_PER_MSEC)

/* A service of the peer's that one of ours drives. */
struct binding {
	struct list_head node;
	struct tb_service *cable;
	struct device *controller;
	u64 heard_at;		/* when a hello last came for it; 0 if none has since it opened */
};

struct round {
	bool reread;	/* also the properties of peers that the core has listed */
	bool needed;	/* by some peer */
};

static void announce_work(struct work_struct *work);

static DECLARE_DELAYED_WORK(round_work, announce_work);
static struct strix_service *first_service;

static atomic_t advertised;

static DEFINE_SPINLOCK(lock);	/* guards the next four */
static LIST_HEAD(bindings);
static bool running;
static bool stray_hello;
static u32 rounds_begun;

/* Controllers whose driver is being unbound, by address. */
static DEFINE_XARRAY(leaving);
static DEFINE_MUTEX(leaving_mutex);	/* held to keep any more from leaving */

static void queue_round(void)
{
	u32 delay = (FIRST_DELAY_MS << rounds_begun) + get_random_u32_below(JITTER_MS);

	lockdep_assert_held(&lock);
	if (running && rounds_begun < ROUNDS)
		mod_delayed_work(system_freezable_wq, &round_work, msecs_to_jiffies(delay));
}

/* Begins a new series of announcements. */
void strix_service_announce(void)
{
	guard(spinlock)(&lock);
	rounds_begun = 0;
	queue_round();
}
EXPORT_SYMBOL_GPL(strix_service_announce);

static struct binding *binding_of(const struct tb_service *cable)
{
	struct binding *binding;

	lockdep_assert_held(&lock);
	list_for_each_entry(binding, &bindings, node)
		if (binding->cable == cable)
			return binding;
	return NULL;
}

/* A hello has come for @cable, or with NULL for a service that this host has not found. */
void strix_service_heard(const struct tb_service *cable)
{
	guard(spinlock)(&lock);
	if (cable) {
		binding_of(cable)->heard_at = ktime_get_ns();
	} else if (!stray_hello) {
		stray_hello = true;
		rounds_begun = 0;
		queue_round();
	}
}

/* How many services of that peer have had a hello after @since. */
static u32 services_heard(struct tb_xdomain *xd, u64 since)
{
	struct binding *binding;
	u32 count = 0;

	guard(spinlock)(&lock);
	list_for_each_entry(binding, &bindings, node)
		count += tb_service_parent(binding->cable) == xd && binding->heard_at > since;
	return count;
}

/* Visits every device on the Thunderbolt bus, unless a controller's driver is on its way out. */
static void visit_devices(void *data, int (*visit)(struct device *dev, void *data))
{
	guard(mutex)(&leaving_mutex);
	if (xa_empty(&leaving))
		bus_for_each_dev(first_service->driver.driver.bus, NULL, data, visit);
}

static int list_if_silent(struct device *dev, void *buf)
{
	struct tb_xdomain *xd = tb_to_xdomain(dev);
	u64 now = ktime_get_ns();

	/* A host whose hellos arrive needs no asking. */
	if (xd && !services_heard(xd, now - min(now, RECENT_NS)) && strix_xdomain_is_silent(xd))
		sysfs_emit_at(buf, strlen(buf), "%s\n", dev_name(dev));
	return 0;
}

/* Appends the names of the XDomains whose other host does not answer. That can take seconds. */
void strix_services_list_silent(char *buf)
{
	visit_devices(buf, list_if_silent);
}

/* Has the core announce the same properties under a new generation, on every cable. */
static void raise_generation(void)
{
	struct tb_property_dir *directory = tb_property_create_dir(&first_service->uuid);

	/* Linux 6.12 has no call for that, so a directory comes and goes at once. */
	if (directory && !tb_register_property_dir(TRANSIENT_KEY, directory))
		tb_unregister_property_dir(TRANSIENT_KEY, directory);
	tb_property_free_dir(directory);
}

static void check_peer(struct tb_xdomain *xd, struct round *round, bool reread)
{
	int err = strix_xdomain_ping(xd);

	/* The core would log each of its attempts to reach a peer that does not answer. */
	if (err && err != -EBUSY)
		return;
	round->needed = true;
	if (reread)
		strix_xdomain_reread(xd);
}

static int check_device(struct device *dev, void *data)
{
	struct tb_xdomain *xd = tb_to_xdomain(dev);
	struct round *round = data;

	if (xd && services_heard(xd, 0) < atomic_read(&advertised))
		check_peer(xd, round, round->reread);
	for (u32 adapter = 0; (xd = strix_xdomain_get_unlisted(dev, &adapter)); tb_xdomain_put(xd))
		check_peer(xd, round, true);
	return 0;
}

static void announce_work(struct work_struct *work)
{
	struct round round = {};

	scoped_guard(spinlock, &lock) {
		round.reread = stray_hello;
		rounds_begun++;
		queue_round();
	}
	visit_devices(&round, check_device);
	if (round.needed)
		raise_generation();

	guard(spinlock)(&lock);
	if (!round.needed || rounds_begun >= ROUNDS)
		stray_hello = false;
}

static void cancel_rounds(void)
{
	scoped_guard(spinlock, &lock)
		running = false;
	cancel_delayed_work_sync(&round_work);
}

static int bus_event(struct notifier_block *block, unsigned long event, void *data)
{
	if (event == BUS_NOTIFY_ADD_DEVICE && tb_is_xdomain(data))
		strix_service_announce();
	return NOTIFY_DONE;
}

/* A shutdown frees the domains without unbinding their controllers' driver. */
static int reboot_event(struct notifier_block *block, unsigned long event, void *data)
{
	cancel_rounds();
	return NOTIFY_DONE;
}

static struct strix_service *service_of(struct device *dev)
{
	return container_of(dev->driver, struct strix_service, driver.driver);
}

static void remove_binding(struct tb_service *cable)
{
	struct binding *binding;

	guard(spinlock)(&lock);
	binding = binding_of(cable);
	list_del(&binding->node);
	kfree(binding);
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
	binding->controller = strix_xdomain_controller(xd);

	scoped_guard(spinlock, &lock) {
		/* Either controller_event() finds this binding, or it has left its mark by now. */
		if (xa_load(&leaving, (unsigned long)binding->controller)) {
			kfree(binding);
			return -ENODEV;
		}
		list_add_tail(&binding->node, &bindings);
	}
	err = service_of(&service->dev)->add(service);
	if (err) {
		remove_binding(service);
		return err;
	}
	service_of(&service->dev)->open(service);
	/* The peer may have started long after our last announcement. */
	strix_service_announce();
	return 0;
}

static int service_suspend(struct device *dev)
{
	service_of(dev)->close(tb_to_service(dev));
	return 0;
}

static int service_resume(struct device *dev)
{
	scoped_guard(spinlock, &lock)
		binding_of(tb_to_service(dev))->heard_at = 0;
	service_of(dev)->open(tb_to_service(dev));
	return 0;
}

static DEFINE_SIMPLE_DEV_PM_OPS(service_pm, service_suspend, service_resume);

static void service_shutdown(struct tb_service *cable)
{
	service_of(&cable->dev)->close(cable);
}

static void service_remove(struct tb_service *cable)
{
	service_of(&cable->dev)->close(cable);
	service_of(&cable->dev)->remove(cable);
	remove_binding(cable);
}

/* Returns a service that we drive on @controller, with a reference. */
static struct tb_service *cable_on(struct device *controller)
{
	struct binding *binding;

	guard(spinlock)(&lock);
	list_for_each_entry(binding, &bindings, node)
		if (binding->controller == controller)
			return tb_service_get(binding->cable);
	return NULL;
}

static void release_cables(void *controller, async_cookie_t cookie)
{
	struct tb_service *cable;

	scoped_guard(mutex, &leaving_mutex)
		xa_store(&leaving, (unsigned long)controller, controller,
			 GFP_KERNEL | __GFP_NOFAIL);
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

	if (event == BUS_NOTIFY_UNBOUND_DRIVER)
		xa_erase(&leaving, (unsigned long)data);
	if (event != BUS_NOTIFY_UNBIND_DRIVER)
		return NOTIFY_DONE;
	/*
	 * On another thread, because this one holds the PCI bus's notifier lock.
	 * Both @leaving_mutex and closing a link wait for work that can take another
	 * bus's, and lockdep, which has one class for all, would report a deadlock.
	 */
	async_schedule_domain(release_cables, data, &releasing);
	async_synchronize_full_domain(&releasing);
	return NOTIFY_OK;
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
	strix_service_announce();
	return 0;
}

static void withdraw(struct strix_service *service)
{
	tb_unregister_property_dir(service->driver.id_table->protocol_key, service->directory);
	tb_property_free_dir(service->directory);
	atomic_dec(&advertised);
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

static struct notifier_block controller_notifier = { .notifier_call = controller_event };
static struct notifier_block reboot_notifier = { .notifier_call = reboot_event };
static struct notifier_block bus_notifier = { .notifier_call = bus_event };

int strix_services_start(struct strix_service *first)
{
	int err = bus_register_notifier(&pci_bus_type, &controller_notifier);

	if (err)
		return err;
	err = register_reboot_notifier(&reboot_notifier);
	if (err)
		goto unregister_controller;
	err = strix_service_register(first);
	if (err)
		goto unregister_reboot;
	/* The bus is not exported, so only a registered driver can name it. */
	err = bus_register_notifier(first->driver.driver.bus, &bus_notifier);
	if (err)
		goto unregister_service;
	first_service = first;
	scoped_guard(spinlock, &lock)
		running = true;
	strix_service_announce();
	return 0;

unregister_service:
	strix_service_unregister(first);
unregister_reboot:
	unregister_reboot_notifier(&reboot_notifier);
unregister_controller:
	bus_unregister_notifier(&pci_bus_type, &controller_notifier);
	return err;
}

void strix_services_stop(void)
{
	cancel_rounds();
	bus_unregister_notifier(first_service->driver.driver.bus, &bus_notifier);
	strix_service_unregister(first_service);
	unregister_reboot_notifier(&reboot_notifier);
	bus_unregister_notifier(&pci_bus_type, &controller_notifier);
	xa_destroy(&leaving);
}
