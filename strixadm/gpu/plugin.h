// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <cstddef>
#include <memory>
#include <string>

#include "base/error.h"
#include "verbs/memory.h"

// What strixadm asks of the library in the package strixadm-gpu. That library is apart so that
// strixadm needs no ROCm. It uses none of strixadm's code but what is in headers, and throws Error
// when the GPU fails.
namespace strixadm {

class Gpu {
  public:
    Gpu() = default;
    Gpu(const Gpu&) = delete;
    Gpu& operator=(const Gpu&) = delete;
    virtual ~Gpu() = default;

    [[nodiscard]] virtual std::string name() const = 0;

    // Only the GPU writes and reads either.
    virtual std::unique_ptr<Memory> host_memory(size_t size) = 0;
    virtual std::unique_ptr<Memory> device_memory(size_t size) = 0;
};

// The caller owns the result, which is null if there is no GPU. Any change to Gpu, Memory,
// Pattern or Error needs a new number.
extern "C" [[gnu::visibility("default")]] Gpu* strixadm_open_gpu_1();

}  // namespace strixadm
