/* SPDX-License-Identifier: GPL-2.0 */
/* The service "strixrdm", which gives each cable that answers one unnamed link. */
#ifndef STRIX_LINK_CABLE_H
#define STRIX_LINK_CABLE_H

#include "link/link.h"

/* Both arguments must stay until strix_cables_stop() returns. */
int strix_cables_start(const struct strix_link_ops *ops, const u8 *host_id);
void strix_cables_stop(void);
bool strix_cables_started(void);
ssize_t strix_cables_show_silent(char *buf);

extern const struct attribute_group *strix_link_groups[];

ssize_t strix_show_host_id(char *buf, const u8 *id);

#endif
