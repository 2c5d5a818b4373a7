// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <string>
#include <string_view>

namespace lab {

// The warnings, BUGs, oopses and stalls in a kernel's console output, each with the lines after
// it. Empty if there are none.
std::string kernel_warnings(std::string_view console);

}  // namespace lab
