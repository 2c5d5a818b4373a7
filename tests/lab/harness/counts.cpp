// SPDX-License-Identifier: GPL-2.0
#include "harness/counts.h"

#include <fnmatch.h>

#include <stdexcept>

#include "common/text.h"

namespace lab {

Counts::Counts(const std::string& report) {
    for (const std::string& line : split_lines(report)) {
        const Words words = split_words(line);
        values_[words.at(0)] = parse_count(words.at(1));
    }
}

uint64_t Counts::sum(const std::string& pattern) const {
    uint64_t total = 0;
    bool found = false;
    for (const auto& [name, value] : values_) {
        if (fnmatch(pattern.c_str(), name.c_str(), 0) == 0) {
            total += value;
            found = true;
        }
    }
    if (!found) {
        throw std::runtime_error("no counter matches " + pattern);
    }
    return total;
}

Counts Counts::operator-(const Counts& earlier) const {
    Counts change = *this;
    for (auto& [name, value] : change.values_) {
        value -= earlier.values_.at(name);
    }
    return change;
}

}  // namespace lab
