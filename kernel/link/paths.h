/* SPDX-License-Identifier: GPL-2.0 */
/* The lanes of one link, with the HopIDs and DMA paths that join them to the peer's. */
#ifndef STRIX_LINK_PATHS_H
#define STRIX_LINK_PATHS_H

#include "link/lane.h"

struct strix_paths {
	struct tb_xdomain *xd;
	struct strix_lane *lanes[STRIX_LINK_LANES];
	struct strix_traffic traffic[STRIX_LINK_LANES];
	u32 count;
	u16 out_hops[STRIX_LINK_LANES];
	u16 in_hops[STRIX_LINK_LANES];	/* nonzero while that lane's paths are enabled */
};

void strix_paths_acquire(struct strix_paths *paths, const struct strix_lane_shape *shape,
			 u32 max_lanes);
void strix_paths_release(struct strix_paths *paths);
int strix_paths_route(struct strix_paths *paths, const u16 *in_hops);

#endif
