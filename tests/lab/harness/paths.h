// SPDX-License-Identifier: GPL-2.0
// Where things are, as seen from inside the lab root.
#pragma once

#include <string>

namespace lab::paths {

inline constexpr const char* kImageScript = "/src/tests/lab/image/build";
inline constexpr const char* kShare = "/cache/share";
inline constexpr const char* kLock = "/cache/run/lock";
inline constexpr const char* kAccelerator = "/cache/run/accelerator";

// The sockets, consoles and logs of the lab of that name.
std::string run_directory(const std::string& name);
// Something in the lab's build tree, such as "lab-emulator".
std::string built(const std::string& name);

}  // namespace lab::paths
