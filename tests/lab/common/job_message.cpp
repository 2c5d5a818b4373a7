// SPDX-License-Identifier: GPL-2.0
#include "common/job_message.h"

#include <cstring>
#include <string_view>

namespace lab {
namespace {

// A reboot can cut a message short. The mark finds the start of the next.
constexpr std::string_view kMark = "\xf5job\xf6";

struct Header {
    uint32_t type, value, job, boot, size;
};

}  // namespace

std::string JobMessage::encode() const {
    const Header header{.type = static_cast<uint32_t>(type),
                        .value = value,
                        .job = job,
                        .boot = boot,
                        .size = static_cast<uint32_t>(data.size())};
    return std::string(kMark).append(reinterpret_cast<const char*>(&header), sizeof header) + data;
}

std::optional<JobMessage> JobMessage::decode(std::string& stream) {
    const size_t mark = stream.find(kMark);
    Header header{};
    if (mark == std::string::npos || stream.size() < mark + kMark.size() + sizeof header) {
        return std::nullopt;
    }
    std::memcpy(&header, &stream[mark + kMark.size()], sizeof header);
    const size_t start = mark + kMark.size() + sizeof header;
    if (stream.size() < start + header.size) {
        return std::nullopt;
    }
    JobMessage message{.type = static_cast<Type>(header.type),
                       .value = header.value,
                       .data = stream.substr(start, header.size),
                       .job = header.job,
                       .boot = header.boot};
    stream.erase(0, start + header.size);
    return message;
}

}  // namespace lab
