// SPDX-License-Identifier: GPL-2.0
#include "host/program.h"

#include <array>
#include <cstdio>

#include "base/text.h"

namespace strixadm {

std::optional<std::string> program_output(const std::vector<std::string>& command) {
    std::string line = "export LC_ALL=C; exec </dev/null 2>/dev/null";
    for (const auto& word : command) {
        line += ' ' + shell_quote(word);
    }
    // NOLINTNEXTLINE(bugprone-command-processor): the shell sees each word quoted.
    std::FILE* pipe = ::popen(line.c_str(), "re");
    if (pipe == nullptr) {
        return std::nullopt;
    }
    std::string output;
    std::array<char, 4096> block{};
    while (std::feof(pipe) == 0 && std::ferror(pipe) == 0) {
        output.append(block.data(), std::fread(block.data(), 1, block.size(), pipe));
    }
    return ::pclose(pipe) == 0 ? std::optional(output) : std::nullopt;
}

}  // namespace strixadm
