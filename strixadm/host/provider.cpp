// SPDX-License-Identifier: GPL-2.0
#include "host/provider.h"

#include "base/files.h"
#include "base/text.h"

namespace strixadm {
namespace {

bool is_ours(const std::string& stem) {
    return stem.starts_with('/') && stem.ends_with("/libstrix_nhi");
}

Provider describe(const Paths& paths, const std::string& driver_file, const std::string& stem) {
    constexpr std::string_view prefix = "libstrix_nhi-rdmav";
    Provider provider{driver_file, stem, {}};
    for (const auto& name : list_directory(paths.at(parent_of(stem)))) {
        if (name.starts_with(prefix) && name.ends_with(".so")) {
            const std::string number = name.substr(prefix.size(), name.size() - prefix.size() - 3);
            if (const auto abi = parse_number<unsigned>(number)) {
                provider.abis.push_back(*abi);
            }
        }
    }
    return provider;
}

}  // namespace

std::optional<Provider> find_provider(const Paths& paths, const std::string& rdmav_drivers) {
    const std::string directory = "/etc/libibverbs.d/";
    for (const auto& name : list_directory(paths.at(directory))) {
        const std::string stem = field(read_attribute(paths.at(directory + name)), "driver", ' ');
        if (is_ours(stem)) {
            return describe(paths, directory + name, stem);
        }
    }
    for (const auto& stem : split(rdmav_drivers, ":;")) {
        if (is_ours(stem)) {
            return describe(paths, "", stem);
        }
    }
    return std::nullopt;
}

}  // namespace strixadm
