// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace strixadm {

// Runs a program from the PATH in the C locale, and returns its standard output. Nothing if it is
// missing or fails. Its standard error is discarded.
std::optional<std::string> program_output(const std::vector<std::string>& command);

}  // namespace strixadm
