/* SPDX-License-Identifier: GPL-2.0 */
/* Repeats the stock driver's exchange of properties until both hosts have each other's services. */
#ifndef STRIX_LINK_ANNOUNCE_H
#define STRIX_LINK_ANNOUNCE_H

#include "link/service.h"

/* @service must stay registered until strix_announce_stop() returns. */
int strix_announce_start(struct strix_service *service);
void strix_announce_stop(void);

/* Begins a new series of announcements. Does nothing outside the two calls above. */
void strix_announce(void);
/* A hello has come from a service that this host has not found. Does not sleep. */
void strix_announce_stray_hello(void);

#endif
