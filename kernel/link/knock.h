/* SPDX-License-Identifier: GPL-2.0 */
#ifndef STRIX_LINK_KNOCK_H
#define STRIX_LINK_KNOCK_H

#include <linux/thunderbolt.h>

bool strix_knock_unanswered(struct tb_xdomain *xd);

#endif
