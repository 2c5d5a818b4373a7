/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The secrets that this host shares with the hosts that it is paired with.
 * strixadm derives them from public keys, which the module only carries.
 */
#ifndef STRIX_LINK_PAIRING_H
#define STRIX_LINK_PAIRING_H

#include <linux/siphash.h>

#include "link/link.h"

bool strix_pairing_secret(const u8 *id, siphash_key_t *secret);

#endif
