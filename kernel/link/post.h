/* SPDX-License-Identifier: GPL-2.0 */
/* The post: hands each hello to its link, and gives links this host's id and a workqueue. */
#ifndef STRIX_LINK_POST_H
#define STRIX_LINK_POST_H

#include "link/link.h"

/* @host_id must stay until strix_post_stop() returns. */
int strix_post_start(const u8 *host_id);
void strix_post_stop(void);

void strix_post_add(struct strix_link *link);
void strix_post_remove(struct strix_link *link);
bool strix_post_has_heard(const struct tb_service *cable);

#endif
