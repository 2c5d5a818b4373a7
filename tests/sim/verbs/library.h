// SPDX-License-Identifier: GPL-2.0
// What a program would get from the system, beside the ibv_* calls that library.cpp also defines.
#pragma once

#include <infiniband/verbs.h>

#include "engine/scheduler.h"

namespace sim {

// In place of ibv_get_device_list() and ibv_open_device(). Each context is a process of its own.
// A system call moves the calling task to the context's host, so one task can drive both hosts.
ibv_context* open_device(Host& host, uint32_t uid = 1000);
// The kernel cleans up as if the process had died. Its objects can then only be destroyed.
void kill_process(ibv_context* context);

// In place of poll() on the descriptors.
bool wait_for_event(ibv_context* context, Nanos timeout);
bool wait_for_event(ibv_comp_channel* channel, Nanos timeout);

// Call it in a loop that polls a CQ or memory. The CPU stays busy until the host's kernel or
// controller may have stored something, or for a share of the time since they last did.
void keep_polling();

// For commands.cpp
void report_completion(ibv_cq* cq);
void forget_completion_events(ibv_cq* cq);

}  // namespace sim
