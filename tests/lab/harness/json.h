// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <string>

namespace lab {

// The value at a JSON pointer, such as "/end/sum_received/bytes": a string as it is, and anything
// else as JSON. Throws if there is none. This keeps the parser's large header in one file.
std::string json_value(const std::string& document, const std::string& pointer);

}  // namespace lab
