/* SPDX-License-Identifier: GPL-2.0 */
/*
 * How a direct transfer is cut into frames: at the page boundaries of its
 * destination. Both hosts work that out from the same two numbers.
 */
#ifndef STRIX_TRANSPORT_CUT_H
#define STRIX_TRANSPORT_CUT_H

#include "transport/wire.h"

/* Programs poll the end of a message, so at least this much is copied, once all has arrived. */
#define STRIX_CUT_TAIL		64U

/* The frames that are not placed: a partial first page, and up to two at the end. */
#define STRIX_CUT_COPIED	3U

struct strix_cut {
	u32 skew;		/* of the first byte, in its page */
	u32 length;
};

/* The frames from @first up to @end, which one lane carries. */
struct strix_share {
	u32 first;
	u32 end;
};

static inline bool strix_cut_valid(struct strix_cut cut)
{
	return cut.skew < STRIX_FRAME_SIZE && cut.length >= STRIX_CUT_MIN &&
	       cut.length <= STRIX_CUT_MAX;
}

static inline u32 strix_cut_offset(struct strix_cut cut, u32 frame)
{
	return frame ? min_t(u32, frame * STRIX_FRAME_SIZE - cut.skew, cut.length) : 0;
}

static inline u32 strix_cut_length(struct strix_cut cut, u32 frame)
{
	return strix_cut_offset(cut, frame + 1) - strix_cut_offset(cut, frame);
}

/* An RX descriptor has no length, so only a whole page of the range may be given to one. */
static inline bool strix_cut_placed(struct strix_cut cut, u32 frame)
{
	return strix_cut_length(cut, frame) == STRIX_FRAME_SIZE &&
	       strix_cut_offset(cut, frame + 1) + STRIX_CUT_TAIL <= cut.length;
}

/* The lanes of the mask share the frames evenly, in the order of their numbers. */
static inline struct strix_share strix_cut_share(struct strix_cut cut, u32 lanes, u32 lane)
{
	u32 frames = (cut.skew + cut.length + STRIX_FRAME_SIZE - 1) / STRIX_FRAME_SIZE;
	u32 before = 0, all = 1;
	struct strix_share share;

	for (u32 other = 0; other < STRIX_LANES; other++) {
		if (other == lane || !(lanes >> other & 1))
			continue;
		before += other < lane;
		all++;
	}
	share.first = frames * before / all;
	share.end = frames * (before + 1) / all;
	return share;
}

#endif
