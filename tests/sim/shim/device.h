// SPDX-License-Identifier: GPL-2.0
// Devices, their attributes and buses. kernel/device.cpp has the model.
#pragma once

#include "shim/types.h"

SIM_C_BEGIN

struct device;
struct module;

struct attribute {
    const char* name;
};

struct attribute_group {
    const char* name;
    struct attribute** attrs;
};

struct device_attribute {
    struct attribute attr;
    ssize_t (*show)(struct device*, struct device_attribute*, char*);
    ssize_t (*store)(struct device*, struct device_attribute*, const char*, size_t);
};

struct dev_pm_ops {
    int (*suspend)(struct device*);
    int (*resume)(struct device*);
};

struct bus_type {
    const char* name;
};

struct device_driver {
    const char* name;
    struct module* owner;
    const struct bus_type* bus;
    const struct attribute_group** dev_groups;
    const struct dev_pm_ops* pm;
};

struct kobject {
    char name[32];
};

struct device_type {
    const char* name;
};

struct device {
    struct kobject kobj;
    const struct device_type* type;
    struct device* parent;
    struct device_driver* driver;
    void* driver_data;
    unsigned max_segment_size;
};

struct platform_device {
    struct device dev;
};

#define PLATFORM_DEVID_NONE (-1)

struct platform_device_info {
    struct device* parent;
    const char* name;
    int id;
    u64 dma_mask;
};

struct platform_device* platform_device_register_full(const struct platform_device_info* info);
void platform_device_unregister(struct platform_device* device);
int device_add_groups(struct device* dev, const struct attribute_group** groups);
void device_remove_groups(struct device* dev, const struct attribute_group** groups);

enum kobject_action { KOBJ_CHANGE };
int kobject_uevent(struct kobject* object, enum kobject_action action);

enum { NOTIFY_DONE, NOTIFY_OK };
enum { BUS_NOTIFY_ADD_DEVICE, BUS_NOTIFY_UNBIND_DRIVER, BUS_NOTIFY_UNBOUND_DRIVER };

struct notifier_block {
    int (*notifier_call)(struct notifier_block*, unsigned long event, void* data);
};

extern const struct bus_type pci_bus_type;
int bus_register_notifier(const struct bus_type* bus, struct notifier_block* block);
int bus_unregister_notifier(const struct bus_type* bus, struct notifier_block* block);

SIM_C_END
