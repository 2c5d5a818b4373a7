/* SPDX-License-Identifier: GPL-2.0 */
/* What a lane carries, and the arithmetic of counts that wrap. */
#ifndef STRIX_LINK_FRAME_H
#define STRIX_LINK_FRAME_H

#include "base.h"

#define STRIX_WIRE_VERSION	2

#define STRIX_FRAME_SIZE	4096U
#define STRIX_LINK_LANES	2U

/* Descriptors per ring. A ring holds one frame fewer. */
#define STRIX_TX_RING		128U
#define STRIX_RX_RING		256U

/* Told apart by the descriptor's EOF tag, never by content. */
enum strix_frame_kind {
	STRIX_FRAME_HEADER,
	STRIX_FRAME_DATA,
	STRIX_FRAME_DAMAGED,
};

/* A received frame. @next belongs to whoever holds it. */
struct strix_frame {
	struct strix_frame *next;
	void *data;
	u32 length;
	enum strix_frame_kind kind;
};

/* A deadline that does not come. */
#define STRIX_NEVER		U64_MAX

static inline bool strix_before(u32 a, u32 b)
{
	return (s32)(a - b) < 0;
}

#endif
