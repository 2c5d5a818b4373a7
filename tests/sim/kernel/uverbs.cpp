// SPDX-License-Identifier: GPL-2.0
#include "kernel/uverbs.h"

#include <utility>

#include "kernel/memory.h"
#include "kernel/rdma.h"

using namespace sim;

namespace {

constexpr unsigned long kMappingStart = 1UL << 40;

struct Mapping : vm_area_struct {
    std::vector<page*> pages;  // none once they are revoked
};

struct Files : Facility {
    std::list<DeviceFile> open;
    std::multimap<void*, std::unique_ptr<Mapping>> mappings;
    file node{};
    int opened = 0;
};

Files& files(Host& host = this_host()) {
    return host.facility<Files>();
}

int destroy_in_driver(const ib_device_ops& ops, const Object& object) {
    switch (object.kind) {
        case ObjectKind::kAh:
            return ops.destroy_ah(static_cast<ib_ah*>(object.kernel), 0);
        case ObjectKind::kMw:
            return ops.dealloc_mw(static_cast<ib_mw*>(object.kernel));
        case ObjectKind::kQp:
            return ops.destroy_qp(static_cast<ib_qp*>(object.kernel), nullptr);
        case ObjectKind::kSrq:
            return ops.destroy_srq(static_cast<ib_srq*>(object.kernel), nullptr);
        case ObjectKind::kMr:
            return ops.dereg_mr(static_cast<ib_mr*>(object.kernel), nullptr);
        case ObjectKind::kCq:
            return ops.destroy_cq(static_cast<ib_cq*>(object.kernel), nullptr);
        case ObjectKind::kPd:
            break;
    }
    return ops.dealloc_pd(static_cast<ib_pd*>(object.kernel), nullptr);
}

DeviceFile& file_of(const ib_ucontext* context) {
    for (DeviceFile& file : files().open) {
        if (file.context == context) {
            return file;
        }
    }
    fail("a user context is used after it has gone");
}

void release(Mapping& mapping) {
    for (page* mapped : std::exchange(mapping.pages, {})) {
        put_page(mapped);
    }
}

}  // namespace

namespace sim {

// A descriptor's number says which host it is on.
DeviceFile* DeviceFile::open(Host& host, uint32_t uid) {
    ib_device* device = rdma_device(host);
    const auto fd = static_cast<int>(++files(host).opened * scheduler().hosts.size() + host.number);
    return device != nullptr ? &files(host).open.emplace_back(host, *device, uid, fd) : nullptr;
}

DeviceFile& DeviceFile::of(int fd) {
    for (DeviceFile& file : files(scheduler().hosts[fd % scheduler().hosts.size()]).open) {
        if (file.fd == fd) {
            return file;
        }
    }
    fail("descriptor %d is not open", fd);
}

std::list<DeviceFile>& DeviceFile::all() {
    return files().open;
}

DeviceFile::DeviceFile(Host& host, ib_device& device, uint32_t uid, int fd)
    : host(host), fd(fd), device(&device) {
    process.uid = {uid};
    process.mmap_lock.base.name = "a process's mmap lock";
}

int DeviceFile::call(const std::function<int()>& call) {
    move_to(host);
    spend(costs().system_call);
    if (closing_) {
        return EIO;
    }
    ++calls_;
    this_task().process = &process;
    const int result = call();
    this_task().process = nullptr;
    if (--calls_ == 0 && closing_) {
        wake(&calls_);
    }
    if (!this_task().locks.empty() || this_cpu().is_atomic()) {
        fail("a system call returns with a lock held, or in atomic context");
    }
    spend();
    return -result;
}

void DeviceFile::disassociate() {
    move_to(host);
    const bool first = !std::exchange(closing_, true);
    while (calls_ != 0 || (!first && device != nullptr)) {
        sleep_on(&calls_);
    }
    if (!first) {
        return;
    }
    for (int kind = 0; kind <= static_cast<int>(ObjectKind::kPd); ++kind) {
        for (auto next = objects_.begin(); next != objects_.end();) {
            const auto& [handle, object] = *next++;
            if (static_cast<int>(object.kind) == kind && destroy(handle) != 0) {
                fail("an object cannot be destroyed when its process goes");
            }
        }
    }
    if (context != nullptr) {
        device->ops.dealloc_ucontext(context);
        if (!mmap_entries.empty()) {
            fail("leak: an mmap entry outlives its context");
        }
        kfree(std::exchange(context, nullptr));
    }
    device = nullptr;
    wake(&calls_);
}

void DeviceFile::close() {
    disassociate();
    if (process.grabs != 0 || process.pinned_vm.counter != 0) {
        fail("leak: a reference to a process, or its count of pinned pages");
    }
    files().open.remove_if([this](const DeviceFile& file) { return &file == this; });
}

uint32_t DeviceFile::add(ObjectKind kind, void* kernel, void* user, std::vector<Object*> uses) {
    Object& object =
        objects_.emplace(next_handle_, Object{*this, kind, kernel, user}).first->second;
    set_uses(object, std::move(uses));
    return next_handle_++;
}

void DeviceFile::set_uses(Object& object, std::vector<Object*> uses) {
    for (Object* used : object.uses) {
        --used->users;
    }
    object.uses = std::move(uses);
    for (Object* used : object.uses) {
        ++used->users;
    }
}

int DeviceFile::destroy(uint32_t handle) {
    Object& doomed = object(handle);
    const int error = doomed.users != 0 ? -EBUSY : destroy_in_driver(device->ops, doomed);
    if (error == 0) {
        // The driver allocates MRs, and the core all else.
        kfree(doomed.kind != ObjectKind::kMr ? doomed.kernel : nullptr);
        std::erase_if(events, [&](AsyncEvent event) { return event.user == doomed.user; });
        set_uses(doomed, {});
        objects_.erase(handle);
    }
    return error;
}

// The program gets the kernel's own address of the pages, so they have to be contiguous.
int DeviceFile::map(uint64_t offset, size_t size, void*& address) {
    return call([&] {
        auto mapping = std::make_unique<Mapping>();
        mapping->vm_start = kMappingStart;
        mapping->vm_end = kMappingStart + size;
        mapping->vm_pgoff = offset / PAGE_SIZE;
        mapping->vm_mm = &process;
        mapping->vm_file = &files().node;
        mutex_lock(&process.mmap_lock);
        const int error = device->ops.mmap(context, mapping.get());
        if (error != 0) {
            release(*mapping);
        } else if (mapping->pages.size() * PAGE_SIZE != size) {
            fail("mmap: page faults are not modelled, so every page must be inserted at once");
        } else {
            address = mapping->pages[0]->address;
            files().mappings.emplace(address, std::move(mapping));
        }
        mutex_unlock(&process.mmap_lock);
        return error;
    });
}

// A revoked mapping's address may have gone to a later one, on either host.
int DeviceFile::unmap(void* address) {
    for (const bool revoked : {true, false}) {
        for (Host& host : scheduler().hosts) {
            auto& mappings = files(host).mappings;
            for (auto [next, end] = mappings.equal_range(address); next != end; ++next) {
                if (next->second->pages.empty() == revoked) {
                    const auto node = mappings.extract(next);
                    move_to(host);
                    release(*node.mapped());
                    return 0;
                }
            }
        }
    }
    return EINVAL;
}

void DeviceFile::report(AsyncEvent event) {
    events.push_back(event);
    wake(&events);
}

}  // namespace sim

int vm_insert_page(vm_area_struct* vma, unsigned long address, page* page) {
    std::vector<::page*>& pages = static_cast<Mapping*>(vma)->pages;
    const size_t offset = pages.size() * PAGE_SIZE;
    if (address >= vma->vm_end) {
        return -EFAULT;
    }
    if (address != vma->vm_start + offset ||
        (offset != 0 && page->address != static_cast<char*>(pages[0]->address) + offset)) {
        fail("mmap: only contiguous pages, inserted in order, are modelled");
    }
    if (!may_allocate(GFP_KERNEL)) {
        return -ENOMEM;
    }
    ++page->references;
    pages.push_back(page);
    return 0;
}

// A later access is ASan's to report. A killed process keeps its pages, since the test's
// destructors still run the provider's code.
void unmap_mapping_range(address_space* /*space*/, s64 start, s64 size, int /*even_private*/) {
    might_sleep();
    for (const auto& [address, mapping] : files().mappings) {
        const bool hit = mapping->vm_pgoff * PAGE_SIZE - start < static_cast<u64>(size);
        if (hit && !mapping->vm_mm->killed) {
            release(*mapping);
        }
    }
}

int rdma_user_mmap_entry_insert(ib_ucontext* context, rdma_user_mmap_entry* entry, size_t length) {
    DeviceFile& file = file_of(context);
    if (!may_allocate(GFP_KERNEL)) {
        return -ENOMEM;
    }
    *entry = {context, file.next_mmap_page, (length + PAGE_SIZE - 1) / PAGE_SIZE, 1, false};
    file.next_mmap_page += entry->npages;
    file.mmap_entries[entry->start_pgoff] = entry;
    return 0;
}

rdma_user_mmap_entry* rdma_user_mmap_entry_get(ib_ucontext* context, vm_area_struct* vma) {
    const auto& entries = file_of(context).mmap_entries;
    const auto found = entries.find(vma->vm_pgoff);
    if (found == entries.end() || found->second->driver_removed ||
        found->second->npages * PAGE_SIZE != vma->vm_end - vma->vm_start) {
        return nullptr;
    }
    ++found->second->references;
    return found->second;
}

void rdma_user_mmap_entry_put(rdma_user_mmap_entry* entry) {
    if (--entry->references == 0) {
        file_of(entry->ucontext).mmap_entries.erase(entry->start_pgoff);
        entry->ucontext->device->ops.mmap_free(entry);
    }
}

void rdma_user_mmap_entry_remove(rdma_user_mmap_entry* entry) {
    entry->driver_removed = true;
    rdma_user_mmap_entry_put(entry);
}
