// SPDX-License-Identifier: GPL-2.0
#pragma once

#include "base/deadline.h"
#include "control/health.h"
#include "host/config.h"
#include "host/host.h"

// Making the kernel's streams match the configuration, and explaining those that do not work.
namespace strixadm {

// Loads strix_stream if need be. Does nothing if the stream exists. The caller holds the Lock.
void create_stream(const Host& host, const StreamSetting& stream);
void destroy_stream(const Paths& paths, const std::string& name);

// Ends every stream. An open file keeps the module, so this throws if a program does not let go.
void unload_streams(const Host& host);

// Unloads strix_rdma too. The module does the teardown, in the safe order and in bounded time.
void unload_modules(const Host& host);

// Creates the missing streams, destroys the others, and only warns if one cannot be created.
void match_streams(const Host& host, const Config& config);

// Those of `nodes` that match_streams() would destroy.
std::vector<StreamNode> unwanted_streams(const std::vector<StreamNode>& nodes,
                                         const Config& config);

// Adds those that are only in the configuration, in the state "down".
std::vector<StreamNode> with_stored_streams(std::vector<StreamNode> nodes, const Config& config);

void grant_streams(const Paths& paths, const std::vector<std::string>& users);

// Nothing for a stream that is ready.
std::optional<Finding> explain_stream(const StreamNode& stream, const Topology& topology);

// The stream of that name, or else the only one, once it is ready. Throws if that takes too long.
StreamNode await_stream(const Paths& paths, const std::string& name, const Deadline& deadline);

}  // namespace strixadm
