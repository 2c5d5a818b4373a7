/* SPDX-License-Identifier: GPL-2.0 */
/* Repeats the announcement of this host's services to peers that may have missed it. */
#ifndef STRIX_LINK_ANNOUNCE_H
#define STRIX_LINK_ANNOUNCE_H

#include "link/service.h"

/* @service must stay registered until strix_announce_stop() returns. */
int strix_announce_start(struct strix_service *service);
void strix_announce_stop(void);

/* Begins a new series of announcements. Does nothing outside the two calls above. */
void strix_announce(void);

#endif
