// SPDX-License-Identifier: GPL-2.0
#include <linux/slab.h>

#include "stream/protocol.h"

struct cable {
	struct list_head node;
	struct tb_service *service;
	struct strix_protocol *proto;
	bool open;
};

static DEFINE_MUTEX(protocols_mutex);
static LIST_HEAD(cables);
static LIST_HEAD(streams);

static struct strix_binding *binding_on(struct strix_stream *stream, struct tb_service *service)
{
	struct strix_binding *binding;

	list_for_each_entry(binding, &stream->bindings, node)
		if (binding->cable == service)
			return binding;
	return NULL;
}

/* Without memory the stream merely lacks this cable, and its state says so. */
static void add_binding(struct strix_stream *stream, struct cable *cable)
{
	struct strix_protocol *proto = stream->proto;
	struct strix_binding *binding;

	if (cable->proto != proto)
		return;
	binding = kzalloc(proto->binding_size, GFP_KERNEL);
	if (!binding)
		return;
	binding->stream = stream;
	binding->cable = cable->service;
	if (!proto->add(binding)) {
		kfree(binding);
		return;
	}
	scoped_guard(mutex, &stream->mutex)
		scoped_guard(spinlock_bh, &stream->lock)
			list_add_tail(&binding->node, &stream->bindings);
	if (cable->open)
		proto->open(binding);
}

static void remove_binding(struct strix_binding *binding)
{
	struct strix_stream *stream = binding->stream;

	stream->proto->close(binding);
	scoped_guard(mutex, &stream->mutex)
		scoped_guard(spinlock_bh, &stream->lock)
			list_del(&binding->node);
	stream->proto->remove(binding);
	kfree(binding);
}

static int add_cable(struct tb_service *service)
{
	struct cable *cable = kzalloc(sizeof(*cable), GFP_KERNEL);
	struct strix_stream *stream;

	if (!cable)
		return -ENOMEM;
	cable->service = service;
	cable->proto = container_of(service->dev.driver, struct strix_protocol,
				    service.driver.driver);
	tb_service_set_drvdata(service, cable);

	guard(mutex)(&protocols_mutex);
	list_add_tail(&cable->node, &cables);
	list_for_each_entry(stream, &streams, node)
		add_binding(stream, cable);
	return 0;
}

static void set_open(struct tb_service *service, bool open)
{
	struct cable *cable = tb_service_get_drvdata(service);
	struct strix_stream *stream;

	guard(mutex)(&protocols_mutex);
	cable->open = open;
	list_for_each_entry(stream, &streams, node) {
		struct strix_binding *binding = binding_on(stream, service);

		if (binding)
			(open ? cable->proto->open : cable->proto->close)(binding);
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

	guard(mutex)(&protocols_mutex);
	list_for_each_entry(stream, &streams, node) {
		struct strix_binding *binding = binding_on(stream, service);

		if (binding)
			remove_binding(binding);
	}
	list_del(&cable->node);
	kfree(cable);
}

/* A protocol is advertised only while it has a stream, so upstream's driver can have its key. */
int strix_protocol_add(struct strix_protocol *proto, struct strix_stream *stream)
{
	struct cable *cable;

	if (!proto->users) {
		int err;

		proto->service.add = add_cable;
		proto->service.open = open_cable;
		proto->service.close = close_cable;
		proto->service.remove = remove_cable;
		err = strix_service_register(&proto->service);
		if (err)
			return err;
	}
	proto->users++;

	guard(mutex)(&protocols_mutex);
	list_add_tail(&stream->node, &streams);
	list_for_each_entry(cable, &cables, node)
		add_binding(stream, cable);
	return 0;
}

void strix_protocol_remove(struct strix_stream *stream)
{
	scoped_guard(mutex, &protocols_mutex) {
		list_del(&stream->node);
		while (!list_empty(&stream->bindings))
			remove_binding(
				list_first_entry(&stream->bindings, struct strix_binding, node));
	}
	if (!--stream->proto->users)
		strix_service_unregister(&stream->proto->service);
}
