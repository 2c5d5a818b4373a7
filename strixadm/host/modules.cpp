// SPDX-License-Identifier: GPL-2.0
#include "host/modules.h"

#include <fmt/core.h>
#include <libkmod.h>
#include <sys/utsname.h>

#include <cerrno>
#include <new>
#include <thread>

#include "base/deadline.h"
#include "base/files.h"
#include "base/text.h"

namespace strixadm {
namespace {

using Module = std::unique_ptr<kmod_module, decltype(&kmod_module_unref)>;

std::string kernel_release() {
    utsname names{};
    return ::uname(&names) == 0 ? names.release : "$(uname -r)";
}

Error unsigned_module(const std::string& cause) {
    const std::string ubuntu_key = "/var/lib/shim-signed/mok/MOK.der";
    return {Exit::module, cause + "; Secure Boot does not trust the key that signed it",
            fmt::format("run `sudo mokutil --import {}` and choose a password; reboot, pick "
                        "\"Enroll MOK\" on the blue screen and give that password",
                        exists(ubuntu_key) ? ubuntu_key : "/var/lib/dkms/mok.pub")};
}

class Kmod final : public Modules {
  public:
    Kmod() {
        if (!context_) {
            throw std::bad_alloc();
        }
        // Its messages would only repeat ours.
        kmod_set_log_priority(context_.get(), 0);
    }

    void load(const std::string& name) override {
        const Module module = find(name);
        const int state = kmod_module_get_initstate(module.get());
        if (state == KMOD_MODULE_LIVE || state == KMOD_MODULE_BUILTIN) {
            return;
        }
        if (kmod_module_get_path(module.get()) == nullptr) {
            throw Error(Exit::module,
                        fmt::format("Linux {} has no module {}", kernel_release(), name),
                        missing_module_fix(name));
        }
        const int result =
            kmod_module_probe_insert_module(module.get(), 0, nullptr, nullptr, nullptr, nullptr);
        if (result != 0) {
            throw load_failure(name, result < 0 ? -result : ECANCELED);
        }
    }

    void unload(const std::string& name) override {
        const Module module = find(name);
        // Even reading one of its sysfs files can hold a module for a moment.
        const Deadline deadline(Seconds(3));
        int result = 0;
        while ((result = kmod_module_remove_module(module.get(), 0)) != 0 && result != -ENOENT) {
            if (result != -EAGAIN && result != -EBUSY) {
                throw system_failure("unload " + name, -result);
            }
            if (deadline.passed()) {
                throw in_use(name);
            }
            std::this_thread::sleep_for(Milliseconds(100));
        }
    }

    std::string installed_version(const std::string& name) override {
        const Module module = find(name);
        kmod_list* list = nullptr;
        std::string version;
        if (kmod_module_get_info(module.get(), &list) < 0) {
            return version;
        }
        for (kmod_list* entry = list; entry != nullptr; entry = kmod_list_next(list, entry)) {
            if (std::string_view(kmod_module_info_get_key(entry)) == "version") {
                version = kmod_module_info_get_value(entry);
            }
        }
        kmod_module_info_free_list(list);
        return version;
    }

  private:
    Module find(const std::string& name) {
        kmod_module* module = nullptr;
        if (const int result = kmod_module_new_from_name(context_.get(), name.c_str(), &module);
            result < 0) {
            throw system_failure("look up the module " + name, -result);
        }
        return {module, kmod_module_unref};
    }

    static std::string missing_module_fix(const std::string& name) {
        if (name != our_module) {
            return "install the distribution's full set of modules for this kernel";
        }
        return fmt::format(
            "on Linux 6.12 or later, install strix-rdma-dkms and linux-headers-{}, then run "
            "`sudo dkms autoinstall`",
            kernel_release());
    }

    static Error in_use(const std::string& name) {
        const auto holders = list_directory("/sys/module/" + name + "/holders");
        if (holders.empty()) {
            return {Exit::busy, "cannot unload " + name + ": the kernel is using it",
                    "disconnect what `rdma resource show qp` lists, then try again"};
        }
        return {Exit::busy, "cannot unload " + name + ": it is used by " + join(holders, ", "),
                "run `sudo rmmod " + join(holders, " ") + "`, then try again"};
    }

    std::unique_ptr<kmod_ctx, decltype(&kmod_unref)> context_{kmod_new(nullptr, nullptr),
                                                              kmod_unref};
};

}  // namespace

Error load_failure(const std::string& name, int number) {
    const std::string cause = "cannot load " + name + ": " + errno_text(number);
    switch (number) {
        case EKEYREJECTED:
        case ENOKEY:
            return unsigned_module(cause);
        case EPERM:
            return {Exit::module, cause,
                    "run this on the host, not in a container; if `sudo dmesg` mentions lockdown, "
                    "enrol the DKMS key with `sudo mokutil --import /var/lib/dkms/mok.pub`"};
        case ENOEXEC:
        case ENOENT:
        case EINVAL:
            return {Exit::module, cause + "; it does not fit the running kernel",
                    "rebuild it with `sudo dpkg-reconfigure strix-rdma-dkms`; `sudo dmesg` has "
                    "the details"};
        default:
            return {Exit::module, cause, "look at `sudo dmesg` for the reason, then try again"};
    }
}

std::unique_ptr<Modules> open_modules() {
    return std::make_unique<Kmod>();
}

}  // namespace strixadm
