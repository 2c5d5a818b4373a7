// SPDX-License-Identifier: GPL-2.0
// The name by which protocol.cpp knows the random source.
#pragma once

#include "emulator/random.h"

namespace lab::emulator {

using Dice = Random;

}  // namespace lab::emulator
