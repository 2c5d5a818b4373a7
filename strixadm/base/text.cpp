// SPDX-License-Identifier: GPL-2.0
#include "base/text.h"

#include <fmt/color.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>

#include "base/error.h"

namespace strixadm {
namespace {

void write_line(std::FILE* stream, const std::string& line) {
    const std::string text = line + '\n';
    // check_output() looks at the stream's error flag.
    (void)std::fputs(text.c_str(), stream);
    (void)std::fflush(stream);
}

bool is_capable_terminal(std::FILE* stream) {
    return ::isatty(::fileno(stream)) != 0 && environment("TERM") != "dumb";
}

fmt::terminal_color terminal_colour(Colour colour) {
    constexpr std::array colours{fmt::terminal_color::red, fmt::terminal_color::green,
                                 fmt::terminal_color::yellow};
    return colours.at(static_cast<size_t>(colour));
}

}  // namespace

std::string environment(const char* name) {
    const char* value = std::getenv(name);
    return value != nullptr ? value : "";
}

std::string_view trim(std::string_view text) {
    constexpr std::string_view blanks = " \t\r\n";
    const auto first = text.find_first_not_of(blanks);
    if (first == std::string_view::npos) {
        return {};
    }
    return text.substr(first, text.find_last_not_of(blanks) - first + 1);
}

std::string lower_case(std::string_view text) {
    std::string result(text);
    for (char& c : result) {
        if (c >= 'A' && c <= 'Z') {
            c = static_cast<char>(c - 'A' + 'a');
        }
    }
    return result;
}

std::vector<std::string> split(std::string_view text, std::string_view separators) {
    std::vector<std::string> pieces;
    while (!text.empty()) {
        const auto length = std::min(text.find_first_of(separators), text.size());
        if (length > 0) {
            pieces.emplace_back(text.substr(0, length));
        }
        text.remove_prefix(std::min(length + 1, text.size()));
    }
    return pieces;
}

std::string join(const std::vector<std::string>& pieces, std::string_view separator) {
    return fmt::format("{}", fmt::join(pieces, separator));
}

std::string field(std::string_view text, std::string_view key, char separator) {
    for (const std::string& whole : split(text, "\n")) {
        const std::string_view line = whole;
        const auto at = line.find(separator);
        if (at != std::string_view::npos && trim(line.substr(0, at)) == key) {
            return std::string(trim(line.substr(at + 1)));
        }
    }
    return "";
}

std::string printable(std::string_view text) {
    std::string result(text);
    std::replace_if(result.begin(), result.end(), [](char c) { return c < ' ' || c > '~'; }, '?');
    return result;
}

bool is_plain_word(std::string_view word) {
    constexpr std::string_view plain =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+.,/:=@";
    // zsh expands a leading '='.
    return !word.empty() && word.front() != '=' &&
           word.find_first_not_of(plain) == std::string_view::npos;
}

std::string shell_quote(std::string_view word) {
    if (is_plain_word(word)) {
        return std::string(word);
    }
    std::string quoted = "'";
    for (const char c : word) {
        quoted += c == '\'' ? std::string("'\\''") : std::string(1, c);
    }
    return quoted + '\'';
}

std::string format_bytes(uint64_t bytes) {
    constexpr std::array units{"B", "KiB", "MiB", "GiB", "TiB", "PiB"};
    auto value = static_cast<double>(bytes);
    size_t unit = 0;
    for (; value >= 1024 && unit + 1 < units.size(); ++unit) {
        value /= 1024;
    }
    return fmt::format("{:.{}f} {}", value, unit == 0 ? 0 : 1, units.at(unit));
}

void say(std::string_view line) {
    write_line(stdout, printable(line));
}

void say(std::string_view before, Colour colour, std::string_view middle, std::string_view after) {
    std::string painted = printable(middle);
    if (is_capable_terminal(stdout) && environment("NO_COLOR").empty()) {
        painted = fmt::format(fmt::fg(terminal_colour(colour)), "{}", painted);
    }
    write_line(stdout, printable(before) + painted + printable(after));
}

void check_output() {
    if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
        throw Error(Exit::failure, "cannot write the output", "check where it is redirected to");
    }
}

void warn(std::string_view line) {
    write_line(stderr, "strixadm: " + printable(line));
}

void show_progress(std::string_view line) {
    if (is_capable_terminal(stderr)) {
        (void)std::fputs(("\r\033[K" + printable(line)).c_str(), stderr);
    }
}

}  // namespace strixadm
