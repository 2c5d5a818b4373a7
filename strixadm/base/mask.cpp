// SPDX-License-Identifier: GPL-2.0
#include "base/mask.h"

#include <arpa/inet.h>
#include <regex.h>

#include <array>
#include <memory>
#include <stdexcept>

#include "base/text.h"

namespace strixadm {
namespace {

bool always(const std::string& /*value*/) {
    return true;
}

// Times of day and PCI addresses match the pattern for IPv6 too.
bool is_ipv6(const std::string& value) {
    in6_addr address{};
    return ::inet_pton(AF_INET6, value.c_str(), &address) == 1 &&
           value.find_first_not_of("0:") != std::string::npos;
}

// A long decimal number is a counter.
bool is_id(const std::string& value) {
    return value.size() > 20 || value.find_first_not_of("0123456789") != std::string::npos;
}

struct ValueFormat {
    const char* kind;
    const char* pattern;  // POSIX extended; its second group is the value
    bool (*confirm)(const std::string&);
};

// In this order, since later formats match parts of earlier ones.
constexpr std::array<ValueFormat, 9> formats{{
    {"uuid", "()([0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12})", always},
    {"mac", "(^|[^0-9a-f])([0-9a-f]{2}(:[0-9a-f]{2}){5,})", always},
    {"mac", "(enx|wlx)([0-9a-f]{12})", always},
    // A dot in front makes it the end of a library's version.
    {"ipv4", "(^|[^0-9.])([0-9]{1,3}(\\.[0-9]{1,3}){3})", always},
    {"ipv6", "(^|[^0-9a-z_])(([0-9a-f]{1,4}|:)(:[0-9a-f]{0,4}){0,7}:[0-9a-f]{1,4})", is_ipv6},
    {"ipv6", "(^|[^0-9a-z_])(([0-9a-f]{1,4}:){1,7}:)", is_ipv6},
    {"guid", "()([0-9a-f]{4}(:[0-9a-f]{4}){3})", always},
    {"id", "()((0x)?[0-9a-f]{16,})", is_id},
    // An offer names its recipient by the end of the host id.
    {"id", "(to=)([0-9a-f]{8})", always},
}};

template <typename Replace>
std::string replace_all(const std::string& text, const ValueFormat& format, Replace replace) {
    regex_t compiled{};
    if (::regcomp(&compiled, format.pattern, REG_EXTENDED | REG_ICASE) != 0) {
        throw std::runtime_error(std::string("cannot compile ") + format.pattern);
    }
    const std::unique_ptr<regex_t, void (*)(regex_t*)> owner(&compiled, ::regfree);
    std::string result;
    std::array<regmatch_t, 3> groups{};
    size_t at = 0;
    while (::regexec(&compiled, &text[at], groups.size(), groups.data(),
                     at == 0 ? 0 : REG_NOTBOL) == 0) {
        const auto start = static_cast<size_t>(groups[2].rm_so);
        const auto end = static_cast<size_t>(groups[2].rm_eo);
        const std::string value = text.substr(at + start, end - start);
        result += text.substr(at, start) + (format.confirm(value) ? replace(value) : value);
        at += end;
    }
    return result + text.substr(at);
}

// '-' and '_' count as letters, so that masking a host called strix leaves "strix-rdma" alone.
bool is_in_word(const std::string& lower, size_t at) {
    return at < lower.size() && has("abcdefghijklmnopqrstuvwxyz0123456789-_", lower.substr(at, 1));
}

}  // namespace

void Mask::add_name(const std::string& kind, const std::string& name) {
    if (!name.empty()) {
        names_.emplace_back(kind, lower_case(printable(name)));
        std::sort(names_.begin(), names_.end(),
                  [](const auto& a, const auto& b) { return a.second.size() > b.second.size(); });
    }
}

std::string Mask::placeholder(const std::string& kind, const std::string& value) {
    auto& values = seen_[kind];
    if (!is_one_of(value, values)) {
        values.push_back(value);
    }
    const auto index = std::find(values.begin(), values.end(), value) - values.begin();
    return '<' + kind + '-' + std::to_string(index + 1) + '>';
}

std::string Mask::hide_names(const std::string& text) {
    const std::string lower = lower_case(text);
    std::string result;
    for (size_t at = 0; at < text.size();) {
        const auto found = std::find_if(names_.begin(), names_.end(), [&](const auto& entry) {
            const std::string& name = entry.second;
            return lower.compare(at, name.size(), name) == 0 &&
                   (at == 0 || !is_in_word(lower, at - 1)) && !is_in_word(lower, at + name.size());
        });
        if (found == names_.end()) {
            result += text[at++];
        } else {
            result += placeholder(found->first, found->second);
            at += found->second.size();
        }
    }
    return result;
}

// Names go last: a peer chooses its own, and one such as "10" must not break up an address.
std::string Mask::apply(std::string text) {
    for (const ValueFormat& format : formats) {
        text = replace_all(text, format, [&](const std::string& value) {
            return placeholder(format.kind, lower_case(value));
        });
    }
    return hide_names(text);
}

}  // namespace strixadm
