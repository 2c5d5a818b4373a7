// SPDX-License-Identifier: GPL-2.0
#include "control/streams.h"

#include <unistd.h>

#include "base/files.h"
#include "base/text.h"
#include "doctor/checks.h"

namespace strixadm {
namespace {

void check_node(const DoctorContext& context, const StreamNode& stream, Check& check) {
    const std::string node = "/dev/" + stream.node;
    const Paths& paths = context.host.paths;
    if (exists(paths.at("/sys/class/misc/" + stream.node))) {
        check.add(Verdict::failure, "stream_node_taken",
                  "thunderbolt_stream and the stream " + stream.name + " both claim " + node,
                  "run `sudo strixadm reload`, which moves ours to a free number");
    } else if (!exists(paths.at(node))) {
        check.add(Verdict::warning, "no_stream_node", node + " is missing here",
                  context.caller.in_container ? "start the container with --device " + node
                                              : "run `sudo strixadm reload`");
    } else if (::access(paths.at(node).c_str(), R_OK | W_OK) != 0) {
        check.add(Verdict::failure, "no_stream_access", "this user may not open " + node,
                  "run `sudo strixadm access grant USER`");
    }
}

}  // namespace

void check_streams(const DoctorContext& context, Check& check) {
    const Topology& topology = context.health.topology;
    const Paths& paths = context.host.paths;
    std::vector<std::string> seen;
    Config config;
    try {
        config = load_config(paths);
    } catch (const Error&) {
        seen.emplace_back("the configuration is unreadable");
    }
    for (const StreamNode& stream : with_stored_streams(topology.streams, config)) {
        seen.push_back(stream.name + ' ' + stream.state);
        if (const auto finding = explain_stream(stream, topology)) {
            check.add(Verdict::warning, finding->id, finding->cause, finding->fix);
        }
        if (!stream.node.empty()) {
            check_node(context, stream, check);
        }
    }
    if (exists(paths.at("/sys/module/thunderbolt_stream"))) {
        seen.emplace_back("thunderbolt_stream is loaded");
        if (topology.max_lanes > 1 && !topology.spare_rings &&
            !list_directory(paths.at("/sys/kernel/config/thunderbolt/stream")).empty()) {
            check.add(
                Verdict::warning, "starved_driver",
                "thunderbolt_stream cannot open its streams: strix-rdma holds both ring pairs",
                "run `sudo strixadm up --lanes 1`");
        }
    }
    check.summary = seen.empty() ? "none" : join(seen, ", ");
}

}  // namespace strixadm
