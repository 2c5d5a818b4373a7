// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <string>

#include "harness/host.h"

namespace lab::cli {

// Each joins a command in the guest to our own input and output, and returns its exit status.
int run_command(const Host& host, const std::string& command, Time deadline, bool pass_input);
int run_shell(const Host& host);

}  // namespace lab::cli
