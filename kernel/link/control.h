/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The control channel: hands each hello to its link, and gives links this
 * host's id and a workqueue.
 */
#ifndef STRIX_LINK_CONTROL_H
#define STRIX_LINK_CONTROL_H

#include "link/link.h"

/* @host_id must stay until strix_control_stop() returns. */
int strix_control_start(const u8 *host_id);
void strix_control_stop(void);

void strix_control_add(struct strix_link *link);
void strix_control_remove(struct strix_link *link);
bool strix_control_has_heard(const struct tb_service *cable);

#endif
