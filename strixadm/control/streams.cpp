// SPDX-License-Identifier: GPL-2.0
#include "control/streams.h"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>
#include <thread>

#include "base/files.h"
#include "base/text.h"
#include "control/mtu.h"
#include "host/access.h"
#include "host/machine.h"
#include "host/processes.h"

namespace strixadm {
namespace {

constexpr const char* in_tree_module = "thunderbolt_stream";

StreamSetting setting_of(const StreamNode& node) {
    return {node.name, node.upstream};
}

bool includes(const std::vector<StreamNode>& nodes, const StreamSetting& stream) {
    return std::any_of(nodes.begin(), nodes.end(),
                       [&](const StreamNode& node) { return setting_of(node) == stream; });
}

// The in-tree driver names its nodes in the same way.
unsigned free_index(const Paths& paths) {
    for (unsigned index = 0;; ++index) {
        const std::string node = "/tbstream" + std::to_string(index);
        if (!exists(paths.streams() + node) && !exists(paths.at("/sys/class/misc" + node))) {
            return index;
        }
    }
}

// udev loads thunderbolt_stream as soon as a peer advertises its service key, even if nobody uses
// it, and only one driver can own that key.
void free_upstream_service_key(const Host& host) {
    if (!exists(host.paths.at("/sys/module/thunderbolt_stream"))) {
        return;
    }
    try {
        host.modules->unload(in_tree_module);
    } catch (const Error&) {
        throw Error(
            Exit::busy,
            "thunderbolt_stream is in use here, and only one driver can own the service key "
            "\"stream\"",
            "remove its directories under /sys/kernel/config/thunderbolt/stream, or leave "
            "out --upstream");
    }
}

const StreamNode& choose(const std::vector<StreamNode>& streams, const std::string& name) {
    std::vector<std::string> names;
    for (const StreamNode& stream : streams) {
        if (stream.name == (stream.upstream ? name : lower_case(name)) ||
            (name.empty() && streams.size() == 1)) {
            return stream;
        }
        names.push_back(stream.name);
    }
    if (streams.empty()) {
        throw Error(Exit::not_ready, "this host has no stream",
                    "run `sudo strixadm up` and `sudo strixadm stream add NAME` on both hosts");
    }
    throw Error(
        Exit::usage,
        name.empty() ? "this host has several streams" : "no stream is called \"" + name + '"',
        "name one of " + join(names, ", "));
}

}  // namespace

void create_stream(const Host& host, const StreamSetting& stream) {
    if (includes(read_streams(host.paths), stream)) {
        return;
    }
    host.modules->load(stream_module);
    const std::string file = host.paths.streams() + "/add";
    const std::string request = fmt::format("{} {} {}", free_index(host.paths),
                                            stream.upstream ? "upstream" : "native", stream.name);
    int error = try_write_attribute(file, request);
    if (error == EADDRINUSE) {
        free_upstream_service_key(host);
        error = try_write_attribute(file, request);
    }
    if (error == EOPNOTSUPP) {
        throw Error(
            Exit::module,
            fmt::format("the stream {} needs Linux 7.2 or later, and this is {}", stream.name,
                        running_kernel(host.paths)),
            "boot a later kernel, or use strix-rdma on both hosts and leave out --upstream");
    }
    if (error != 0) {
        throw system_failure("add the stream " + stream.name, error);
    }
}

void destroy_stream(const Paths& paths, const std::string& name) {
    const int error = try_write_attribute(paths.streams() + "/remove", name);
    if (error != 0 && error != ENOENT) {
        throw system_failure("remove the stream " + name, error);
    }
}

void unload_streams(const Host& host) {
    const auto streams = read_streams(host.paths);
    std::vector<std::string> users;
    for (const DeviceUser& user : find_stream_users(host.paths, streams)) {
        users.push_back(fmt::format("{} (pid {})", user.command, user.pid));
    }
    for (const StreamNode& stream : streams) {
        destroy_stream(host.paths, stream.name);
    }
    try {
        host.modules->unload(stream_module);
    } catch (const Error& error) {
        if (error.code() != Exit::busy) {
            throw;
        }
        throw Error(Exit::busy,
                    "the streams have ended, but a program keeps one open or mapped" +
                        (users.empty() ? "" : ": " + join(users, " or ")),
                    "end that program, and run this again");
    }
}

void unload_modules(const Host& host) {
    attempt([&] { save_mtus(host.paths); });
    if (exists(host.paths.streams())) {
        unload_streams(host);
    }
    host.modules->unload(our_module);
}

std::vector<StreamNode> unwanted_streams(const std::vector<StreamNode>& nodes,
                                         const Config& config) {
    std::vector<StreamNode> unwanted;
    std::copy_if(
        nodes.begin(), nodes.end(), std::back_inserter(unwanted), [&](const StreamNode& node) {
            return std::count(config.streams.begin(), config.streams.end(), setting_of(node)) == 0;
        });
    return unwanted;
}

void match_streams(const Host& host, const Config& config) {
    for (const StreamNode& node : unwanted_streams(read_streams(host.paths), config)) {
        destroy_stream(host.paths, node.name);
    }
    for (const StreamSetting& stream : config.streams) {
        attempt([&] { create_stream(host, stream); });
    }
}

std::vector<StreamNode> with_stored_streams(std::vector<StreamNode> nodes, const Config& config) {
    for (const StreamSetting& stream : config.streams) {
        if (!includes(nodes, stream)) {
            nodes.push_back({stream.name, "", stream.upstream, "down", "", 0, 0, 0, 0});
        }
    }
    return nodes;
}

void grant_streams(const Paths& paths, const std::vector<std::string>& users) {
    for (const StreamNode& stream : read_streams(paths)) {
        grant_node(paths.at("/dev/" + stream.node), users, "tbstream");
    }
}

std::optional<Finding> explain_stream(const StreamNode& stream, const Topology& topology) {
    const std::string subject = "the stream " + stream.name;
    const auto finding = [&](const std::string& cause, std::string fix) {
        return Finding{"stream_" + stream.state, subject + cause, std::move(fix)};
    };
    if (stream.state == "ready") {
        return std::nullopt;
    }
    if (stream.state == "down") {
        return finding(" is configured but does not exist", "run `sudo strixadm up`");
    }
    if (stream.state == "no_peer") {
        return finding(" has no other end",
                       stream.upstream
                           ? "on the peer, make a stream of that name and give it HopIDs"
                           : "run `sudo strixadm stream add " + stream.name + "` on the peer");
    }
    if (stream.state == "no_rings" && topology.spare_rings) {
        return finding(" has no ring pair: other streams and drivers hold all of the controller's",
                       "remove another stream");
    }
    if (stream.state == "no_rings") {
        const auto holds_both = [](const Link& link) { return link.rings > 1; };
        return topology.max_lanes > 1 || std::ranges::any_of(topology.links, holds_both)
                   ? finding(" has no ring pair: RDMA holds both",
                             "run `sudo strixadm up --lanes 1`")
                   : finding(
                         " has no ring pair: RDMA and another stream or driver hold the two of "
                         "each cable",
                         "remove that stream, set thunderbolt-net down, or plug in a second cable");
    }
    if (stream.state == "peer_no_rings") {
        return finding(" has no ring pair on the peer", "run `strixadm stream list` on the peer");
    }
    if (stream.state == "dead") {
        return finding(" has rings that carry nothing",
                       "replug the cable; if that does not help, reboot both hosts");
    }
    return finding(" is still connecting", stream.upstream
                                               ? "if this lasts, give it other HopIDs on the peer"
                                               : "if this lasts, replug the cable");
}

StreamNode await_stream(const Paths& paths, const std::string& name, const Deadline& deadline) {
    for (;; std::this_thread::sleep_for(Milliseconds(100))) {
        const auto streams = read_streams(paths);
        const StreamNode& stream = choose(streams, name);
        if (stream.state == "ready") {
            return stream;
        }
        if (deadline.passed()) {
            throw explain_stream(stream, read_topology(paths)).value_or(Finding{}).error();
        }
    }
}

}  // namespace strixadm
