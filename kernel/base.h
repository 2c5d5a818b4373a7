/* SPDX-License-Identifier: GPL-2.0 */
/*
 * All that the protocol's state machines take from the kernel. They include
 * nothing else, so that the same files also compile in userspace.
 */
#ifndef STRIX_BASE_H
#define STRIX_BASE_H

#include <asm/byteorder.h>
#include <linux/bits.h>
#include <linux/limits.h>
#include <linux/minmax.h>
#include <linux/string.h>
#include <linux/time64.h>
#include <linux/types.h>

#endif
