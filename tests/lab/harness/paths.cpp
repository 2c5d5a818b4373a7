// SPDX-License-Identifier: GPL-2.0
#include "harness/paths.h"

#include <filesystem>
#include <stdexcept>

#include "common/text.h"

namespace lab::paths {

std::string run_directory(const std::string& name) {
    if (quote(name) != name || name.find_first_of("/.,") != std::string::npos) {
        throw std::runtime_error("a lab's name takes letters, digits, - and _, unlike " +
                                 quote(name));
    }
    return "/cache/run/" + name + ".lab";
}

// Every program that runs outside the guests is built into one directory.
std::string built(const std::string& name) {
    return std::filesystem::read_symlink("/proc/self/exe").parent_path() / name;
}

}  // namespace lab::paths
