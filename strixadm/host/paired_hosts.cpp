// SPDX-License-Identifier: GPL-2.0
#include "host/paired_hosts.h"

#include <algorithm>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "host/config.h"
#include "host/keys.h"

namespace strixadm {
namespace {

constexpr std::string_view heading =
    "# Host id, public key and name. `strixadm up` adds hosts; `strixadm peer forget` removes one.";
constexpr std::string_view accept_first = "accept-first";
constexpr std::string_view no_key = "-";
constexpr size_t max_name_length = 64;

std::vector<std::string> lines_of(const std::string& path) {
    constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
    const std::string text = read_file(path).value_or("");
    return split(text.substr(text.starts_with(byte_order_mark) ? byte_order_mark.size() : 0),
                 "\r\n");
}

std::string tidy_name(std::string_view name) {
    return std::string(trim(printable(join(split(name), " ")).substr(0, max_name_length)));
}

bool read_host(PairedHosts& list, const std::vector<std::string>& words) {
    if (words.size() < 2 || list.hosts.size() == max_paired_hosts) {
        return false;
    }
    const std::string id = lower_case(words[0]);
    const std::string key = lower_case(words[1]);
    if (!is_host_id(id) || list.find(id) != nullptr || (key != no_key && !is_public_key(key))) {
        return false;
    }
    list.hosts.push_back(
        {id, key == no_key ? "" : key, tidy_name(join({words.begin() + 2, words.end()}, " "))});
    return true;
}

// Each line of that file starts with a host id, and the newest is last.
PairedHosts import_peers(const Paths& paths) {
    PairedHosts list;
    for (const auto& line : lines_of(paths.peers())) {
        const auto words = split(lower_case(line));
        if (words.size() >= 2 && is_host_id(words[0])) {
            if (list.hosts.size() == max_paired_hosts) {
                list.hosts.erase(list.hosts.begin());
            }
            list.add({words[0], "", ""});
        }
    }
    return list;
}

}  // namespace

const PairedHost* PairedHosts::find(const std::string& id) const {
    const auto found = std::find_if(hosts.begin(), hosts.end(),
                                    [&](const PairedHost& host) { return host.id == id; });
    return found != hosts.end() ? &*found : nullptr;
}

void PairedHosts::add(PairedHost host) {
    std::erase_if(hosts, [&](const PairedHost& other) { return other.id == host.id; });
    if (hosts.size() == max_paired_hosts) {
        throw Error(Exit::configuration,
                    "cannot pair with " + describe(host) + ": this host has " +
                        std::to_string(max_paired_hosts) + " paired hosts, which is the most",
                    "remove one of `strixadm peer list` with `sudo strixadm peer forget`");
    }
    host.name = tidy_name(host.name);
    hosts.push_back(std::move(host));
    accepts_first = false;
}

PairedHosts load_paired_hosts(const Paths& paths) {
    if (!exists(paths.paired_hosts()) && !exists(paths.peers_imported_flag())) {
        return import_peers(paths);
    }
    PairedHosts list;
    for (const auto& line : lines_of(paths.paired_hosts())) {
        const std::string_view content = trim(line);
        if (content == accept_first) {
            list.accepts_first = true;
        } else if (!content.empty() && content.front() != '#' && !read_host(list, split(content))) {
            list.damaged_lines.push_back(line);
        }
    }
    // A damaged line may have been a host.
    list.accepts_first = list.accepts_first && list.hosts.empty() && list.damaged_lines.empty();
    return list;
}

void store_paired_hosts(const Paths& paths, const PairedHosts& list) {
    std::vector<std::string> lines{std::string(heading)};
    if (list.accepts_first) {
        lines.emplace_back(accept_first);
    }
    for (const PairedHost& host : list.hosts) {
        const std::string key = host.public_key.empty() ? std::string(no_key) : host.public_key;
        lines.emplace_back(trim(host.id + ' ' + key + ' ' + host.name));
    }
    lines.insert(lines.end(), list.damaged_lines.begin(), list.damaged_lines.end());
    replace_files(
        {{paths.paired_hosts(), join(lines, "\n") + '\n'}, {paths.peers_imported_flag(), ""}});
}

std::string describe(const PairedHost& host) {
    return host.name.empty() ? host.id : '"' + host.name + "\" (" + host.id + ')';
}

}  // namespace strixadm
