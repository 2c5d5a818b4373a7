// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <charconv>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace strixadm {

std::string_view trim(std::string_view text);
std::string lower_case(std::string_view text);

// The non-empty pieces between any of the separators.
std::vector<std::string> split(std::string_view text, std::string_view separators = " \t");
std::string join(const std::vector<std::string>& pieces, std::string_view separator);

// Replaces everything but printable ASCII by '?', so that foreign text cannot drive a terminal.
std::string printable(std::string_view text);

// The number that makes up all of `text`.
template <typename Number>
std::optional<Number> parse_number(std::string_view text, int base = 10) {
    Number value{};
    const char* begin = text.data();
    const char* end = begin + text.size();
    const auto [stop, error] = std::from_chars(begin, end, value, base);
    if (error != std::errc() || stop != end) {
        return std::nullopt;
    }
    return value;
}

// One line for the user, made printable: `say` on standard output, `warn` on standard error.
void say(std::string_view line);
void warn(std::string_view line);

}  // namespace strixadm
