// SPDX-License-Identifier: GPL-2.0
// The library in the package strixadm-gpu. hipcc compiles it.
#include <hip/hip_runtime.h>
#include <hsa/hsa_ext_amd.h>

#include <cstdlib>
#include <new>

#include "gpu/plugin.h"

namespace strixadm {
namespace {

constexpr size_t page = 4096;
constexpr unsigned threads = 256;

// Frees a pointer with a HIP call, whose failure leaves nothing to do.
template <hipError_t (*release)(void*)>
struct Release {
    void operator()(void* pointer) const { static_cast<void>(release(pointer)); }
};

template <hipError_t (*release)(void*)>
using Held = std::unique_ptr<void, Release<release>>;

[[noreturn]] void fail(const std::string& call, const char* reason) {
    throw Error(Exit::selftest, "the GPU failed in " + call + ": " + reason,
                "see whether other ROCm programs work; if `rocminfo` names a GPU that "
                "`packaging/build` did not, build strixadm-gpu with a later ROCm");
}

void check(hipError_t result, const char* call) {
    if (result != hipSuccess) {
        fail(call, hipGetErrorString(result));
    }
}

__device__ size_t own_index() {
    return size_t{blockIdx.x} * threads + threadIdx.x;
}

// The RDMA device flushes no GPU cache, so each kernel makes the fence that a program must.
__global__ void fill_kernel(std::byte* to, size_t size, Pattern pattern) {
    if (const size_t index = own_index(); index < size) {
        to[index] = pattern.at(index);
    }
    __threadfence_system();
}

__global__ void copy_kernel(std::byte* to, size_t size, const std::byte* from) {
    __threadfence_system();
    if (const size_t index = own_index(); index < size) {
        to[index] = from[index];
    }
}

// Runs a kernel to its end, with a thread for each byte.
template <typename Source>
void run(void (*kernel)(std::byte*, size_t, Source), std::byte* to, size_t size, Source source) {
    kernel<<<static_cast<unsigned>(size / threads + 1), threads>>>(to, size, source);
    check(hipGetLastError(), "starting a kernel");
    check(hipDeviceSynchronize(), "running a kernel");
}

class GpuMemory : public Memory {
  public:
    [[nodiscard]] Place place() const override { return place_; }

    void fill(Range range, const Pattern& pattern) override {
        run(fill_kernel, on_gpu_ + range.offset, range.size, pattern);
    }

    // hipMemcpy may use the CPU or a copy engine, and then would not show what a kernel sees.
    std::span<const std::byte> read(Range range) override {
        auto* copy = static_cast<std::byte*>(copy_.get());
        run<const std::byte*>(copy_kernel, copy, range.size, on_gpu_ + range.offset);
        return {copy, range.size};
    }

  protected:
    explicit GpuMemory(size_t size) {
        void* copy = nullptr;
        check(hipHostMalloc(&copy, size, hipHostMallocCoherent), "hipHostMalloc");
        copy_.reset(copy);
    }

    Place place_;
    std::byte* on_gpu_ = nullptr;

  private:
    Held<hipHostFree> copy_;
};

class HostMemory final : public GpuMemory {
  public:
    explicit HostMemory(size_t size) : GpuMemory(size) {
        const size_t whole_pages = (size + page - 1) / page * page;
        pages_.reset(std::aligned_alloc(page, whole_pages));
        if (!pages_) {
            throw std::bad_alloc();
        }
        check(hipHostRegister(pages_.get(), whole_pages, hipHostRegisterMapped), "hipHostRegister");
        registered_.reset(pages_.get());
        void* on_gpu = nullptr;
        check(hipHostGetDevicePointer(&on_gpu, pages_.get(), 0), "hipHostGetDevicePointer");
        on_gpu_ = static_cast<std::byte*>(on_gpu);
        place_.bytes = {static_cast<std::byte*>(pages_.get()), size};
    }

  private:
    std::unique_ptr<void, void (*)(void*)> pages_{nullptr, std::free};
    Held<hipHostUnregister> registered_;
};

class DeviceMemory final : public GpuMemory {
  public:
    explicit DeviceMemory(size_t size) : GpuMemory(size) {
        void* memory = nullptr;
        check(hipMalloc(&memory, size), "hipMalloc");
        memory_.reset(memory);
        on_gpu_ = static_cast<std::byte*>(memory);
        place_.bytes = {on_gpu_, size};
        // Older releases of HIP have no call of their own for this.
        const hsa_status_t status =
            hsa_amd_portable_export_dmabuf(memory, size, &place_.dmabuf, &place_.dmabuf_offset);
        if (status != HSA_STATUS_SUCCESS) {
            const char* reason = "unknown error";
            hsa_status_string(status, &reason);
            fail("exporting hipMalloc memory as a dma-buf", reason);
        }
    }

    ~DeviceMemory() override { hsa_amd_portable_close_dmabuf(place_.dmabuf); }

  private:
    Held<hipFree> memory_;
};

class HipGpu final : public Gpu {
  public:
    HipGpu() { check(hipGetDeviceProperties(&properties_, 0), "hipGetDeviceProperties"); }

    [[nodiscard]] std::string name() const override {
        return std::string(properties_.name) + " (" + properties_.gcnArchName + ')';
    }
    std::unique_ptr<Memory> host_memory(size_t size) override {
        return std::make_unique<HostMemory>(size);
    }
    std::unique_ptr<Memory> device_memory(size_t size) override {
        return std::make_unique<DeviceMemory>(size);
    }

  private:
    hipDeviceProp_t properties_{};
};

}  // namespace

Gpu* strixadm_open_gpu_1() {
    int count = 0;
    return hipGetDeviceCount(&count) == hipSuccess && count > 0 ? new HipGpu : nullptr;
}

}  // namespace strixadm
