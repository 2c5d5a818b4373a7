// SPDX-License-Identifier: GPL-2.0
// The kernel's pure state machines and parsers, for C++.
#pragma once

extern "C" {
#include "stream/accord.h"
#include "transport/epoch.h"
#include "transport/session.h"
#include "verbs/flow.h"
#include "verbs/request.h"
}
