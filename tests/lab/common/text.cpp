// SPDX-License-Identifier: GPL-2.0
#include "common/text.h"

#include <algorithm>
#include <charconv>
#include <stdexcept>

namespace lab {
namespace {

constexpr std::string_view kSpace = " \t\r\n";

Words split(std::string_view text, std::string_view separators) {
    Words parts;
    size_t start = 0;
    while ((start = text.find_first_not_of(separators, start)) != std::string_view::npos) {
        const size_t end = std::min(text.find_first_of(separators, start), text.size());
        parts.emplace_back(text.substr(start, end - start));
        start = end;
    }
    return parts;
}

template <typename Number>
Number parse(std::string_view word, Number most) {
    Number value{};
    const auto [end, error] = std::from_chars(word.begin(), word.end(), value);
    const bool in_range = value >= Number{} && value <= most;
    if (error != std::errc{} || end != word.end() || !in_range) {
        throw std::runtime_error("'" + std::string(word) + "' is not a number from 0 to " +
                                 std::to_string(static_cast<uint64_t>(most)));
    }
    return value;
}

}  // namespace

Words split_words(std::string_view text) {
    return split(text, kSpace);
}

std::vector<std::string> split_lines(std::string_view text) {
    return split(text, "\r\n");
}

std::string join(const Words& words, std::string_view separator) {
    std::string text;
    for (const std::string& word : words) {
        if (&word != words.data()) {
            text += separator;
        }
        text += word;
    }
    return text;
}

std::string trim(std::string_view text) {
    const size_t start = text.find_first_not_of(kSpace);
    if (start == std::string_view::npos) {
        return {};
    }
    return std::string(text.substr(start, text.find_last_not_of(kSpace) - start + 1));
}

std::string last_lines(std::string_view text, size_t count) {
    Words lines = split_lines(text);
    lines.erase(lines.begin(), lines.end() - static_cast<ptrdiff_t>(std::min(count, lines.size())));
    return join(lines, "\n");
}

bool contains(std::string_view text, std::string_view part) {
    return text.find(part) != std::string_view::npos;
}

std::string quote(std::string_view text) {
    constexpr std::string_view kPlain =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+./:,@";
    if (!text.empty() && text.find_first_not_of(kPlain) == std::string_view::npos) {
        return std::string(text);
    }
    std::string quoted = "'";
    for (const char c : text) {
        quoted += c == '\'' ? std::string("'\\''") : std::string(1, c);
    }
    return quoted + "'";
}

double parse_number(std::string_view word, double most) {
    return parse(word, most);
}

uint64_t parse_count(std::string_view word, uint64_t most) {
    return parse(word, most);
}

}  // namespace lab
