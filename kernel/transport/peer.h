/* SPDX-License-Identifier: GPL-2.0 */
/* Which host each peer stands for, and when its session begins and ends. */
#ifndef STRIX_TRANSPORT_PEER_H
#define STRIX_TRANSPORT_PEER_H

#include "transport/internal.h"

/* These need the mutex, and sleep. */
int strix_peers_grow(struct strix_transport *t, u32 peers, u32 links);
struct strix_peer *strix_peer_get(struct strix_transport *t, const u8 *id);
void strix_peers_set_outage(struct strix_transport *t);

/* These need the mutex and the lock. */
void strix_peer_observe(struct strix_peer *peer, const struct strix_peer_data *theirs);
void strix_peer_begin_session(struct strix_peer *peer);
void strix_peer_end_session(struct strix_peer *peer);
void strix_peer_check_session(struct strix_peer *peer, bool leaving, u64 now);

#endif
