// SPDX-License-Identifier: GPL-2.0
#include "host/managers.h"

#include <nlohmann/json.hpp>

#include "base/text.h"
#include "host/processes.h"

namespace strixadm {
namespace {

Error no_answer(const std::vector<std::string>& command) {
    return {Exit::failure, "cannot tell whether a network manager has taken the interface",
            "see why `" + join(command, " ") + "` fails"};
}

// Nothing unless `daemon` is running, because D-Bus may start one that is asked a question.
std::optional<std::string> ask(const Host& host, const std::string& daemon,
                               const std::vector<std::string>& command) {
    if (!is_running(host.paths, daemon)) {
        return std::nullopt;
    }
    auto answer = host.run_program(command);
    if (!answer) {
        throw no_answer(command);
    }
    return answer;
}

}  // namespace

bool network_manager_has(const Host& host, const std::string& interface) {
    const auto states =
        ask(host, "NetworkManager", {"nmcli", "--get-values", "DEVICE,STATE", "device", "status"});
    return states && !is_one_of(field(*states, interface, ':'), {"", "unknown", "unmanaged"});
}

std::optional<std::string> networkd_file_for(const Host& host, const std::string& interface) {
    const std::vector<std::string> command{"networkctl", "--json=short", "list"};
    const auto answer = ask(host, "systemd-network", command);
    if (!answer) {
        return std::nullopt;
    }
    try {
        const auto document = nlohmann::json::parse(*answer);
        for (const auto& link : document.at("Interfaces")) {
            if (link.value("Name", "") == interface &&
                is_one_of(link.value("AdministrativeState", ""),
                          {"configuring", "configured", "failed"})) {
                return link.value("NetworkFile", "its .network file");
            }
        }
    } catch (const nlohmann::json::exception&) {
        throw no_answer(command);
    }
    return std::nullopt;
}

}  // namespace strixadm
