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
#include "host/program.h"

namespace strixadm {
namespace {

using Context = std::unique_ptr<kmod_ctx, decltype(&kmod_unref)>;
using Module = std::unique_ptr<kmod_module, decltype(&kmod_module_unref)>;

std::string kernel_release() {
    utsname names{};
    return ::uname(&names) == 0 ? names.release : "$(uname -r)";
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
        const Module module = find(name, context_);
        const int state = kmod_module_get_initstate(module.get());
        if (state == KMOD_MODULE_LIVE || state == KMOD_MODULE_BUILTIN) {
            return;
        }
        if (kmod_module_get_path(module.get()) == nullptr) {
            throw missing_module(name, kernel_release());
        }
        const int result =
            kmod_module_probe_insert_module(module.get(), 0, nullptr, nullptr, nullptr, nullptr);
        if (result != 0) {
            throw load_failure(name, result < 0 ? -result : ECANCELED);
        }
    }

    void unload(const std::string& name) override {
        const Module module = find(name, context_);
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

    // udev notices by itself within some seconds, so a failure is not worth reporting.
    void reread_settings() override {
        if (exists("/run/udev/control")) {
            program_output({"udevadm", "control", "--reload", "--timeout=5"});
        }
    }

    std::optional<ModuleFile> installed(const std::string& name,
                                        const std::string& kernel) override {
        const Context context(kmod_new(("/lib/modules/" + kernel).c_str(), nullptr), kmod_unref);
        if (!context) {
            throw std::bad_alloc();
        }
        kmod_set_log_priority(context.get(), 0);
        const Module module = find(name, context);
        kmod_list* list = nullptr;
        if (kmod_module_get_info(module.get(), &list) < 0) {
            return std::nullopt;
        }
        ModuleFile file;
        for (kmod_list* entry = list; entry != nullptr; entry = kmod_list_next(list, entry)) {
            const std::string_view key = kmod_module_info_get_key(entry);
            if (key == "version") {
                file.version = kmod_module_info_get_value(entry);
            }
            file.is_signed = file.is_signed || key == "sig_id";
        }
        kmod_module_info_free_list(list);
        return file;
    }

  private:
    static Module find(const std::string& name, const Context& context) {
        kmod_module* module = nullptr;
        if (const int result = kmod_module_new_from_name(context.get(), name.c_str(), &module);
            result < 0) {
            throw system_failure("look up the module " + name, -result);
        }
        return {module, kmod_module_unref};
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

    Context context_{kmod_new(nullptr, nullptr), kmod_unref};
};

}  // namespace

std::string dkms_certificate(const Paths& paths) {
    std::string certificate = "/var/lib/shim-signed/mok/MOK.der";  // Ubuntu's
    if (!exists(paths.at(certificate))) {
        certificate = "/var/lib/dkms/mok.pub";
    }
    std::vector<std::string> files{"/etc/dkms/framework.conf"};
    for (const auto& name : list_directory(paths.at("/etc/dkms/framework.conf.d"))) {
        if (name.ends_with(".conf")) {
            files.push_back("/etc/dkms/framework.conf.d/" + name);
        }
    }
    for (const auto& file : files) {
        const auto words =
            split(field(read_attribute(paths.at(file)), "mok_certificate", '='), "\"' \t");
        if (!words.empty()) {
            certificate = words.front();
        }
    }
    return certificate;
}

std::string enrolment_steps(const Paths& paths) {
    return fmt::format(
        "run `sudo mokutil --import {}` and choose a password; reboot, pick \"Enroll MOK\" on the "
        "blue screen and give that password",
        shell_quote(dkms_certificate(paths)));
}

std::string rebuild_command(const std::string& kernel) {
    return fmt::format("sudo dkms build --force {0} && sudo dkms install --force {0}",
                       "strix-rdma/" STRIX_VERSION " -k " + shell_quote(kernel));
}

Error missing_module(const std::string& name, const std::string& kernel) {
    return {Exit::module, fmt::format("Linux {} has no module {}", kernel, name),
            name != our_module && name != stream_module
                ? "install the distribution's full set of modules for this kernel"
                : "`strixadm doctor` tells why DKMS has not built it; often the kernel's headers "
                  "are missing, and `sudo dkms autoinstall` is due once they are installed"};
}

Error load_failure(const std::string& name, int number) {
    const std::string cause = "cannot load " + name + ": " + errno_text(number);
    switch (number) {
        case EKEYREJECTED:
        case ENOKEY:
            return {Exit::module, cause + "; Secure Boot does not trust the key that signed it",
                    enrolment_steps(Paths{})};
        case EPERM:
            return {Exit::module, cause,
                    "run this on the host, not in a container; if `sudo dmesg` mentions lockdown, "
                    "enrol the DKMS key with `sudo mokutil --import /var/lib/dkms/mok.pub`"};
        case ENOEXEC:
        case ENOENT:
        case EINVAL:
            return {
                Exit::module, cause + "; it does not fit the running kernel",
                "run `" + rebuild_command(kernel_release()) + "`; `sudo dmesg` has the details"};
        default:
            return {Exit::module, cause, "look at `sudo dmesg` for the reason, then try again"};
    }
}

std::unique_ptr<Modules> open_modules() {
    return std::make_unique<Kmod>();
}

}  // namespace strixadm
