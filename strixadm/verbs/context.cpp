// SPDX-License-Identifier: GPL-2.0
#include "verbs/context.h"

#include <dlfcn.h>
#include <unistd.h>

#include <cerrno>
#include <span>

#include "base/files.h"
#include "base/text.h"

namespace strixadm {
namespace {

void check_node(const std::string& node) {
    if (::access(node.c_str(), R_OK | W_OK) == 0) {
        return;
    }
    const int error = errno;
    const std::string cause = "cannot open " + node + ": " + errno_text(error);
    if (error == ENOENT) {
        throw Error(Exit::not_ready, cause,
                    "run `sudo strixadm up`; give a container --device /dev/infiniband");
    }
    throw Error(Exit::permission, cause, "run `sudo strixadm access grant $USER`");
}

class DeviceList {
  public:
    [[nodiscard]] std::span<ibv_device*> devices() const {
        return {list_.get(), list_ ? static_cast<size_t>(count_) : 0};
    }

  private:
    int count_ = 0;
    std::unique_ptr<ibv_device*, void (*)(ibv_device**)> list_{ibv_get_device_list(&count_),
                                                               ibv_free_device_list};
};

// Providers register through a function that has the number in its name.
unsigned find_private_abi() {
    for (unsigned abi = 1; abi < 256; ++abi) {
        if (::dlsym(RTLD_DEFAULT, ("verbs_register_driver_" + std::to_string(abi)).c_str())) {
            return abi;
        }
    }
    return 0;
}

}  // namespace

VerbsLibrary inspect_library() {
    VerbsLibrary library;
    if (Dl_info info{}; ::dladdr(::dlsym(RTLD_DEFAULT, "ibv_get_device_name"), &info) != 0) {
        library.path = resolve(info.dli_fname);
    }
    // As in libibverbs.so.1.14.56.1.
    if (const auto parts = split(base_name(library.path), "."); parts.size() == 6) {
        library.release = parts[4] + '.' + parts[5];
    }
    library.abi = find_private_abi();
    const DeviceList list;
    for (ibv_device* device : list.devices()) {
        library.devices.emplace_back(ibv_get_device_name(device));
    }
    return library;
}

Verbs<ibv_context> open_context(const std::string& name, const std::string& node) {
    check_node(node);
    const DeviceList list;
    for (ibv_device* device : list.devices()) {
        if (name != ibv_get_device_name(device)) {
            continue;
        }
        if (ibv_context* context = ibv_open_device(device)) {
            return {context, ibv_close_device};
        }
        const int error = errno;
        throw verbs_failure("open " + name, error);
    }
    throw Error(Exit::selftest,
                "the kernel has " + name + ", but libibverbs has no provider for it",
                "install the strix-rdma-provider package that was built for this system's "
                "rdma-core; `strixadm doctor` has the details");
}

Error verbs_failure(const std::string& action, int number) {
    return {Exit::selftest, "cannot " + action + ": " + errno_text(number),
            "look at `strixadm status` and `sudo dmesg`; after an upgrade, run "
            "`sudo strixadm reload`"};
}

}  // namespace strixadm
