// SPDX-License-Identifier: GPL-2.0
#include "link/paths.h"

/* thunderbolt-net connects only when it gets HopID 8. */
#define FIRST_HOP	10

/* Takes the ring pairs that are free, which may be none. */
void strix_paths_acquire(struct strix_paths *paths, const struct strix_lane_shape *shape,
			 u32 max_lanes)
{
	while (paths->count < max_lanes) {
		struct strix_lane *lane = strix_lane_create(paths->xd->tb->nhi, shape,
							    &paths->traffic[paths->count]);
		int hop;

		if (!lane)
			return;
		hop = tb_xdomain_alloc_out_hopid(paths->xd, FIRST_HOP);
		if (hop < 0) {
			strix_lane_destroy(lane);
			return;
		}
		paths->out_hops[paths->count] = hop;
		paths->lanes[paths->count++] = lane;
	}
}

/* The paths must be disabled: a hop whose ring stops first never drains. */
void strix_paths_release(struct strix_paths *paths)
{
	while (paths->count) {
		u32 i = --paths->count;

		strix_lane_destroy(paths->lanes[i]);
		tb_xdomain_release_out_hopid(paths->xd, paths->out_hops[i]);
		paths->lanes[i] = NULL;
		paths->out_hops[i] = 0;
	}
}

static int path_enable(struct strix_paths *paths, u32 i, u16 in_hop)
{
	struct strix_lane *lane = paths->lanes[i];
	int hop, err;

	if (paths->xd->is_unplugged)
		return -ENODEV;

	/* The number asked for is only a lower bound. */
	hop = tb_xdomain_alloc_in_hopid(paths->xd, in_hop);
	if (hop < 0)
		return hop;
	if (hop == in_hop)
		err = tb_xdomain_enable_paths(paths->xd, paths->out_hops[i], lane->tx.ring->hop,
					      hop, lane->rx.ring->hop);
	else
		err = -EBUSY;

	if (err)
		tb_xdomain_release_in_hopid(paths->xd, hop);
	else
		paths->in_hops[i] = hop;
	return err;
}

static void path_disable(struct strix_paths *paths, u32 i)
{
	struct strix_lane *lane = paths->lanes[i];

	tb_xdomain_disable_paths(paths->xd, paths->out_hops[i], lane->tx.ring->hop,
				 paths->in_hops[i], lane->rx.ring->hop);
	tb_xdomain_release_in_hopid(paths->xd, paths->in_hops[i]);
	paths->in_hops[i] = 0;
}

/*
 * Makes lane i receive from @in_hops[i], or from nothing where that is 0.
 * Takes the domain's lock, unless the link is unplugged.
 */
int strix_paths_route(struct strix_paths *paths, const u16 *in_hops)
{
	int err = 0;

	for (u32 i = 0; i < paths->count; i++)
		if (paths->in_hops[i] && paths->in_hops[i] != in_hops[i])
			path_disable(paths, i);
	for (u32 i = 0; i < paths->count && !err; i++)
		if (in_hops[i] && !paths->in_hops[i])
			err = path_enable(paths, i, in_hops[i]);
	return err;
}
