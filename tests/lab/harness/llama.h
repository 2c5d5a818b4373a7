// SPDX-License-Identifier: GPL-2.0
// Debian's llama.cpp in the guests. It runs in a forky root at /mnt, because trixie has none.
#pragma once

#include <string>

#include "harness/host.h"

namespace lab {

inline constexpr const char* kLlamaOverTcp = "GGML_RPC_NO_RDMA=1";

// Mounts that root unless it is there. The first call on a machine takes two minutes to build it.
void llama_mount(const Host& host);
// Gives the root the host's provider, as a container would get it.
void llama_add_provider(const Host& host);

// These return commands. `environment` is assignments for env(1).
std::string llama_server(const std::string& environment, const std::string& address, unsigned port);
// `servers` is ADDRESS:PORT, with commas between several. `options` must name /dense.gguf or
// /experts.gguf. It prints one word for each token, and always takes the likeliest, so that the
// words depend on nothing but the arithmetic.
std::string llama_client(const std::string& environment, const std::string& servers,
                         const std::string& options, unsigned tokens);

}  // namespace lab
