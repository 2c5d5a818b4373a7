// SPDX-License-Identifier: GPL-2.0
// An open RDMA device: the objects that a process has made on it, and its events and mappings.
#pragma once

#include <map>

#include "engine/scheduler.h"
#include "shim/rdma.h"

namespace sim {

class DeviceFile;

// In the order in which a file that closes destroys them.
enum class ObjectKind : uint8_t { kAh, kMw, kQp, kSrq, kMr, kCq, kPd };

struct Object {
    DeviceFile& file;
    ObjectKind kind;
    void* kernel;  // the ib_qp or the like
    void* user;    // the ibv_qp or the like
    std::vector<Object*> uses{};
    unsigned users = 0;
};

struct AsyncEvent {
    ib_event_type type;
    void* user;  // null for one of the port or the device
};

class DeviceFile {
  public:
    // On the host's first device. Null if there is none.
    static DeviceFile* open(Host& host, uint32_t uid);
    static DeviceFile& of(int fd);
    // All that are open on the current host.
    static std::list<DeviceFile>& all();

    DeviceFile(Host& host, ib_device& device, uint32_t uid, int fd);

    // Makes a system call: runs `call` on the file's host as its process. Returns an errno value,
    // from the kernel's negative one.
    int call(const std::function<int()>& call);
    // Destroys every object, as when the process dies or the device goes. Later calls get EIO.
    void disassociate();
    void close();

    uint32_t add(ObjectKind kind, void* kernel, void* user, std::vector<Object*> uses);
    Object& object(uint32_t handle) { return objects_.at(handle); }
    void set_uses(Object& object, std::vector<Object*> uses);
    int destroy(uint32_t handle);

    // These return an errno value.
    int map(uint64_t offset, size_t size, void*& address);
    static int unmap(void* address);

    void report(AsyncEvent event);

    Host& host;
    const int fd;
    ib_device* device;  // null once disassociated
    mm_struct process{};
    ib_ucontext* context = nullptr;
    std::deque<AsyncEvent> events;
    std::map<unsigned long, rdma_user_mmap_entry*> mmap_entries;
    unsigned long next_mmap_page = 1;

  private:
    std::map<uint32_t, Object> objects_;
    uint32_t next_handle_ = 1;
    unsigned calls_ = 0;
    bool closing_ = false;
};

}  // namespace sim
