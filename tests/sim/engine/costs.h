// SPDX-License-Identifier: GPL-2.0
// What everything costs in virtual time, and how fast each kind of controller is. Nothing here was
// measured by this project. The table in costs.cpp gives each value's source.
#pragma once

#include <span>

namespace sim {

// In nanoseconds.
struct Costs {
    double frame_latency;
    double frame_overhead;
    double register_write;
    double register_read;
    double interrupt;
    double deep_wake;
    double shallow_wake;
    double system_call;
    double context_switch;
    double cache_line_move;
    double lock;
    double basic_block;
    double cold_page_copy;
    double provider_call;
    double control_message;
};

struct CostEntry {
    const char* what;
    double Costs::* field;
    double nanos;
    const char* source;  // null if the value is assumed
};

std::span<const CostEntry> cost_table();
// The table's values, with the assumed ones multiplied.
Costs make_costs(double assumed_factor = 1);

struct Profile {
    const char* name;
    unsigned controllers;  // which share a host's two ports
    unsigned data_rings;   // per controller and direction
    double ring_gbps;
    double cable_gbps;
    double lost_interrupts;  // the share of completions that raise none
    const char* source;
};

std::span<const Profile> profiles();
const Profile& profile_named(const char* name);

}  // namespace sim
