// SPDX-License-Identifier: GPL-2.0
#include "harness/product.h"

#include <stdexcept>

#include "harness/json.h"

namespace lab {
namespace {

using namespace std::chrono_literals;

void require(bool holds, const std::string& what, const Result& result) {
    if (!holds) {
        throw std::runtime_error(what + ":\n" + result.describe());
    }
}

}  // namespace

const Pair& Pair::checked() const {
    if (!ok()) {
        throw std::runtime_error(describe());
    }
    return *this;
}

Pair run_on_both(const Host& a, const Host& b, const std::string& command, Duration timeout) {
    const Time deadline = Clock::now() + timeout;
    Job first = a.start(command);
    Result second = b.run(command, timeout);
    return {.a = first.wait(std::max<Duration>(deadline - Clock::now(), 1s)), .b = second};
}

Pair run_server_and_client(const Host& a, const std::string& server, const Host& b,
                           const std::string& client, Duration timeout, unsigned port) {
    Job serving = a.start(server);
    if (!eventually([&] { return !serving.is_running() || a.listens_on(port); }) ||
        !serving.is_running()) {
        return {.a = serving.wait(1s), .b = {.command = "not run: " + client}};
    }
    Result result = b.run(client, timeout);
    return {.a = serving.wait(result.ok() ? timeout : 2s), .b = result};
}

Pair strix_up(const Lab& lab, const std::string& options) {
    return run_on_both(lab.a.as_user(), lab.b.as_user(),
                       trim("sudo strixadm up --wait=170 " + options), 180s)
        .checked();
}

void strix_zero_copy(const Lab& lab, const std::string& mode) {
    run_on_both(lab.a, lab.b,
                "echo " + quote(mode) + " >/sys/devices/platform/strix_rdma/zero_copy")
        .checked();
}

void strix_outage(const Lab& lab, unsigned seconds) {
    run_on_both(lab.a, lab.b, "strixadm up --outage " + std::to_string(seconds)).checked();
}

void strix_down(const Lab& lab) {
    run_on_both(lab.a, lab.b, "strixadm down", 120s).checked();
}

void strix_await_lanes(const Lab& lab, unsigned lanes) {
    for (const Host* host : {&lab.a, &lab.b}) {
        host->await("grep -qx " + std::to_string(lanes) +
                    " /sys/devices/platform/strix_rdma/strix_nhi.0/lanes");
    }
}

std::string strix_status(const Host& host, const std::string& pointer) {
    // The exit status may tell the state, so only the output counts.
    const Result result = host.run("strixadm status --json");
    require(!result.out.empty(), "no status", result);
    return json_value(result.out, pointer);
}

std::string strix_address(const Host& host) {
    const std::string address = strix_status(host, "/devices/0/address");
    return address.substr(0, address.find('/'));
}

Counts strix_counters(const Host& host, const std::string& device) {
    return Counts(
        host.output("cd " + quote("/sys/class/infiniband/" + device + "/ports/1/hw_counters") +
                    R"( && for name in *; do read -r n <"$name"; echo "$name $n"; done)"));
}

void run_quick_start(const Lab& lab, const std::function<void(const Result&)>& show) {
    const Host a = lab.a.as_user();
    const Host b = lab.b.as_user();
    const auto step = [&](const Pair& pair, const std::string& expected) {
        for (const Result& result : {pair.checked().a, pair.b}) {
            require(contains(result.out, expected), "no '" + expected + "'", result);
            show(result);
        }
    };
    // The bytes that crossed the cable meanwhile, in the direction that carried fewer.
    const auto crossing = [&](const std::function<void()>& action) {
        const Counts before = lab.counters();
        action();
        const Counts moved = lab.counters() - before;
        return std::min(moved.sum("a.*.ring[12].rx_bytes"), moved.sum("b.*.ring[12].rx_bytes"));
    };

    const Pair up = strix_up(lab);
    const std::string address = strix_status(b, "/devices/0/peer/address");
    if (address != strix_address(a) || address == strix_address(b)) {
        throw std::runtime_error("the hosts disagree on their addresses:\n" + up.describe());
    }
    step(up, address);
    step(run_on_both(a, b, "strixadm status"), "active");
    step(run_on_both(a, b, "ibv_devinfo"), "PORT_ACTIVE");

    // By default it sends 1000 messages of 4096 bytes each way.
    constexpr uint64_t kPingpongBytes = 4'096'000;
    const uint64_t pingpong = crossing([&] {
        step(run_server_and_client(a, "ibv_rc_pingpong", b, "ibv_rc_pingpong " + quote(address),
                                   180s),
             "1000 iters");
    });
    const uint64_t selftest =
        crossing([&] { step(run_on_both(a, b, "strixadm selftest", 300s), ""); });
    // Finding the peer alone takes far less than this.
    constexpr uint64_t kLeastSelftestBytes = 65536;
    if (pingpong < kPingpongBytes || selftest < kLeastSelftestBytes) {
        throw std::runtime_error("too little crossed the cable: " + std::to_string(pingpong) +
                                 " bytes of pingpong, " + std::to_string(selftest) +
                                 " of selftest");
    }
}

}  // namespace lab
