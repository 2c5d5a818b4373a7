// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace lab {

using Words = std::vector<std::string>;

Words split_words(std::string_view text);
std::vector<std::string> split_lines(std::string_view text);
std::string join(const Words& words, std::string_view separator = " ");
std::string trim(std::string_view text);
std::string last_lines(std::string_view text, size_t count);
bool contains(std::string_view text, std::string_view part);

// Makes any text one word of a shell command.
std::string quote(std::string_view text);

// Both throw unless the whole word is a number from 0 to `most`.
double parse_number(std::string_view word, double most = 1e18);
uint64_t parse_count(std::string_view word, uint64_t most = UINT64_MAX);

}  // namespace lab
