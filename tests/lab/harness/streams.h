// SPDX-License-Identifier: GPL-2.0
// Streams: ours, and those of Linux's own thunderbolt_stream. All are called "lab".
#pragma once

#include "harness/lab.h"

namespace lab {

inline const std::string kStream = "/dev/strix-stream/lab";

// On both hosts, which are up. Returns once the stream is ready and RDMA is back.
void strix_stream_add(const Lab& lab);

// Loads the in-tree driver, and returns the node. The peer must advertise the key. With `picks`,
// this host chooses the HopIDs; otherwise it takes those that the peer advertises.
std::string in_tree_stream_add(const Host& host, bool picks);
void in_tree_stream_remove(const Host& host);

}  // namespace lab
