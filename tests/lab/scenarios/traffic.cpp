// SPDX-License-Identifier: GPL-2.0
#include "scenarios/traffic.h"

#include <fmt/format.h>

#include <algorithm>

namespace lab {
namespace {

uint64_t from_environment(const char* name, uint64_t otherwise) {
    const char* text = std::getenv(name);
    return text != nullptr ? parse_count(text) : otherwise;
}

// Reading the address with `ip` is far quicker than asking strixadm.
std::string command(const Host& first, const std::string& program, const std::string& mode,
                    uint64_t seed) {
    const std::string address = split_words(first.output("ip -4 -br address show strix0")).at(2);
    return fmt::format("VERBS_SERVER={} exec {} {} {}", quote(address.substr(0, address.find('/'))),
                       program, mode, seed);
}

}  // namespace

Traffic::Traffic(const Host& first, const Host& second, const std::string& mode, uint64_t seed,
                 const std::string& program)
    : first(first.start("VERBS_FIRST=1 " + command(first, program, mode, seed))),
      second(second.start(command(first, program, mode, seed))) {}

testing::AssertionResult Traffic::says(const std::string& text, Duration timeout) {
    if (first.wait_for_output(text, timeout) && second.is_running()) {
        return testing::AssertionSuccess();
    }
    second.is_running();
    return testing::AssertionFailure() << "no '" << trim(text) << "':\n"
                                       << Pair{first.so_far(), second.so_far()}.describe();
}

testing::AssertionResult Traffic::progresses(Duration timeout) {
    // The first report comes unasked, once the program can take signals.
    if (++reports_ > 1) {
        first.signal(SIGUSR1);
    }
    testing::AssertionResult result = says(fmt::format("progress {}\n", reports_), timeout);
    failures_ = std::ranges::count_if(split_lines(first.so_far().out),
                                      [](const auto& line) { return line.starts_with("failed"); });
    return result;
}

testing::AssertionResult Traffic::fails(Duration timeout) {
    const std::string text = fmt::format("failed {}:", failures_ + 1);
    return testing::AssertionResult(first.wait_for_output(text, timeout))
           << first.so_far().describe();
}

testing::AssertionResult Traffic::stops() {
    first.signal(SIGTERM);
    const Result result = first.wait();
    const Pair pair{.a = result, .b = second.wait(result.ok() ? 60s : 2s)};
    return pair.ok() ? printed(pair.a, "verified") : succeeded(pair);
}

void FaultScenario::SetUp() {
    ConnectedScenario::SetUp();
    lab().control("reset-counters");
}

void FaultScenario::TearDown() {
    lab().control("clear-faults");
    if (HasFailure()) {
        fmt::print("STRIX_LAB_SEED was {}.\n", seed());
    }
    ConnectedScenario::TearDown();
}

uint64_t FaultScenario::seed() {
    return from_environment("STRIX_LAB_SEED", 1);
}

uint64_t FaultScenario::rounds(uint64_t otherwise) {
    return from_environment("STRIX_LAB_ROUNDS", otherwise);
}

void FaultScenario::inject(std::string command) {
    if (const size_t at = command.find("SEED"); at != std::string::npos) {
        command.replace(at, 4, std::to_string(seed()));
    }
    lab().control(command);
}

void FaultScenario::await_link() {
    for (const Host* host : {&a(), &b()}) {
        host->await(
            "grep -qx 2 /sys/devices/platform/strix_rdma/strix_nhi.0/lanes && "
            "[[ $(ip -4 address show strix0) ]]");
    }
}

testing::AssertionResult FaultScenario::link_works() {
    await_link();
    Traffic traffic(a(), b(), "strict", seed());
    testing::AssertionResult moved = traffic.progresses();
    return moved ? traffic.stops() : moved;
}

}  // namespace lab
