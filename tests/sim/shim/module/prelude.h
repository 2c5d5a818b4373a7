// SPDX-License-Identifier: GPL-2.0
// Is included ahead of each of the module's files, and stands for every kernel header that they
// name. This directory has the kernel's macros and inline functions, which only the module sees.
#pragma once

#include "shim/module/containers.h"
#include "shim/module/core.h"
#include "shim/module/drivers.h"
#include "shim/module/language.h"
