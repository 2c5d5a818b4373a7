/* SPDX-License-Identifier: GPL-2.0 */
#ifndef STRIX_LINK_XDOMAIN_H
#define STRIX_LINK_XDOMAIN_H

#include <linux/thunderbolt.h>

/* For both, the domain must be kept from going away. */
int strix_xdomain_ping(struct tb_xdomain *xd);
bool strix_xdomain_is_silent(struct tb_xdomain *xd);

#endif
