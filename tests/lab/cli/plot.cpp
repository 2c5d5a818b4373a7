// SPDX-License-Identifier: GPL-2.0
// The results as panels of horizontal bars.
#include <fmt/format.h>

#include <algorithm>

#include "cli/report.h"

namespace lab::cli {
namespace {

constexpr double kWidth = 900;
constexpr double kMargin = 16;
constexpr double kLine = 20;
constexpr double kValueWidth = 60;

struct Bar {
    std::string label;
    double value;
    bool ours;
    std::optional<double> target{};
};

struct Panel {
    double height() const { return kLine * static_cast<double>(bars.size() + 3); }

    std::string title;
    std::string subtitle;
    std::vector<Bar> bars{};
};

std::string text(double x, double y, const std::string& words, const char* attributes = "") {
    return fmt::format("<text x=\"{:.0f}\" y=\"{:.0f}\"{}>{}</text>\n", x, y, attributes,
                       escaped(words));
}

std::string box(double x, double y, double width, double height, const char* color) {
    return fmt::format(
        "<rect x=\"{:.1f}\" y=\"{:.0f}\" width=\"{:.1f}\" height=\"{:.0f}\" fill=\"{}\"/>\n", x, y,
        width, height, color);
}

// Bars start at zero, on a linear scale.
std::string draw(const Panel& panel, double x, double y, double width) {
    const double left = x + width / 3;
    double most = 1e-9;
    for (const Bar& bar : panel.bars) {
        most = std::max({most, bar.value, bar.target.value_or(0)});
    }
    const double scale = (x + width - kValueWidth - left) / most;
    std::string svg = text(x, y += kLine, panel.title, " font-weight=\"bold\"");
    svg += text(x, y += kLine - 4, panel.subtitle, R"( fill="#555")");
    for (const Bar& bar : panel.bars) {
        svg += text(left - 6, y += kLine, bar.label, " text-anchor=\"end\"");
        svg += box(left, y - 12, bar.value * scale, 15, bar.ours ? "#2b7bba" : "#a9b0b8");
        if (bar.target) {
            svg += box(left + *bar.target * scale - 1, y - 14, 2, 19, "#000");
        }
        svg += text(left + bar.value * scale + 6, y, number(bar.value));
    }
    return svg;
}

// Our bar has a mark at the target. If that is relative, it is against the first rival measured.
Panel panel_of(const Results& results, const Figure& figure) {
    const bool higher = figure.targets.front().bound == Target::Bound::kAtLeast;
    std::optional<double> mark;
    for (const Target& target : figure.targets) {
        const auto base = target.versus.empty() ? 1.0 : results.median(figure, target.versus);
        if (base && !mark) {
            mark = *base * target.limit;
        }
    }
    Panel panel{figure.name,
                fmt::format("{}; {} is better", figure.unit, higher ? "more" : "less")};
    if (mark) {
        panel.subtitle += "; the target is " + number(*mark);
    }
    for (const Transport& transport : results.transports) {
        if (const auto value = results.median(figure, transport.name)) {
            const bool ours = transport.name == kOurs;
            panel.bars.push_back({transport.title, *value, ours, ours ? mark : std::nullopt});
        }
    }
    return panel;
}

// One for each figure that has a target and was measured.
std::vector<Panel> all_panels(const Results& results) {
    std::vector<Panel> panels;
    for (const Measure& measure : results.measures) {
        for (const Figure& figure : measure.figures) {
            if (!figure.targets.empty()) {
                panels.push_back(panel_of(results, figure));
            }
        }
    }
    std::erase_if(panels, [](const Panel& panel) { return panel.bars.empty(); });
    return panels;
}

}  // namespace

std::string svg_plot(const Results& results) {
    double y = kMargin + kLine;
    std::string body =
        text(kMargin, y - 6,
             "Emulated: two virtual hosts, no USB4 hardware. A black mark is the target.",
             R"( font-size="16" font-weight="bold")");
    const std::vector<Panel> panels = all_panels(results);
    const double half = kWidth / 2 - kMargin;
    for (size_t i = 0; i < panels.size(); i += 2) {
        double height = 0;
        for (size_t j = i; j < std::min(i + 2, panels.size()); ++j) {
            body += draw(panels[j], j == i ? kMargin : kMargin + half, y, half);
            height = std::max(height, panels[j].height());
        }
        y += height;
    }
    return fmt::format(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{0:.0f}\" height=\"{1:.0f}\" "
        "viewBox=\"0 0 {0:.0f} {1:.0f}\" font-family=\"sans-serif\" font-size=\"12\">\n"
        "{2}{3}</svg>\n",
        kWidth, y, box(0, 0, kWidth, y, "#fff"), body);
}

}  // namespace lab::cli
