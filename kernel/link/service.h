/* SPDX-License-Identifier: GPL-2.0 */
/* What the rest of link/ needs of the services. */
#ifndef STRIX_LINK_SERVICE_H
#define STRIX_LINK_SERVICE_H

#include "link/link.h"

/* @first stays registered from the one call to the other. */
int strix_services_start(struct strix_service *first);
void strix_services_stop(void);
void strix_service_heard(const struct tb_service *cable);
void strix_services_list_silent(char *buf);

#endif
