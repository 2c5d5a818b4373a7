// SPDX-License-Identifier: GPL-2.0
// The command line. Nothing else includes CLI11.
#include <fmt/core.h>
#include <sys/stat.h>

#include <CLI/CLI.hpp>
#include <cstdio>

#include "base/text.h"
#include "commands/commands.h"

namespace strixadm {
namespace {

constexpr const char* footer = R"(Examples:
  sudo strixadm up      on both hosts, in either order
  strixadm status
  strixadm selftest     on both hosts, in either order

Exit codes:
  0 success      3 permission denied   6 bad configuration or address clash
  1 other error  4 link not ready      7 module cannot be loaded
  2 bad usage    5 device in use       8 selftest or bench failed)";

struct Arguments {
    UpOptions up;
    SelftestOptions selftest;
    BenchOptions bench;
    bool force = false;
    bool json = false;
};

Seconds parse_wait(const std::string& text) {
    constexpr unsigned day = 24 * 60 * 60;
    const auto seconds = parse_number<unsigned>(text);
    if (!seconds || *seconds > day) {
        throw Error(Exit::usage, "bad --wait \"" + text + '"',
                    "give a whole number of seconds, up to 86400");
    }
    return Seconds(*seconds);
}

Milliseconds parse_seconds(const char* option, const std::string& text, double least, double most) {
    double seconds = 0;
    const char* end = text.data() + text.size();
    if (std::from_chars(text.data(), end, seconds).ptr != end ||
        !(seconds >= least && seconds <= most)) {
        throw Error(Exit::usage, fmt::format("bad {} \"{}\"", option, text),
                    fmt::format("give a number of seconds from {} to {}", least, most));
    }
    return std::chrono::round<Milliseconds>(std::chrono::duration<double>(seconds));
}

void add_up_options(CLI::App& command, UpOptions& options) {
    const auto set_wait = [&options](const std::string& text) {
        options.wait = text.empty() ? Seconds(60) : parse_wait(text);
    };
    command
        .add_option_function<std::string>(
            "--wait", set_wait,
            "Fail unless the link is active, with both addresses, within SECONDS (default 60)")
        ->expected(0, 1)
        ->default_str("60")
        ->option_text("[SECONDS]");
    command
        .add_option_function<std::string>(
            "--address", [&options](const std::string& text) { options.address = text; },
            "This host's IPv4 address from now on, such as 10.77.0.1/30, or auto")
        ->option_text("CIDR");
    command
        .add_option_function<std::string>(
            "--zero-copy", [&options](const std::string& text) { options.zero_copy = text; },
            "How large messages move from now on: send (the default), direct or off")
        ->option_text("MODE");
    command.add_flag("--dry-run", options.dry_run, "Say what would be done, and change nothing");
    command.add_flag("--new-host-id", options.new_host_id,
                     "Draw a new host id, as a cloned disk needs; restarts the module");
    command.add_flag("--force", options.force,
                     "Restart the module, if that is needed, even though programs use the device");
}

void add_meeting_options(CLI::App& command, MeetingOptions& options) {
    command.add_flag("--json", options.json, "Print the result as JSON");
    command.add_option("--device", options.device, "The RDMA device, if there are several")
        ->option_text("NAME");
    command
        .add_option_function<std::string>(
            "--wait", [&options](const std::string& text) { options.wait = parse_wait(text); },
            "How long to wait for the peer to run it too (default 60)")
        ->option_text("SECONDS");
    command
        .add_option("--port", options.port, "The TCP port on which the hosts meet (default 18620)")
        ->check(CLI::Range(1024, 65535))
        ->option_text("PORT");
}

void add_bench_options(CLI::App& command, BenchOptions& options) {
    add_meeting_options(command, options);
    command
        .add_option_function<std::string>(
            "--sizes", [&options](const std::string& text) { options.sizes = parse_sizes(text); },
            "Message sizes, such as 64,4K,1M (default: eight, from 64 to 1M)")
        ->option_text("LIST");
    command
        .add_option_function<std::string>(
            "--duration",
            [&options](const std::string& text) {
                options.duration = parse_seconds("--duration", text, 0.01, 10);
            },
            "The time for each measurement (default 0.5)")
        ->option_text("SECONDS");
}

void add_commands(CLI::App& app, Arguments& arguments) {
    auto* up = app.add_subcommand("up", "Start the link, now and at every boot");
    add_up_options(*up, arguments.up);
    up->callback([&] { run_up(Host::real(), arguments.up); });

    auto* down = app.add_subcommand("down", "Stop the link and undo what `up` changed");
    down->add_flag("--force", arguments.force, "Even though programs use the device");
    down->callback([&] { run_down(Host::real(), arguments.force); });

    auto* reload = app.add_subcommand("reload", "Stop the link and start it again");
    add_up_options(*reload, arguments.up);
    reload->callback([&] { run_reload(Host::real(), arguments.up); });

    auto* status = app.add_subcommand("status", "Show the link, its addresses and its counters");
    status->add_flag("--json", arguments.json, "Print it as JSON");
    status->callback([&] { run_status(Host::real(), arguments.json); });

    auto* selftest = app.add_subcommand("selftest", "Verify and time SEND, WRITE and READ");
    add_meeting_options(*selftest, arguments.selftest);
    selftest->add_flag("--loopback", arguments.selftest.loopback,
                       "Test this host alone, without the cable");
    selftest->callback([&] { run_selftest(Host::real(), arguments.selftest); });

    auto* bench = app.add_subcommand("bench", "Measure latency and bandwidth, beside TCP");
    add_bench_options(*bench, arguments.bench);
    bench->callback([&] { run_bench(Host::real(), arguments.bench); });

    app.add_subcommand("apply", "Apply the stored configuration once; udev runs this")
        ->callback([] { run_apply(Host::real()); });
}

void run(int argc, char** argv) {
    CLI::App app("Sets up and tests RDMA between two hosts over a USB4 cable.", "strixadm");
    Arguments arguments;
    app.set_version_flag("--version", "strixadm " STRIX_VERSION);
    app.require_subcommand(0, 1);
    add_commands(app, arguments);
    app.footer(footer);
    try {
        app.parse(argc, argv);
    } catch (const CLI::Success& request) {
        app.exit(request);
        return;
    } catch (const CLI::ParseError& error) {
        throw Error(Exit::usage, error.what(), "see `strixadm --help`");
    }
    if (app.get_subcommands().empty()) {
        throw Error(Exit::usage, "no command given", "see `strixadm --help`");
    }
    if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
        throw Error(Exit::failure, "cannot write the output", "check where it is redirected to");
    }
}

}  // namespace
}  // namespace strixadm

int main(int argc, char** argv) {
    using strixadm::warn;
    // Whatever the caller's mask, `status` must be able to read what `up` writes.
    ::umask(022);
    try {
        strixadm::run(argc, argv);
        return 0;
    } catch (const strixadm::Error& error) {
        warn(error.what());
        warn("fix: " + error.fix());
        return static_cast<int>(error.code());
    } catch (const std::exception& error) {
        warn(std::string("unexpected failure: ") + error.what());
        warn("fix: try again; if it recurs, report it with the output of `strixadm status --json`");
        return static_cast<int>(strixadm::Exit::failure);
    }
}
