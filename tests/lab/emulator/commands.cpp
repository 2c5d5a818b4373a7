// SPDX-License-Identifier: GPL-2.0
#include "emulator/commands.h"

#include <fmt/format.h>

#include <stdexcept>

namespace lab::emulator {
namespace {

using Arguments = std::span<const std::string>;

// Visits the data rings whose names, such as "a.0.ring1", start with the argument at `at`.
void for_rings(Fabric& fabric, Arguments arguments, size_t at,
               const std::function<void(Faults&, uint64_t)>& visit) {
    const std::string scope = at < arguments.size() ? arguments[at] : "";
    uint64_t index = 0;
    bool found = false;
    for (Port& port : fabric.ports) {
        for (unsigned ring = 1; ring < kRings; ++ring, ++index) {
            if (fmt::format("{}.ring{}", port.name, ring).starts_with(scope)) {
                visit(port.transmitters[ring - 1].faults, index);
                found = true;
            }
        }
    }
    if (!found) {
        throw std::runtime_error("no data ring is called '" + scope + "'; try a, a.0 or a.0.ring1");
    }
}

uint64_t port_number(Arguments arguments, size_t at, uint64_t otherwise) {
    return at < arguments.size() ? parse_count(arguments[at], Fabric::kPortsPerHost - 1)
                                 : otherwise;
}

std::string plug(Fabric& fabric, Arguments arguments) {
    const uint64_t cable = port_number(arguments, 0, 0);
    Port& far = fabric.ports[Fabric::kPortsPerHost + port_number(arguments, 1, cable)];
    if (fabric.cables[1 - cable].is_in(far)) {
        throw std::runtime_error("the other cable is in " + far.name);
    }
    fabric.cables[cable].plug(far);
    return {};
}

std::string unplug(Fabric& fabric, Arguments arguments) {
    for (uint64_t cable = 0; cable < fabric.cables.size(); ++cable) {
        if (port_number(arguments, 0, cable) == cable) {
            fabric.cables[cable].unplug();
        }
    }
    return {};
}

std::string loss(Fabric& fabric, Arguments arguments) {
    const double fraction = parse_number(arguments[0], 100) / 100;
    const uint64_t seed = arguments.size() > 1 ? parse_count(arguments[1]) : 1;
    for_rings(fabric, arguments, 2, [&](Faults& faults, uint64_t index) {
        faults.set_loss(fraction, seed ^ (index << 56));
    });
    return {};
}

std::string cap(Fabric& fabric, Arguments arguments) {
    const uint64_t rate = parse_count(arguments[0]);
    for_rings(fabric, arguments, 1,
              [&](Faults& faults, uint64_t) { faults.bytes_per_second = rate; });
    return {};
}

std::string delay(Fabric& fabric, Arguments arguments) {
    const std::chrono::microseconds time(parse_count(arguments[0], 60'000'000));
    for_rings(fabric, arguments, 1, [&](Faults& faults, uint64_t) { faults.delay = time; });
    return {};
}

std::string links(Fabric& fabric, Arguments /*arguments*/) {
    std::string text;
    for (const Cable& cable : fabric.cables) {
        text += cable.describe() + "\n";
    }
    return text;
}

std::string counters(Fabric& fabric, Arguments /*arguments*/) {
    std::string text;
    for (const Port& port : fabric.ports) {
        text += port.nhi.counters.report(port.name);
    }
    return text;
}

std::string zero(Fabric& fabric, Arguments /*arguments*/) {
    for (Port& port : fabric.ports) {
        port.nhi.counters = {};
    }
    return {};
}

std::string faults(Fabric& fabric, Arguments /*arguments*/) {
    std::string text;
    for (Port& port : fabric.ports) {
        for (const std::string& fault : std::exchange(port.nhi.faults, {})) {
            text += "DMA fault on " + port.name + ", " + fault + "\n";
        }
    }
    return text;
}

struct Command {
    const char* name;
    const char* usage;  // optional arguments start with '['
    const char* summary;
    std::string (*run)(Fabric&, Arguments);
};

constexpr auto kCommands = std::to_array<Command>({
    {"plug", "[A_PORT] [B_PORT]", "join two ports; by default 0, and the same on B", plug},
    {"unplug", "[A_PORT]", "pull that port's cable, or both", unplug},
    {"loss", "PERCENT [SEED] [RINGS]", "lose data frames at random", loss},
    {"cap", "BYTES_PER_SECOND [RINGS]", "limit each TX ring's rate; 0 lifts the cap", cap},
    {"delay", "MICROSECONDS [RINGS]", "keep each data frame on the wire that long", delay},
    {"links", "", "show each cable's state", links},
    {"counters", "", "show all counters", counters},
    {"zero", "", "set all counters to zero", zero},
    {"faults", "", "show the DMA faults since this was last asked", faults},
});

std::string help() {
    std::string text;
    for (const Command& command : kCommands) {
        text += fmt::format("{:9}{:26}{}\n", command.name, command.usage, command.summary);
    }
    return text + "RINGS names the senders, as in a, a.0 or a.0.ring1; by default all.\n";
}

}  // namespace

std::string run_command(Fabric& fabric, const Words& line) {
    const Arguments arguments = std::span(line).subspan(1);
    for (const Command& command : kCommands) {
        if (line[0] != command.name) {
            continue;
        }
        const Words usage = split_words(command.usage);
        if (arguments.size() > usage.size() ||
            (arguments.size() < usage.size() && !usage[arguments.size()].starts_with('['))) {
            throw std::runtime_error(fmt::format("usage: {} {}", command.name, command.usage));
        }
        return command.run(fabric, arguments);
    }
    if (line[0] == "help") {
        return help();
    }
    throw std::runtime_error("no such command; there are\n" + help());
}

}  // namespace lab::emulator
