// SPDX-License-Identifier: GPL-2.0
#include "cli/report.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "harness/paths.h"

namespace lab::cli {
namespace {

using Rows = std::vector<Words>;

const std::string kBegin = "<!-- tests/lab/bench writes from here -->\n";
const std::string kEnd = "<!-- to here -->\n";

constexpr auto kCountColumns = std::to_array<std::pair<const char*, const char*>>({
    {"Bytes", "*.ring[12].tx_bytes"},
    {"Frames", "*.ring[12].tx_frames"},
    {"Doorbells", "*.?x_doorbells"},
    {"Other writes", "*.register_writes"},
    {"Register reads", "*.register_reads"},
    {"Interrupts", "*.interrupts"},
    {"Overflows", "*.ring[12].rx_overflow"},
});

double middle(std::vector<double> values) {
    std::ranges::sort(values);
    return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

// The first row is the heading. Empty if there is no other.
std::string markdown(const Rows& rows) {
    if (rows.size() < 2) {
        return {};
    }
    std::vector<size_t> widths(rows[0].size());
    for (const Words& row : rows) {
        for (size_t i = 0; i < row.size(); ++i) {
            widths[i] = std::max(widths[i], row[i].size());
        }
    }
    std::string text = "\n";
    for (const Words& row : rows) {
        for (size_t i = 0; i < row.size(); ++i) {
            text += fmt::format("| {:{}} ", row[i], widths[i]);
        }
        text += "|\n";
        if (&row == &rows.front()) {
            for (const size_t width : widths) {
                text += "|" + std::string(width + 2, '-');
            }
            text += "|\n";
        }
    }
    return text;
}

// The median and the range, and how many rounds they are of if some failed.
std::string cell(const Results& results, const Figure& figure, const std::string& transport) {
    const auto found = results.values.find({figure.name, transport});
    if (found == results.values.end()) {
        return "FAILED";
    }
    const std::vector<double>& taken = found->second;
    const auto [least, most] = std::ranges::minmax(taken);
    std::string text = number(middle(taken));
    if (taken.size() > 1) {
        text += fmt::format(" ({} to {})", number(least), number(most));
    }
    if (taken.size() < results.rounds) {
        text += fmt::format(", {} of {} rounds", taken.size(), results.rounds);
    }
    return text;
}

bool is_compared(const Measure& measure) {
    return measure.transports.size() > 1;
}

std::string comparison_table(const Results& results) {
    Rows rows{{"Emulated", "Unit"}};
    for (const Transport& transport : results.transports) {
        rows[0].push_back(escaped(transport.title));
    }
    for (const Measure& measure : results.measures) {
        for (size_t i = 0; is_compared(measure) && i < measure.figures.size(); ++i) {
            const Figure& figure = measure.figures[i];
            Words& row = rows.emplace_back(Words{figure.name, figure.unit});
            for (const Transport& transport : results.transports) {
                row.push_back(measure.suits(transport.name) ? cell(results, figure, transport.name)
                                                            : "");
            }
        }
    }
    return markdown(rows);
}

std::string verdict(const Target& target, double value) {
    using enum Target::Bound;
    const bool met = target.bound == kAtLeast ? value >= target.limit
                     : target.bound == kUnder ? value < target.limit
                                              : value <= target.limit;
    return met ? "met" : "MISSED";
}

std::string goal(const Target& target) {
    constexpr std::array kWords{"at most", "under", "at least"};
    return fmt::format("{} {:.3g}", kWords.at(static_cast<size_t>(target.bound)), target.limit);
}

// The result, its unit, the target and the verdict.
Words target_cells(const Results& results, const Figure& figure, const Target& target) {
    const std::optional<double> ours = results.median(figure, kOurs);
    if (target.versus.empty()) {
        return {cell(results, figure, kOurs), figure.unit, goal(target),
                ours ? verdict(target, *ours) : "not measured"};
    }
    const auto other = std::ranges::find(results.transports, target.versus, &Transport::name);
    const std::string unit = "times " + escaped(other->title);
    const std::optional<double> theirs = results.median(figure, target.versus);
    if (!ours || !theirs) {
        return {"", unit, goal(target), "not measured"};
    }
    return {number(*ours / *theirs), unit, goal(target), verdict(target, *ours / *theirs)};
}

std::string targets_table(const Results& results) {
    if (results.transports.front().name != kOurs) {
        return {};
    }
    Rows rows{{"Measure", "Emulated", "strix-rdma", "Unit", "Target", "Verdict"}};
    std::map<std::string, unsigned> verdicts;
    for (const Measure& measure : results.measures) {
        for (const Figure& figure : measure.figures) {
            if (figure.targets.empty()) {
                rows.push_back(
                    {measure.name, figure.name, cell(results, figure, kOurs), figure.unit, "", ""});
            }
            for (const Target& target : figure.targets) {
                if (!target.versus.empty() &&
                    std::ranges::count(results.transports, target.versus, &Transport::name) == 0) {
                    continue;
                }
                Words& row = rows.emplace_back(target_cells(results, figure, target));
                row.insert(row.begin(), {measure.name, figure.name});
                ++verdicts[row.back()];
            }
        }
    }
    return markdown(rows) + fmt::format("\nTargets: {} met, {} missed, {} not measured.\n",
                                        verdicts["met"], verdicts["MISSED"],
                                        verdicts["not measured"]);
}

std::string machine() {
    std::string model = "an unknown CPU";
    for (const std::string& line : split_lines(read_file("/proc/cpuinfo"))) {
        if (line.starts_with("model name")) {
            model = trim(line.substr(line.find(':') + 1));
        }
    }
    return fmt::format("{} CPUs of {}", sysconf(_SC_NPROCESSORS_ONLN), escaped(model));
}

std::string legend(const Results& results) {
    const Options& lab = results.options;
    std::string text = fmt::format(
        "**Emulated**, not hardware: only ratios within one run mean anything.\n"
        "Medians, with their ranges. Rounds: {}. Machine: {}.\n"
        "Guests: Linux {} and {}, CPUs {}, IOMMU {}, {}.\n\n",
        results.rounds, machine(), escaped(lab.kernel_of('a')), escaped(lab.kernel_of('b')),
        lab.cpus, lab.iommu,
        contains(read_file(paths::kAccelerator), "kvm") ? "KVM" : "software emulation");
    for (const Transport& transport : results.transports) {
        text += fmt::format("- {}: {}\n", escaped(transport.title), escaped(transport.description));
    }
    return text;
}

// The page's text before and after its marked part.
std::pair<std::string, std::string> around_marks(const std::string& path) {
    const std::string page = read_file(path);
    if (page.empty()) {
        return {kBegin, kEnd};
    }
    const size_t begin = page.find(kBegin);
    const size_t end = page.find(kEnd, begin);
    if (end == std::string::npos) {
        throw std::runtime_error(quote(path) + " has no place for the results; add these lines:\n" +
                                 kBegin + kEnd);
    }
    return {page.substr(0, begin + kBegin.size()), page.substr(end)};
}

}  // namespace

std::optional<double> Results::median(const Figure& figure, const std::string& transport) const {
    const auto found = values.find({figure.name, transport});
    return found == values.end() ? std::nullopt : std::optional(middle(found->second));
}

std::string number(double value) {
    const double size = std::abs(value);
    return fmt::format("{:.{}f}", value, size >= 200 ? 0 : size >= 10 ? 1 : size >= 2 ? 2 : 3);
}

std::string escaped(const std::string& text) {
    std::string safe;
    for (const char c : text) {
        if (static_cast<unsigned char>(c) < ' ' || c == '\x7f') {
            safe += '?';
        } else if (contains("&<>\"|[]*`\\", std::string_view(&c, 1))) {
            safe += fmt::format("&#{};", static_cast<int>(c));
        } else {
            safe += c;
        }
    }
    return safe;
}

std::string tables(const Results& results) {
    return legend(results) + comparison_table(results) + targets_table(results);
}

std::string counts_table(const Results& results) {
    Rows rows{{"Measure", "Over"}};
    for (const auto& column : kCountColumns) {
        rows[0].emplace_back(column.first);
    }
    for (const auto& [key, taken] : results.counts) {
        Words& row = rows.emplace_back(Words{key.first, key.second});
        for (const auto& column : kCountColumns) {
            std::vector<double> sums(taken.size());
            std::ranges::transform(taken, sums.begin(), [&](const Counts& counts) {
                return static_cast<double>(counts.sum(column.second));
            });
            row.push_back(fmt::format("{:.0f}", middle(sums)));
        }
    }
    return results.counts.empty()
               ? ""
               : "The emulator's counts per run of a program, for both hosts:\n" + markdown(rows);
}

void check_page(const std::string& path) {
    const std::string directory = path.substr(0, path.rfind('/') + 1) + ".";
    if (!path.ends_with(".md") || path.starts_with('/') || access(directory.c_str(), W_OK) != 0) {
        throw std::runtime_error("cannot write " + quote(path) +
                                 "; name a .md file from the top of the checkout, in a directory "
                                 "that exists");
    }
    around_marks(path);
}

void write_page(const std::string& path, const Results& results) {
    const std::string plot = path.substr(0, path.rfind('.')) + ".svg";
    const auto [before, after] = around_marks(path);
    write_file(plot, svg_plot(results));
    write_file(path,
               fmt::format("{}\n![The emulated figures below, as bars](<{}>)\n\n{}\n{}", before,
                           escaped(plot.substr(plot.rfind('/') + 1)), tables(results), after));
}

}  // namespace lab::cli
