// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <memory>
#include <string>

#include "base/error.h"

namespace strixadm {

inline constexpr const char* our_module = "strix_rdma";

// The kernel's modules. Tests put one of their own in its place.
class Modules {
  public:
    Modules() = default;
    Modules(const Modules&) = delete;
    Modules& operator=(const Modules&) = delete;
    virtual ~Modules() = default;

    // Each does nothing if the module is already as asked, and throws if it cannot be.
    virtual void load(const std::string& name) = 0;
    virtual void unload(const std::string& name) = 0;

    // The version of the file that `load` would use; empty if it has none.
    virtual std::string installed_version(const std::string& name) = 0;
};

// The real ones, through libkmod.
std::unique_ptr<Modules> open_modules();

// Explains why loading a module failed with errno value `number`.
Error load_failure(const std::string& name, int number);

}  // namespace strixadm
