// SPDX-License-Identifier: GPL-2.0
#include <fmt/core.h>

#include <cerrno>

#include "base/files.h"
#include "base/text.h"
#include "doctor/checks.h"
#include "host/machine.h"
#include "host/provider.h"

namespace strixadm {
namespace {

// The usual default, and what the selftest needs. Models' runtimes lock far more.
constexpr uint64_t min_memlock = uint64_t{8} << 20;
constexpr uint64_t recommended_memlock = uint64_t{1} << 30;

constexpr const char* container_fix =
    "start the container with the options that `strixadm env podman` or `strixadm env docker` "
    "prints on the host";

std::string grant_command(const Caller& caller) {
    return "`sudo strixadm access grant " +
           (caller.user.empty() || caller.in_container ? "USER" : shell_quote(caller.user)) + '`';
}

// libibverbs leaves out a device whose node is missing, whatever the provider says.
bool has_node(const DoctorContext& context, const Device& device) {
    return !device.name.empty() && !device.uverbs.empty() &&
           exists(device_node(context.host.paths, device));
}

std::string memlock_fix(const DoctorContext& context) {
    const Caller& caller = context.caller;
    if (caller.hard_memlock.value_or(recommended_memlock) >= recommended_memlock) {
        return "run `ulimit -l hard` in this shell";
    }
    if (caller.in_container) {
        return container_fix;
    }
    const std::string limits = read_attribute(context.host.paths.user_limits());
    if (caller.in_rdma_group || !field(limits, caller.user, ' ').empty()) {
        return "log in again; a systemd service needs LimitMEMLOCK=infinity";
    }
    return "run " + grant_command(caller) + ", then log in again";
}

// `option` is the one of packaging/build that takes the source.
std::string rebuild_fix(const DoctorContext& context, const char* option) {
    const std::string& release = context.library.release;
    return fmt::format(
        "install the strix-rdma-provider that `packaging/build {} SOURCE` makes, with the source "
        "for {}{}",
        option, release.empty() ? "this libibverbs" : "rdma-core " + release,
        context.caller.in_container ? "; do that on the host, and start the container again" : "");
}

}  // namespace

void check_provider(const DoctorContext& context, Check& check) {
    const VerbsLibrary& library = context.library;
    check.summary = fmt::format("{} is rdma-core {}, private ABI {}", library.path,
                                library.release.empty() ? "of an unknown release" : library.release,
                                library.abi);
    size_t listed = 0;
    std::vector<std::string> missing;
    for (const Device& device : context.health.topology.devices) {
        if (is_one_of(device.name, library.devices)) {
            ++listed;
        } else if (has_node(context, device)) {
            missing.push_back(device.name);
        }
    }
    if (listed > 0 && missing.empty()) {
        return;
    }
    const auto provider = find_provider(context.host.paths, context.caller.rdmav_drivers);
    if (!provider || provider->abis.empty()) {
        check.add(Verdict::failure, "no_provider", "libibverbs has no provider for strix-rdma",
                  context.caller.in_container ? container_fix : "install strix-rdma-provider");
    } else if (std::count(provider->abis.begin(), provider->abis.end(), library.abi) == 0) {
        check.add(Verdict::failure, "provider_abi",
                  fmt::format("this libibverbs loads {}, which is not installed",
                              provider->library(library.abi)),
                  rebuild_fix(context, "--also"));
    } else if (!missing.empty()) {
        check.add(Verdict::failure, "provider_refused",
                  fmt::format("{} does not take {}: it was built for another rdma-core, C library "
                              "or module",
                              provider->library(library.abi), join(missing, ", ")),
                  context.caller.in_container
                      ? "install the strix-rdma-provider that `packaging/build` makes when run in "
                        "this image, and mount no other"
                      : rebuild_fix(context, "--rdma-core"));
    } else {
        check.skip("installed for private ABI " + std::to_string(library.abi) +
                   ", but there is no device to try it on");
    }
}

void check_access(const DoctorContext& context, Check& check) {
    const Caller& caller = context.caller;
    const Paths& paths = context.host.paths;
    std::vector<std::string> nodes;
    for (const Device& device : context.health.topology.devices) {
        if (!device.uverbs.empty()) {
            nodes.push_back(device_node(paths, device));
        }
    }
    if (nodes.empty()) {
        check.skip("not up");
        return;
    }
    for (const auto& node : nodes) {
        const int error = caller.try_access(node);
        const std::string cause = "cannot open " + node + ": " + errno_text(error);
        if (error == EACCES) {
            check.add(
                Verdict::failure, "no_access", cause,
                "run " + grant_command(caller) +
                    (caller.in_container ? " on the host, for the user that this runs as there"
                                         : ""));
        } else if (error != 0) {
            check.add(Verdict::failure, "no_node", cause,
                      caller.in_container ? container_fix : "run `sudo strixadm reload`");
        }
    }
    if (!check.problems.empty()) {
        return;
    }
    check.summary =
        (caller.user.empty() ? "this user" : caller.user) + " can open " + join(nodes, ", ");
    const std::string manager = paths.at("/dev/infiniband/rdma_cm");
    if (const int error = caller.try_access(manager); error != 0) {
        check.add(Verdict::warning, "no_rdma_cm",
                  "rdma_cm programs cannot open " + manager + ": " + errno_text(error),
                  caller.in_container ? container_fix
                  : error == ENOENT   ? "run `sudo modprobe rdma_ucm`"
                                      : "run `sudo chmod 666 /dev/infiniband/rdma_cm`");
    }
}

void check_memlock(const DoctorContext& context, Check& check) {
    const auto& limit = context.caller.memlock;
    check.summary = limit ? format_bytes(*limit) : "unlimited";
    if (limit && *limit < recommended_memlock) {
        check.add(*limit < min_memlock ? Verdict::failure : Verdict::warning, "low_memlock",
                  "programs can lock only " + format_bytes(*limit) +
                      ", and all the memory that they register counts",
                  memlock_fix(context));
    }
}

void check_zero_copy(const DoctorContext& context, Check& check) {
    const auto& devices = context.health.topology.devices;
    if (devices.empty()) {
        check.skip("not up");
        return;
    }
    std::string fix =
        "`sudo dmesg` has each one's size and error; free memory or raise the program's cgroup "
        "limit, and have it register again";
    if (read_machine(context.host.paths).iommu == "translated") {
        fix += "; if that does not help, boot with iommu=pt, which needs no IOMMU mappings";
    }
    for (const Device& device : devices) {
        const Counters counters = read_counters(device);
        if (const uint64_t count = counter(counters, "unmapped_mrs"); count > 0) {
            check.add(Verdict::warning, "unmapped_mrs",
                      fmt::format("{} could not map {} memory region{} for DMA, so the CPU copies "
                                  "all that is sent from there",
                                  device.name, count, count == 1 ? "" : "s"),
                      fix);
        } else if (const uint64_t failures = counter(counters, "map_failures"); failures > 0) {
            check.add(Verdict::ok, "map_failures",
                      fmt::format("{} failed {} time{} to map a memory region for DMA, and the CPU "
                                  "copied from it; no region is affected now",
                                  device.name, failures, failures == 1 ? "" : "s"),
                      "nothing, unless it recurs: " + fix);
        }
    }
    if (check.problems.empty()) {
        check.summary = "no memory region has failed to map for DMA";
    }
}

}  // namespace strixadm
