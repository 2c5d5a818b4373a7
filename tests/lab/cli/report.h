// SPDX-License-Identifier: GPL-2.0
// The benchmark's samples, and the tables and the plot that show them.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "cli/measures.h"

namespace lab::cli {

struct Results {
    // The name of a figure or a measure, and that of a transport.
    using Key = std::pair<std::string, std::string>;

    std::optional<double> median(const Figure& figure, const std::string& transport) const;

    Options options;
    unsigned rounds;
    std::vector<Transport> transports;
    std::vector<Measure> measures;
    std::map<Key, std::vector<double>> values{};
    std::map<Key, std::vector<Counts>> counts{};
};

// With about three significant digits.
std::string number(double value);
// Safe as text in Markdown, in SVG and on a terminal.
std::string escaped(const std::string& text);

// Both are Markdown, lined up to be read as it is.
std::string tables(const Results& results);
std::string counts_table(const Results& results);
std::string svg_plot(const Results& results);

// Replaces the marked part of NAME.md, or makes that file, and writes the plot to NAME.svg.
void write_page(const std::string& path, const Results& results);
// Throws now if that could not work.
void check_page(const std::string& path);

}  // namespace lab::cli
