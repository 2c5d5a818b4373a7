/* SPDX-License-Identifier: GPL-2.0 */
/* The Thunderbolt service: advertises us, and makes a link for each cable that answers. */
#ifndef STRIX_LINK_SERVICE_H
#define STRIX_LINK_SERVICE_H

#include "link/link.h"

/* @config must stay until strix_service_stop() returns. */
int strix_service_start(const struct strix_link_config *config);
void strix_service_stop(void);

extern const struct attribute_group *strix_link_groups[];

ssize_t strix_show_host_id(char *buf, const u8 *id);

#endif
