// SPDX-License-Identifier: GPL-2.0
#include <linux/export.h>
#include <linux/rcupdate.h>

#include "link/announce.h"
#include "link/control.h"

static const u8 *own_id;
static struct workqueue_struct *wq;

static LIST_HEAD(links);
static DEFINE_SPINLOCK(links_lock);

/* Runs in the control ring's work item. It must not sleep: see strix_control_stop(). */
static int handle_message(const void *buf, size_t size, void *data)
{
	struct strix_link *link;
	bool expected = false;

	if (size < sizeof(struct strix_xdomain_header))
		return 1;

	guard(spinlock)(&links_lock);
	list_for_each_entry(link, &links, node)
		expected |= strix_link_accept(link, buf, size - sizeof(struct strix_xdomain_header));
	if (!expected)
		strix_announce_stray_hello();
	return 1;
}

static struct tb_protocol_handler handler = {
	.uuid = &strix_protocol_uuid,
	.callback = handle_message,
};

/* Leaves the link closed. */
void strix_control_add(struct strix_link *link)
{
	link->host_id = own_id;
	link->wq = wq;
	strix_link_init(link);

	guard(spinlock)(&links_lock);
	list_add_tail(&link->node, &links);
}
EXPORT_SYMBOL_GPL(strix_control_add);

/* Close the link first, because closing waits for the peer's last hello. */
void strix_control_remove(struct strix_link *link)
{
	guard(spinlock)(&links_lock);
	list_del(&link->node);
}
EXPORT_SYMBOL_GPL(strix_control_remove);

/* Has a hello come for a link of that service? If so, the peer has found ours. */
bool strix_control_has_heard(const struct tb_service *cable)
{
	struct strix_link *link;

	guard(spinlock)(&links_lock);
	list_for_each_entry(link, &links, node)
		if (link->service == cable && strix_link_status(link).peer_version)
			return true;
	return false;
}

int strix_control_start(const u8 *host_id)
{
	int err;

	own_id = host_id;
	wq = alloc_workqueue("strix_link", WQ_UNBOUND | WQ_HIGHPRI, 0);
	if (!wq)
		return -ENOMEM;
	err = tb_register_protocol_handler(&handler);
	if (err)
		destroy_workqueue(wq);
	return err;
}

void strix_control_stop(void)
{
	tb_unregister_protocol_handler(&handler);
	/*
	 * The core calls handlers with its lock dropped, so ours may be running
	 * still. It never sleeps, so it has returned once every task has.
	 */
	synchronize_rcu_tasks();
	destroy_workqueue(wq);
}
