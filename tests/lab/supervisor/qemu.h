// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <string>

#include "harness/options.h"

namespace lab::supervisor {

// What a guest boots from.
struct Images {
    std::string kernel;
    std::string initramfs;
    std::string base;
    std::string layer;  // what installing our packages adds to the base
};

// Builds whatever is missing or out of date.
Images prepare_images(const Options& options, char host);

// "kvm" if a guest has been seen to boot under it since this machine started, or else "tcg".
std::string choose_accelerator(const Images& images, const std::string& directory);

// The guest's sockets, console and disk are DIRECTORY/HOST.*.
Words qemu_command(const Options& options, const Images& images, const std::string& accelerator,
                   const std::string& directory, char host);

}  // namespace lab::supervisor
