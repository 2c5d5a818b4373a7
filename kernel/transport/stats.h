/* SPDX-License-Identifier: GPL-2.0 */
/* What the transport counts. docs/sysfs.md describes each counter. */
#ifndef STRIX_TRANSPORT_STATS_H
#define STRIX_TRANSPORT_STATS_H

#include "base.h"

struct strix_session_stats {
	u64 tx_frames;
	u64 rx_frames;
	u64 retransmits;
	u64 probes;
	u64 lost_frames;
	u64 damaged_frames;
	u64 stale_frames;
	u64 bad_frames;
	u64 duplicate_runs;
};

struct strix_peer_stats {
	u64 zero_copy_bytes;
	u64 direct_bytes;
	u64 placed_bytes;
	u64 spoiled_transfers;
	u64 bad_packets;
	u64 sessions;
	u64 ring_restarts;
	u64 map_failures;
	u64 unmapped_mrs;
};

#endif
