// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <map>
#include <string>
#include <utility>
#include <vector>

namespace strixadm {

// Takes what identifies a host or a person out of text. Equal values get equal placeholders, such
// as <ipv4-1>, so a reader can still tell which are the same.
class Mask {
  public:
    // A word to hide, in any letter case, besides the addresses, ids and UUIDs that go anyway.
    void add_name(const std::string& kind, const std::string& name);

    std::string apply(std::string text);

  private:
    std::string placeholder(const std::string& kind, const std::string& value);
    [[nodiscard]] std::string hide_names(const std::string& text);

    std::vector<std::pair<std::string, std::string>> names_;  // kind and name, longest first
    std::map<std::string, std::vector<std::string>> seen_;    // by kind
};

}  // namespace strixadm
