// SPDX-License-Identifier: GPL-2.0
/*
 * The stock driver can leave a host with a wrong copy of its peer's properties:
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
#include <linux/export.h>
#include <linux/random.h>
#include <linux/reboot.h>

#include "link/announce.h"
#include "link/xdomain.h"
#include "link/control.h"

/*
 * The first delay lets the stock driver's own announcement work, and each later
 * one is twice as long. Together they outlast the retries of a peer's discovery.
 */
#define ROUNDS		5
#define FIRST_DELAY_MS	2000U
/* The stock driver can free an answer twice if both hosts ask each other at the same moment. */
#define JITTER_MS	1000U

/* Of the core's discovery. The states are private, but a new peer starts with this one. */
#define FIRST_STATE	0
#define LAST_ADAPTER	63
#define TRANSIENT_KEY	"strixgen"

struct round {
	bool reread;	/* also the properties of peers that the core has listed */
	bool needed;	/* by some peer */
};

static void announce_work(struct work_struct *work);

static DECLARE_DELAYED_WORK(round_work, announce_work);
static struct strix_service *first_service;

static DEFINE_SPINLOCK(lock);	/* guards the next three */
static bool running;
static bool stray_hello;
static u32 rounds_begun;

static void queue_round(void)
{
	u32 delay = (FIRST_DELAY_MS << rounds_begun) + get_random_u32_below(JITTER_MS);

	lockdep_assert_held(&lock);
	if (running && rounds_begun < ROUNDS)
		mod_delayed_work(system_freezable_wq, &round_work, msecs_to_jiffies(delay));
}

void strix_announce(void)
{
	guard(spinlock)(&lock);
	rounds_begun = 0;
	queue_round();
}
EXPORT_SYMBOL_GPL(strix_announce);

/* Hellos are repeated, so only the first one begins a series. */
void strix_announce_stray_hello(void)
{
	guard(spinlock)(&lock);
	if (stray_hello)
		return;
	stray_hello = true;
	rounds_begun = 0;
	queue_round();
}

/* Has the core announce the same properties under a new generation, on every cable. */
static void raise_generation(void)
{
	struct tb_property_dir *directory = tb_property_create_dir(&strix_protocol_uuid);

	/* Linux 6.12 has no call for that, so a directory comes and goes at once. */
	if (directory && !tb_register_property_dir(TRANSIENT_KEY, directory))
		tb_unregister_property_dir(TRANSIENT_KEY, directory);
	tb_property_free_dir(directory);
}

static struct tb *to_domain(struct device *dev)
{
	if (!dev->type || strcmp(dev->type->name, "thunderbolt_domain"))
		return NULL;
	return container_of(dev, struct tb, dev);
}

/*
 * Has the core read the peer's properties, even if it has given up on them. It
 * skips the bonding of lanes, which the peer refuses to do a second time, while
 * it believes that it needs no UUID.
 */
static void reread_properties(struct tb_xdomain *xd)
{
	bool needs_uuid = xd->needs_uuid;

	/* The core removes a peer, and cancels its work, under this lock. */
	scoped_guard(mutex, &xd->tb->lock) {
		struct tb_xdomain *present = tb_xdomain_find_by_route(xd->tb, xd->route);

		tb_xdomain_put(present);
		if (present != xd || work_busy(&xd->state_work.work))
			return;
		xd->needs_uuid = false;
		xd->state = FIRST_STATE;
		mod_delayed_work(xd->tb->wq, &xd->state_work, 0);
	}
	flush_work(&xd->state_work.work);
	xd->needs_uuid = needs_uuid;
}

/* A peer at that adapter of the host's router, whose first properties the core gave up on. */
static struct tb_xdomain *get_unlisted_peer(struct tb *domain, u32 adapter)
{
	struct tb_xdomain *xd;

	guard(mutex)(&domain->lock);
	/* A domain that fails to start leaves the bus under this lock, and has no router. */
	if (!device_is_registered(&domain->dev))
		return NULL;
	xd = tb_xdomain_find_by_route(domain, adapter);
	if (xd && !work_busy(&xd->state_work.work) && !device_is_registered(&xd->dev) &&
	    xd->remote_uuid)
		return xd;
	tb_xdomain_put(xd);
	return NULL;
}

static void serve_peer(struct tb_xdomain *xd, struct round *round, bool reread)
{
	int err = strix_xdomain_ping(xd);

	/* The core would log each of its attempts to reach a peer that does not answer. */
	if (err && err != -EBUSY)
		return;
	round->needed = true;
	if (reread)
		reread_properties(xd);
}

static void serve_unlisted_peers(struct tb *domain, struct round *round)
{
	for (u32 adapter = 1; adapter <= LAST_ADAPTER; adapter++) {
		struct tb_xdomain *xd = get_unlisted_peer(domain, adapter);

		if (xd)
			serve_peer(xd, round, true);
		tb_xdomain_put(xd);
	}
}

static int count_if_heard(struct device *dev, void *data)
{
	struct tb_service *cable = tb_to_service(dev);
	u32 *count = data;

	*count += cable && strix_control_has_heard(cable);
	return 0;
}

static bool has_all_services(struct tb_xdomain *xd)
{
	u32 count = 0;

	device_for_each_child(&xd->dev, &count, count_if_heard);
	return count >= strix_services_advertised();
}

static int visit(struct device *dev, void *data)
{
	struct tb_xdomain *xd = tb_to_xdomain(dev);
	struct tb *domain = to_domain(dev);
	struct round *round = data;

	if (domain)
		serve_unlisted_peers(domain, round);
	else if (xd && !has_all_services(xd))
		serve_peer(xd, round, round->reread);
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
	strix_service_each_device(first_service, &round, visit);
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
		strix_announce();
	return NOTIFY_DONE;
}

/* A shutdown frees the domains without unbinding their controllers' driver. */
static int reboot_event(struct notifier_block *block, unsigned long event, void *data)
{
	cancel_rounds();
	return NOTIFY_DONE;
}

static struct notifier_block bus_notifier = { .notifier_call = bus_event };
static struct notifier_block reboot_notifier = { .notifier_call = reboot_event };

int strix_announce_start(struct strix_service *service)
{
	int err = register_reboot_notifier(&reboot_notifier);

	if (err)
		return err;
	err = bus_register_notifier(service->driver.driver.bus, &bus_notifier);
	if (err) {
		unregister_reboot_notifier(&reboot_notifier);
		return err;
	}
	first_service = service;
	scoped_guard(spinlock, &lock)
		running = true;
	strix_announce();
	return 0;
}

void strix_announce_stop(void)
{
	cancel_rounds();
	bus_unregister_notifier(first_service->driver.driver.bus, &bus_notifier);
	unregister_reboot_notifier(&reboot_notifier);
}
