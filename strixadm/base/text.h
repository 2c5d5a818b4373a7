// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace strixadm {

// Empty if the variable is not set.
std::string environment(const char* name);

inline bool has(std::string_view text, std::string_view part) {
    return text.find(part) != std::string_view::npos;
}

inline bool is_one_of(std::string_view word, const std::vector<std::string>& words) {
    return std::find(words.begin(), words.end(), word) != words.end();
}

std::string_view trim(std::string_view text);
std::string lower_case(std::string_view text);

// The non-empty pieces between any of the separators.
std::vector<std::string> split(std::string_view text, std::string_view separators = " \t");
std::string join(const std::vector<std::string>& pieces, std::string_view separator);

// What follows `key` and `separator` on the first line that has them, trimmed; otherwise empty.
std::string field(std::string_view text, std::string_view key, char separator);

// Replaces everything but printable ASCII by '?', so that foreign text cannot drive a terminal.
std::string printable(std::string_view text);

// Whether a shell takes `word` as it stands, even unquoted.
bool is_plain_word(std::string_view word);
std::string shell_quote(std::string_view word);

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

// Bytes in the unit that suits them, such as "1.5 MiB".
std::string format_bytes(uint64_t bytes);

// One line for the user, made printable: `say` on standard output, `warn` on standard error.
void say(std::string_view line);
void warn(std::string_view line);

enum class Colour { red, green, yellow };

// Like `say`, with the middle in colour if that goes to a terminal and NO_COLOR does not forbid it.
void say(std::string_view before, Colour colour, std::string_view middle,
         std::string_view after = "");

// Throws if anything said so far could not be written.
void check_output();

// Replaces the last such line, if standard error is a terminal. An empty one clears it.
void show_progress(std::string_view line);

}  // namespace strixadm
