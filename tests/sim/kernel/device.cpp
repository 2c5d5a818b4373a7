// SPDX-License-Identifier: GPL-2.0
#include "kernel/device.h"

#include <dlfcn.h>

#include <cstdio>
#include <map>

#include "kernel/memory.h"
#include "shim/sync.h"

using namespace sim;

namespace {

struct Attribute {
    device* dev;
    device_attribute* attribute;
};

struct Devices : Facility {
    void* module = nullptr;
    std::map<std::string, Attribute> files;
    std::list<std::pair<const bus_type*, notifier_block*>> notifiers;

    void check_unused() override {
        if (!files.empty() || !notifiers.empty()) {
            fail("leak: a sysfs file or a notifier");
        }
    }
};

Devices& devices() {
    return this_host().facility<Devices>();
}

template <typename Visit>
void for_each_file(device* dev, const attribute_group** groups, Visit visit) {
    for (; groups != nullptr && *groups != nullptr; ++groups) {
        std::string directory = std::string(dev->kobj.name) + "/";
        directory += (*groups)->name != nullptr ? (*groups)->name + std::string("/") : "";
        for (attribute** file = (*groups)->attrs; *file != nullptr; ++file) {
            visit(directory + (*file)->name, reinterpret_cast<device_attribute*>(*file));
        }
    }
}

Attribute open_file(Host& host, const std::string& path) {
    move_to(host);
    const auto found = devices().files.find(path);
    if (found == devices().files.end()) {
        fail("there is no sysfs file %s", path.c_str());
    }
    return found->second;
}

template <typename Function>
Function* entry_point(const char* name) {
    return *static_cast<Function**>(dlsym(devices().module, name));
}

}  // namespace

namespace sim {

void load_module(Host& host, const std::string& path) {
    move_to(host);
    devices().module = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (devices().module == nullptr) {
        fail("%s", dlerror());
    }
    if (const int error = entry_point<int()>("sim_module_init")(); error != 0) {
        fail("the module does not load: error %d", error);
    }
}

void unload_module(Host& host) {
    move_to(host);
    entry_point<void()>("sim_module_exit")();
    // Linux waits for an RCU grace period, which lets other CPUs leave the module's code.
    sleep_for(10 * kMilli);
    host.check_unused();
    dlclose(devices().module);
    devices().module = nullptr;
}

bool module_is_loaded(Host& host) {
    return host.facility<Devices>().module != nullptr;
}

std::string read_attribute(Host& host, const std::string& path) {
    const auto [dev, attribute] = open_file(host, path);
    char text[PAGE_SIZE];
    const ssize_t length = attribute->show(dev, attribute, text);
    return {text, static_cast<size_t>(std::max<ssize_t>(length - 1, 0))};
}

int write_attribute(Host& host, const std::string& path, const std::string& value) {
    const auto [dev, attribute] = open_file(host, path);
    return -std::min<ssize_t>(attribute->store(dev, attribute, value.c_str(), value.size()), 0);
}

void notify_bus(const bus_type& bus, unsigned long event, device& dev) {
    for (const auto& [wanted, block] : devices().notifiers) {
        if (wanted == &bus) {
            block->notifier_call(block, event, &dev);
        }
    }
}

}  // namespace sim

platform_device* platform_device_register_full(const platform_device_info* info) {
    auto* made =
        static_cast<platform_device*>(kmalloc(sizeof(platform_device), GFP_KERNEL | __GFP_ZERO));
    if (made == nullptr) {
        return static_cast<platform_device*>(ERR_PTR(-ENOMEM));
    }
    made->dev.parent = info->parent;
    std::snprintf(made->dev.kobj.name, sizeof(made->dev.kobj.name),
                  info->id == PLATFORM_DEVID_NONE ? "%s" : "%s.%d", info->name, info->id);
    return made;
}

void platform_device_unregister(platform_device* device) {
    kfree(device);
}

int device_add_groups(device* dev, const attribute_group** groups) {
    for_each_file(dev, groups, [&](const std::string& path, device_attribute* attribute) {
        devices().files[path] = {dev, attribute};
    });
    return 0;
}

void device_remove_groups(device* dev, const attribute_group** groups) {
    for_each_file(dev, groups,
                  [](const std::string& path, device_attribute*) { devices().files.erase(path); });
}

int kobject_uevent(kobject* /*object*/, kobject_action /*action*/) {
    might_sleep();
    return 0;
}

const bus_type pci_bus_type{"pci"};

int bus_register_notifier(const bus_type* bus, notifier_block* block) {
    devices().notifiers.emplace_back(bus, block);
    return 0;
}

int bus_unregister_notifier(const bus_type* bus, notifier_block* block) {
    devices().notifiers.remove({bus, block});
    return 0;
}
