/* SPDX-License-Identifier: GPL-2.0 */
#ifndef STRIX_LINK_KNOCK_H
#define STRIX_LINK_KNOCK_H

#include <linux/thunderbolt.h>

/* For all three, the domain must be kept from going away. */
int strix_knock(struct tb_xdomain *xd);
void strix_knock_properties_changed(struct tb_xdomain *xd);
bool strix_knock_unanswered(struct tb_xdomain *xd);

#endif
