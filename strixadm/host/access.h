// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/files.h"
#include "base/paths.h"

namespace strixadm {

// Throws unless this process is root's. `command` is the subcommand, for the message.
void require_root(const std::string& command);

// The ordinary user on whose behalf sudo, doas or pkexec started this process.
std::optional<std::string> invoking_user();

// Makes a device node root's and that group's, 0660, and usable by exactly these further users. An
// ACL, unlike a new group membership, reaches the shells that they have open already.
void grant_node(const std::string& node, const std::vector<std::string>& users,
                const char* group_name = "rdma");

// The file that lifts these users' limit on locked memory from their next login, and nobody else's.
FileContent limits_file(const Paths& paths, const std::vector<std::string>& users);

bool user_exists(const std::string& name);
// Throws unless there is such a user.
void require_user(const std::string& name);

// By the account database, whatever a user's present sessions have.
bool is_in_rdma_group(const std::string& name);
std::vector<std::string> rdma_group_members();

}  // namespace strixadm
