// SPDX-License-Identifier: GPL-2.0
#include "supervisor/qemu.h"

#include <fmt/format.h>

#include <stdexcept>

#include "harness/paths.h"
#include "harness/process.h"

namespace lab::supervisor {
namespace {

using namespace std::chrono_literals;

void add(Words& command, const Words& more) {
    command.insert(command.end(), more.begin(), more.end());
}

// No network card: the cable is the guest's only way out.
Words bare_machine(const Images& images, const std::string& accelerator) {
    return {"qemu-system-x86_64",
            "-nodefaults",
            "-no-user-config",
            "-display",
            "none",
            "-nic",
            "none",
            "-accel",
            accelerator,
            "-cpu",
            "max",
            "-machine",
            "q35,sata=off,smbus=off,i8042=off,vmport=off",
            "-kernel",
            images.kernel,
            "-initrd",
            images.initramfs};
}

std::string kernel_arguments(const Options& options, char host) {
    return join({
        "console=ttyS0 loglevel=8 printk.devkmsg=on",
        "systemd.show_status=0 systemd.log_level=warning",
        // A guest that is kept off the CPU would otherwise distrust its timers.
        "no_timer_check tsc=reliable",
        // Strix Halo needs no retpolines, and emulating them is slow.
        "mitigations=off",
        // This only tidies ftrace's list of functions, and takes seconds.
        "initcall_blacklist=ftrace_check_for_weak_functions",
        options.iommu == "intel" ? "intel_iommu=on" : "intel_iommu=off",
        options.systemd ? "lab_init=/usr/lib/systemd/systemd" : "lab_init=/usr/local/sbin/lab-init",
        std::string("lab_host=") + host,
        options.append,
    });
}

Words disk(const std::string& id, const std::string& file, const char* mode) {
    return {"-drive", fmt::format("if=none,id={},format=raw,file={},{}", id, file, mode), "-device",
            "virtio-blk-pci,drive=" + id};
}

Words share(const std::string& tag, const std::string& path) {
    return {"-virtfs", fmt::format("local,mount_tag={},path={},security_model=none", tag, path)};
}

Words iommu(const std::string& kind) {
    if (kind == "intel") {
        return {"-device", "intel-iommu,caching-mode=on,intremap=off"};
    }
    return kind == "amd" ? Words{"-device", "amd-iommu,dma-remap=on,intremap=off"} : Words{};
}

bool boots_under_kvm(const Images& images, const std::string& directory) {
    const std::string log = directory + "/kvm-probe.log";
    Words command = bare_machine(images, "kvm");
    add(command, {"-m", "512", "-no-reboot", "-serial", "stdio", "-append",
                  "console=ttyS0 quiet panic=-1 lab_probe=1"});
    Process(command, log).wait(Clock::now() + 10s);
    return contains(read_file(log), "lab: probe booted");
}

}  // namespace

Images prepare_images(const Options& options, char host) {
    Process script({paths::kImageScript, options.packages, options.kernel_of(host),
                    options.kernel_of(host == 'a' ? 'b' : 'a')});
    const Words files = split_lines(script.output());
    if (!script.wait(kNever) || !script.succeeded()) {
        throw std::runtime_error("could not build the guest images");
    }
    return {
        .kernel = files.at(0), .initramfs = files.at(1), .base = files.at(2), .layer = files.at(3)};
}

std::string choose_accelerator(const Images& images, const std::string& directory) {
    const std::string boot = trim(read_file("/proc/sys/kernel/random/boot_id"));
    const Words known = split_words(read_file(paths::kAccelerator));
    if (known.size() == 2 && known[0] == boot) {
        return known[1];
    }
    std::string accelerator = boots_under_kvm(images, directory) ? "kvm" : "tcg";
    write_file(paths::kAccelerator, boot + " " + accelerator + "\n");
    return accelerator;
}

Words qemu_command(const Options& options, const Images& images, const std::string& accelerator,
                   const std::string& directory, char host) {
    const std::string prefix = directory + "/" + host;
    Words command = bare_machine(images, accelerator);
    add(command, {"-name", fmt::format("host-{},debug-threads=on", host)});
    add(command, {"-append", kernel_arguments(options, host)});
    add(command, {"-smp", std::to_string(options.cpus)});
    // The emulator does its DMA through this file.
    add(command,
        {"-object", fmt::format("memory-backend-memfd,id=ram,size={}M,share=on", options.memory)});
    add(command, {"-m", std::to_string(options.memory), "-machine", "memory-backend=ram"});
    add(command, {"-chardev", "file,id=console,append=on,path=" + prefix + ".console"});
    add(command, {"-serial", "chardev:console"});
    add(command, {"-qmp", "unix:" + prefix + ".qmp,server=on,wait=off"});
    add(command, iommu(options.iommu));
    add(command, disk("base", images.base, "readonly=on"));
    add(command, disk("layer", images.layer, "readonly=on"));
    add(command, disk("changes", prefix + ".disk", "cache=unsafe"));
    add(command, share("lab", paths::kShare));
    add(command, share("bin", paths::built("guest-bin")));
    add(command, {"-chardev", "socket,id=agent,path=" + prefix + ".agent"});
    add(command, {"-device", "virtio-serial-pci,max_ports=2"});
    add(command, {"-device", "virtserialport,chardev=agent,name=lab.agent"});
    for (int port = 0; options.controller && port < 2; ++port) {
        add(command, {"-device", fmt::format(R"({{"driver":"vfio-user-pci","socket":)"
                                             R"({{"type":"unix","path":"{}.{}.vfio"}}}})",
                                             prefix, port)});
    }
    return command;
}

}  // namespace lab::supervisor
