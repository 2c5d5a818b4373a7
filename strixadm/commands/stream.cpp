// SPDX-License-Identifier: GPL-2.0
#include <fmt/core.h>

#include <thread>

#include "base/files.h"
#include "base/text.h"
#include "commands/commands.h"
#include "commands/json.h"
#include "control/plan.h"
#include "control/streams.h"
#include "host/access.h"
#include "host/lock.h"

namespace strixadm {
namespace {

void run_plan(const Plan& plan) {
    plan.run();
    for (const auto& note : plan.notes) {
        say("note: " + note);
    }
}

// Scripts open it at once, so this waits for udev to make the link.
void say_path(const Paths& paths, const StreamNode& stream) {
    const Deadline deadline(Seconds(exists(paths.at("/run/udev/control")) ? 10 : 0));
    while (!exists(paths.at(stream.stable_path())) && !deadline.passed()) {
        std::this_thread::sleep_for(Milliseconds(50));
    }
    say(fmt::format("the stream {} is {}, or /dev/{}", stream.name, stream.stable_path(),
                    stream.node));
}

}  // namespace

void run_stream_add(const Host& host, const StreamOptions& options) {
    StreamSetting setting;
    try {
        setting = parse_stream(options.name, options.upstream);
    } catch (const std::invalid_argument& expected) {
        throw Error(Exit::usage, "bad name \"" + options.name + '"',
                    fmt::format("give {}", expected.what()));
    }
    require_root("stream add " + setting.name + (setting.upstream ? " --upstream" : ""));
    {
        const Lock lock = Lock::take(host.paths);
        run_plan(plan_stream_add(host, setting, options.force));
    }
    for (const StreamNode& stream : read_streams(host.paths)) {
        if (stream.name == setting.name) {
            say_path(host.paths, stream);
        }
    }
    if (options.wait) {
        await_stream(host.paths, setting.name, Deadline(*options.wait));
        say("it is ready");
    }
}

void run_stream_remove(const Host& host, const StreamOptions& options) {
    require_root("stream remove " + shell_quote(options.name));
    const Lock lock = Lock::take(host.paths);
    run_plan(plan_stream_remove(host, options.name, options.force));
    say("the stream " + options.name + " is gone");
}

void run_stream_list(const Host& host, bool json) {
    const Topology topology = read_topology(host.paths);
    const std::vector<StreamNode> streams = with_stored_streams(
        topology.streams, is_forbidden(host.paths.config()) ? Config{} : load_config(host.paths));
    if (json) {
        say(streams_json(streams));
        return;
    }
    if (streams.empty()) {
        say("there is no stream; `sudo strixadm stream add NAME` on both hosts makes one");
        return;
    }
    constexpr const char* row = "{:<16} {:<9} {:<14} {:<11} {:<6} {:>5} {:>10} {:>10}";
    say(fmt::format(row, "name", "protocol", "state", "node", "cable", "open", "sent", "received"));
    for (const StreamNode& stream : streams) {
        say(fmt::format(row, stream.name, stream.upstream ? "upstream" : "native", stream.state,
                        stream.node, stream.cable, stream.files, format_bytes(stream.tx_bytes),
                        format_bytes(stream.rx_bytes)));
    }
    for (const StreamNode& stream : streams) {
        if (const auto finding = explain_stream(stream, topology)) {
            say("", Colour::yellow, "note: ", finding->cause + "; " + finding->fix);
        }
    }
}

}  // namespace strixadm
