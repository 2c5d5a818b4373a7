/* SPDX-License-Identifier: GPL-2.0 */
/*
 * How a direct transfer is divided into frames: at the page boundaries of its
 * destination. Both hosts work that out from the same two numbers.
 */
#ifndef STRIX_TRANSPORT_DDP_LAYOUT_H
#define STRIX_TRANSPORT_DDP_LAYOUT_H

#include "transport/wire.h"

/* Programs poll the end of a message, so at least this much is copied, once all has arrived. */
#define STRIX_DDP_TAIL		64U

/* The frames that are not placed: a partial first page, and up to two at the end. */
#define STRIX_DDP_COPIED	3U

struct strix_ddp_layout {
	u32 page_offset;	/* of the first byte, in its page */
	u32 length;
};

/* The frames from @first up to @end, which one lane carries. */
struct strix_stripe {
	u32 first;
	u32 end;
};

static inline bool strix_ddp_layout_valid(struct strix_ddp_layout layout)
{
	return layout.page_offset < STRIX_FRAME_SIZE && layout.length >= STRIX_DDP_MIN &&
	       layout.length <= STRIX_DDP_MAX;
}

static inline u32 strix_ddp_frame_offset(struct strix_ddp_layout layout, u32 frame)
{
	return frame ? min_t(u32, frame * STRIX_FRAME_SIZE - layout.page_offset, layout.length) : 0;
}

static inline u32 strix_ddp_frame_length(struct strix_ddp_layout layout, u32 frame)
{
	return strix_ddp_frame_offset(layout, frame + 1) - strix_ddp_frame_offset(layout, frame);
}

/* An RX descriptor has no length, so only a whole page of the range may be given to one. */
static inline bool strix_ddp_frame_placed(struct strix_ddp_layout layout, u32 frame)
{
	return strix_ddp_frame_length(layout, frame) == STRIX_FRAME_SIZE &&
	       strix_ddp_frame_offset(layout, frame + 1) + STRIX_DDP_TAIL <= layout.length;
}

/* The lanes of the mask share the frames evenly, in the order of their numbers. */
static inline struct strix_stripe strix_ddp_stripe(struct strix_ddp_layout layout, u32 lanes,
						   u32 lane)
{
	u32 frames = (layout.page_offset + layout.length + STRIX_FRAME_SIZE - 1) / STRIX_FRAME_SIZE;
	u32 before = 0, all = 1;
	struct strix_stripe range;

	for (u32 other = 0; other < STRIX_LANES; other++) {
		if (other == lane || !(lanes >> other & 1))
			continue;
		before += other < lane;
		all++;
	}
	range.first = frames * before / all;
	range.end = frames * (before + 1) / all;
	return range;
}

#endif
