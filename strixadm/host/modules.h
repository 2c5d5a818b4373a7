// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "base/error.h"
#include "base/paths.h"

namespace strixadm {

inline constexpr const char* our_module = "strix_rdma";
inline constexpr const char* stream_module = "strix_stream";

struct ModuleFile {
    std::string version;
    bool is_signed = false;
};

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

    // Makes a change in /etc/modprobe.d hold for the very next device that asks for its driver.
    virtual void reread_settings() = 0;

    // The file that `load` would use under that kernel, if there is one.
    virtual std::optional<ModuleFile> installed(const std::string& name,
                                                const std::string& kernel) = 0;
};

// The real ones, through libkmod.
std::unique_ptr<Modules> open_modules();

// The certificate of the key with which DKMS signs modules, and the steps that enrol it.
std::string dkms_certificate(const Paths& paths);
std::string enrolment_steps(const Paths& paths);

// The command that builds our module afresh for that kernel.
std::string rebuild_command(const std::string& kernel);

Error missing_module(const std::string& name, const std::string& kernel);

// Explains why loading a module failed with errno value `number`.
Error load_failure(const std::string& name, int number);

}  // namespace strixadm
