// SPDX-License-Identifier: GPL-2.0
#include "harness/json.h"

#include <nlohmann/json.hpp>

namespace lab {

std::string json_value(const std::string& document, const std::string& pointer) {
    try {
        const auto value =
            nlohmann::json::parse(document).at(nlohmann::json::json_pointer(pointer));
        return value.is_string() ? value.get<std::string>() : value.dump();
    } catch (const nlohmann::json::exception& error) {
        throw std::runtime_error("no " + pointer + " (" + error.what() + ") in:\n" + document);
    }
}

}  // namespace lab
