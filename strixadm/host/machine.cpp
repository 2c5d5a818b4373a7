// SPDX-License-Identifier: GPL-2.0
#include "host/machine.h"

#include <unistd.h>

#include <algorithm>

#include "base/files.h"
#include "base/text.h"

namespace strixadm {
namespace {

std::string read_iommu(const Paths& paths) {
    const std::string directory = paths.thunderbolt() + "/devices/";
    for (const auto& name : list_directory(directory)) {
        if (name.starts_with("domain")) {
            const std::string controller = parent_of(resolve(directory + name));
            const std::string type = read_attribute(controller + "/iommu_group/type");
            if (type.empty()) {
                return "off";
            }
            return type == "identity" ? "passthrough" : "translated";
        }
    }
    return "";
}

}  // namespace

std::string running_kernel(const Paths& paths) {
    return read_attribute(paths.at("/proc/sys/kernel/osrelease"));
}

Machine read_machine(const Paths& paths) {
    const auto text = [&](const char* path) { return read_attribute(paths.at(path)); };
    Machine machine;
    machine.kernel = running_kernel(paths);
    machine.distribution = field(text("/etc/os-release"), "PRETTY_NAME", '=');
    std::erase(machine.distribution, '"');
    machine.model =
        trim(text("/sys/class/dmi/id/sys_vendor") + ' ' + text("/sys/class/dmi/id/product_name"));
    const std::string processors = text("/proc/cpuinfo");
    machine.cpu = field(processors, "model name", ':');
    for (const auto& line : split(processors, "\n")) {
        machine.cpus += line.starts_with("processor") ? 1 : 0;
    }
    const auto flags = split(field(processors, "flags", ':'));
    machine.virtual_machine = std::count(flags.begin(), flags.end(), "hypervisor") > 0;
    machine.iommu = read_iommu(paths);
    return machine;
}

Milliseconds read_busy_time(const Paths& paths) {
    const auto columns = split(field(read_attribute(paths.at("/proc/stat")), "cpu", ' '));
    int64_t ticks = 0;
    // User, nice, system, interrupts and soft interrupts.
    for (const size_t column : {0, 1, 2, 5, 6}) {
        ticks += column < columns.size() ? parse_number<int64_t>(columns[column]).value_or(0) : 0;
    }
    return Milliseconds(ticks * 1000 / ::sysconf(_SC_CLK_TCK));
}

}  // namespace strixadm
