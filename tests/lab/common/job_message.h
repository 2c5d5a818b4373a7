// SPDX-License-Identifier: GPL-2.0
// What the harness and the agent in a guest say to each other about the commands it runs.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace lab {

struct JobMessage {
    enum class Type : uint8_t {
        kHello,   // from the agent, once per boot
        kStart,   // data: the command; value: the flags below
        kInput,   // empty data ends the input
        kSignal,  // value: the signal
        kResize,  // value: rows << 16 | columns
        kOutput,
        kErrors,
        kExit,  // value: the status, as a shell gives it
    };
    static constexpr uint32_t kAsUser = 1;
    static constexpr uint32_t kOnTerminal = 2;
    // Beyond any status that a process can have.
    static constexpr uint32_t kStatusGuestDown = 256;

    std::string encode() const;
    // Takes the first whole message off the stream.
    static std::optional<JobMessage> decode(std::string& stream);

    Type type = Type::kHello;
    uint32_t value = 0;
    std::string data{};
    uint32_t job = 0;
    // Chosen by the agent, so that it can ignore what was meant for the boot before.
    uint32_t boot = 0;
};

}  // namespace lab
