// SPDX-License-Identifier: GPL-2.0
#include "verbs/context.h"

#include <unistd.h>

#include <cerrno>
#include <span>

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
    throw Error(
        Exit::permission, cause,
        "run `sudo strixadm up` from this account, or join the group rdma and log in again");
}

}  // namespace

Verbs<ibv_context> open_context(const std::string& name, const std::string& node) {
    check_node(node);
    int count = 0;
    const std::unique_ptr<ibv_device*, void (*)(ibv_device**)> list(ibv_get_device_list(&count),
                                                                    ibv_free_device_list);
    for (ibv_device* device : std::span(list.get(), list ? static_cast<size_t>(count) : 0)) {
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
                "rdma-core");
}

Error verbs_failure(const std::string& action, int number) {
    return {Exit::selftest, "cannot " + action + ": " + errno_text(number),
            "look at `strixadm status` and `sudo dmesg`; after an upgrade, run "
            "`sudo strixadm reload`"};
}

}  // namespace strixadm
