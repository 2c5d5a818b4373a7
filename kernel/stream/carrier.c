// SPDX-License-Identifier: GPL-2.0
#include <linux/slab.h>

#include "stream/carrier.h"

struct cable {
	struct list_head node;
	struct tb_service *service;
	struct strix_carrier *carrier;
	bool open;
};

static DEFINE_MUTEX(carriers_mutex);
static LIST_HEAD(cables);
static LIST_HEAD(streams);

static struct strix_leg *leg_on(struct strix_stream *stream, struct tb_service *service)
{
	struct strix_leg *leg;

	list_for_each_entry(leg, &stream->legs, node)
		if (leg->cable == service)
			return leg;
	return NULL;
}

/* Without memory the stream merely lacks this cable, and its state says so. */
static void add_leg(struct strix_stream *stream, struct cable *cable)
{
	struct strix_carrier *carrier = stream->carrier;
	struct strix_leg *leg;

	if (cable->carrier != carrier)
		return;
	leg = kzalloc(carrier->leg_size, GFP_KERNEL);
	if (!leg)
		return;
	leg->stream = stream;
	leg->cable = cable->service;
	carrier->add(leg);
	scoped_guard(mutex, &stream->mutex)
		scoped_guard(spinlock_bh, &stream->lock)
			list_add_tail(&leg->node, &stream->legs);
	if (cable->open)
		carrier->open(leg);
}

static void remove_leg(struct strix_leg *leg)
{
	struct strix_stream *stream = leg->stream;

	stream->carrier->close(leg);
	scoped_guard(mutex, &stream->mutex)
		scoped_guard(spinlock_bh, &stream->lock)
			list_del(&leg->node);
	stream->carrier->remove(leg);
	kfree(leg);
}

static int add_cable(struct tb_service *service)
{
	struct cable *cable = kzalloc(sizeof(*cable), GFP_KERNEL);
	struct strix_stream *stream;

	if (!cable)
		return -ENOMEM;
	cable->service = service;
	cable->carrier = container_of(service->dev.driver, struct strix_carrier,
				      service.driver.driver);
	tb_service_set_drvdata(service, cable);

	guard(mutex)(&carriers_mutex);
	list_add_tail(&cable->node, &cables);
	list_for_each_entry(stream, &streams, node)
		add_leg(stream, cable);
	return 0;
}

static void set_open(struct tb_service *service, bool open)
{
	struct cable *cable = tb_service_get_drvdata(service);
	struct strix_stream *stream;

	guard(mutex)(&carriers_mutex);
	cable->open = open;
	list_for_each_entry(stream, &streams, node) {
		struct strix_leg *leg = leg_on(stream, service);

		if (leg)
			(open ? cable->carrier->open : cable->carrier->close)(leg);
	}
}

static void open_cable(struct tb_service *service)
{
	set_open(service, true);
}

static void close_cable(struct tb_service *service)
{
	set_open(service, false);
}

static void remove_cable(struct tb_service *service)
{
	struct cable *cable = tb_service_get_drvdata(service);
	struct strix_stream *stream;

	guard(mutex)(&carriers_mutex);
	list_for_each_entry(stream, &streams, node) {
		struct strix_leg *leg = leg_on(stream, service);

		if (leg)
			remove_leg(leg);
	}
	list_del(&cable->node);
	kfree(cable);
}

static const struct strix_service_ops cable_ops = {
	.add = add_cable,
	.open = open_cable,
	.close = close_cable,
	.remove = remove_cable,
};

/* A carrier is advertised only while it has a stream, which leaves upstream's key to its driver. */
int strix_carrier_add(struct strix_carrier *carrier, struct strix_stream *stream)
{
	struct cable *cable;

	if (!carrier->users) {
		int err;

		carrier->service.ops = &cable_ops;
		err = strix_service_register(&carrier->service);
		if (err)
			return err;
	}
	carrier->users++;

	guard(mutex)(&carriers_mutex);
	list_add_tail(&stream->node, &streams);
	list_for_each_entry(cable, &cables, node)
		add_leg(stream, cable);
	return 0;
}

void strix_carrier_remove(struct strix_stream *stream)
{
	scoped_guard(mutex, &carriers_mutex) {
		list_del(&stream->node);
		while (!list_empty(&stream->legs))
			remove_leg(list_first_entry(&stream->legs, struct strix_leg, node));
	}
	if (!--stream->carrier->users)
		strix_service_unregister(&stream->carrier->service);
}
