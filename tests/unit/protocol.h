// SPDX-License-Identifier: GPL-2.0
// The kernel's pure state machines and parsers, for C++.
#pragma once

extern "C" {
#include "stream/conn.h"
#include "transport/epoch.h"
#include "transport/session.h"
#include "verbs/flow_control.h"
#include "verbs/request.h"
}
