// SPDX-License-Identifier: GPL-2.0
#include "gpu/load.h"

#include <dlfcn.h>
#include <unistd.h>

#include <cerrno>

#include "base/files.h"

namespace strixadm {
namespace {

// ROCm gives one and the same answer for all of these.
Error no_gpu(const Paths& paths) {
    const std::string node = paths.at("/dev/kfd");
    if (::access(node.c_str(), R_OK | W_OK) == 0) {
        return {Exit::selftest, "no AMD GPU: ROCm finds none that it can use",
                "see whether `rocminfo` lists it; Strix Halo needs a ROCm that knows gfx1151"};
    }
    const int error = errno;
    if (error == ENOENT) {
        return {Exit::selftest, "no AMD GPU: there is no " + node,
                "run `sudo modprobe amdgpu`, or give a container --device /dev/kfd --device "
                "/dev/dri; on a host without one, leave out --gpu"};
    }
    return {Exit::permission, "cannot open " + node + ": " + errno_text(error),
            "run `sudo usermod -aG render $USER`, then log in again"};
}

}  // namespace

std::unique_ptr<Gpu> load_gpu(const Paths& paths) {
    const std::string path = paths.at(STRIX_GPU_LIBRARY);
    if (!exists(path)) {
        throw Error(Exit::selftest, "--gpu needs the package strixadm-gpu, which is not installed",
                    "install strixadm-gpu; `packaging/build` makes it on a host that has hipcc");
    }
    // It is never closed, because ROCm leaves threads running.
    void* library = ::dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    void* entry = library != nullptr ? ::dlsym(library, "strixadm_open_gpu_1") : nullptr;
    if (entry == nullptr) {
        throw Error(Exit::selftest, std::string("cannot load the GPU check: ") + ::dlerror(),
                    "install a strixadm-gpu of this release that was built for this host's ROCm");
    }
    std::unique_ptr<Gpu> gpu(reinterpret_cast<decltype(&strixadm_open_gpu_1)>(entry)());
    if (!gpu) {
        throw no_gpu(paths);
    }
    return gpu;
}

}  // namespace strixadm
