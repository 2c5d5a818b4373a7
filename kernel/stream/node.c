// SPDX-License-Identifier: GPL-2.0
#include <linux/module.h>
#include <linux/random.h>

#include "stream/file.h"
#include "stream/node.h"

static struct strix_stream *to_stream(struct device *dev)
{
	return container_of(dev, struct strix_stream, dev);
}

static ssize_t name_show(struct device *dev, struct device_attribute *attr, char *buf)
{
	return sysfs_emit(buf, "%s\n", to_stream(dev)->name);
}
static DEVICE_ATTR_RO(name);

static ssize_t protocol_show(struct device *dev, struct device_attribute *attr, char *buf)
{
	return sysfs_emit(buf, "%s\n", to_stream(dev)->ops->name);
}
static DEVICE_ATTR_RO(protocol);

static ssize_t state_show(struct device *dev, struct device_attribute *attr, char *buf)
{
	static const char *const names[] = {
		[STRIX_STREAM_NO_PEER] = "no_peer",
		[STRIX_STREAM_NO_RINGS] = "no_rings",
		[STRIX_STREAM_PEER_NO_RINGS] = "peer_no_rings",
		[STRIX_STREAM_DEAD] = "dead",
		[STRIX_STREAM_CONNECTING] = "connecting",
		[STRIX_STREAM_READY] = "ready",
	};
	enum strix_stream_state state = STRIX_STREAM_NO_PEER;
	struct strix_stream *stream = to_stream(dev);
	struct strix_binding *binding;

	guard(mutex)(&stream->mutex);
	list_for_each_entry(binding, &stream->bindings, node)
		if (!stream->binding || stream->binding == binding)
			state = max(state, binding->state);
	return sysfs_emit(buf, "%s\n", names[state]);
}
static DEVICE_ATTR_RO(state);

static ssize_t cable_show(struct device *dev, struct device_attribute *attr, char *buf)
{
	struct strix_stream *stream = to_stream(dev);

	guard(mutex)(&stream->mutex);
	return sysfs_emit(buf, "%s\n",
			  stream->binding ? dev_name(stream->binding->cable->dev.parent) : "");
}
static DEVICE_ATTR_RO(cable);

static ssize_t files_show(struct device *dev, struct device_attribute *attr, char *buf)
{
	struct strix_stream *stream = to_stream(dev);

	guard(mutex)(&stream->mutex);
	return sysfs_emit(buf, "%u\n", stream->ctx ? stream->ctx->files : 0);
}
static DEVICE_ATTR_RO(files);

#define COUNTER_ATTR(field)								\
static ssize_t field##_show(struct device *dev, struct device_attribute *attr, char *buf)	\
{											\
	return sysfs_emit(buf, "%llu\n", READ_ONCE(to_stream(dev)->stats.field));	\
}											\
static DEVICE_ATTR_RO(field)

COUNTER_ATTR(tx_bytes);
COUNTER_ATTR(rx_bytes);
COUNTER_ATTR(failures);

static struct attribute *stream_attrs[] = {
	&dev_attr_name.attr,
	&dev_attr_protocol.attr,
	&dev_attr_state.attr,
	&dev_attr_cable.attr,
	&dev_attr_files.attr,
	&dev_attr_tx_bytes.attr,
	&dev_attr_rx_bytes.attr,
	&dev_attr_failures.attr,
	NULL
};
ATTRIBUTE_GROUPS(stream);

/* An open file holds the cdev, and that holds the device. */
static void release_stream(struct device *dev)
{
	struct strix_stream *stream = to_stream(dev);

	strix_poll_destroy(stream->poll);
	strix_buffer_destroy(&stream->sink);
	strix_buffer_destroy(&stream->filler);
	kfree(stream);
}

struct strix_stream *strix_node_create(const struct class *class, dev_t number, const char *name,
				       struct strix_protocol *proto)
{
	struct strix_stream *stream = kzalloc(sizeof(*stream), GFP_KERNEL);
	int err;

	if (!stream)
		return ERR_PTR(-ENOMEM);
	strscpy(stream->name, name);
	stream->proto = proto;
	stream->ops = proto->ops;
	init_waitqueue_head(&stream->wait);
	mutex_init(&stream->mutex);
	spin_lock_init(&stream->lock);
	INIT_LIST_HEAD(&stream->bindings);
	stream->poll = strix_poll_create(&stream->lock, &strix_stream_poll_ops, stream, NULL);
	strix_conn_init(&stream->conn, get_random_u32());

	device_initialize(&stream->dev);
	stream->dev.class = class;
	stream->dev.devt = number;
	stream->dev.groups = stream_groups;
	stream->dev.release = release_stream;
	cdev_init(&stream->cdev, &strix_stream_fops);
	stream->cdev.owner = THIS_MODULE;

	err = dev_set_name(&stream->dev, "tbstream%u", MINOR(number)) ?:
	      strix_buffer_alloc(&stream->filler, 1, DMA_TO_DEVICE) ?:
	      strix_buffer_alloc(&stream->sink, 1, DMA_FROM_DEVICE) ?:
	      (stream->poll ? 0 : -ENOMEM) ?: strix_protocol_add(proto, stream);
	if (err)
		goto put;
	err = cdev_device_add(&stream->cdev, &stream->dev);
	if (!err)
		return stream;
	strix_protocol_remove(stream);
put:
	put_device(&stream->dev);
	return ERR_PTR(err);
}

/* Open files get -ENODEV from here on, and keep their pools. */
void strix_node_destroy(struct strix_stream *stream)
{
	cdev_device_del(&stream->cdev, &stream->dev);
	scoped_guard(mutex, &stream->mutex) {
		stream->removed = true;
		guard(spinlock_bh)(&stream->lock);
		strix_stream_fail(stream, stream->ctx, -ENODEV);
	}
	strix_protocol_remove(stream);
	put_device(&stream->dev);
}
