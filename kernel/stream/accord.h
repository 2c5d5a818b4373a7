/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What the two ends of a stream agree on: which opening talks to which, how
 * many frames may be sent, and how it ended. All of it travels in hellos, since
 * a frame of credits would land in the program's pool. docs/protocol.md
 * explains it. No kernel calls: tests run it in userspace.
 */
#ifndef STRIX_STREAM_ACCORD_H
#define STRIX_STREAM_ACCORD_H

#include "link/handshake.h"

#define STRIX_STREAM_TX_RING	512U
#define STRIX_STREAM_RX_RING	2048U

/* A frame that left the peer this long ago is lost. */
#define STRIX_ACCORD_LOST_NS	(1000ULL * NSEC_PER_MSEC)
#define STRIX_ACCORD_RESTATE_NS	(250ULL * NSEC_PER_MSEC)
/* The last frames of a partner that has closed are given up after this long without one. */
#define STRIX_ACCORD_STALLED_NS	(6000ULL * NSEC_PER_MSEC)

/* Ends a message. In a byte stream the payload follows it; otherwise bare frames came before. */
struct strix_trailer {
	__le32 opening;		/* the receiver's */
	__le32 count;		/* frames sent on the lane before this one */
	__le32 length;
	__le32 reserved0;
	__le64 tag;
	__le64 reserved1;
};

/* A byte stream's tag: the next frame has its credit already, and the two are read together. */
#define STRIX_TAG_CONTINUED	1

#define STRIX_STANCE_CLOSED	0x01
#define STRIX_STANCE_FAILED	0x02	/* with CLOSED: not all that was meant has been sent */
#define STRIX_STANCE_NOTED	0x04	/* the partner's closing */
#define STRIX_STANCE_ABORTED	0x08	/* with CLOSED: what was sent is good, but its writer was killed */

/* The words of a note, in order. Counts are of frames, since the handshake began. */
struct strix_stance {
	u32 opening;		/* 0 for none */
	u32 partner;
	u32 slot_size;		/* 0 for a byte stream */
	u32 flags;
	u32 limit;		/* frames before this count will find a buffer */
	u32 taken;		/* the opening has every frame before this */
	u32 sent;
	u32 left;		/* of those, the ones that the controller has finished with */
};

#define STRIX_STANCE_WORDS	(sizeof(struct strix_stance) / sizeof(u32))
/* The word after them is 1 if the sender has a ring for the stream on this cable, or could have. */
#define STRIX_NOTE_HAS_ROOM	STRIX_STANCE_WORDS

enum strix_fate {
	STRIX_FATE_OPEN,
	STRIX_FATE_CLOSING,	/* the partner has closed, and its last frames are on their way */
	STRIX_FATE_ENDED,	/* they have all come */
	STRIX_FATE_ABORTED,	/* they have all come, but the partner had not finished */
	STRIX_FATE_LOST,	/* a frame was lost, damaged or out of place */
	STRIX_FATE_RESET,	/* the partner failed or vanished */
	STRIX_FATE_MISMATCH,	/* its slot size differs */
};

struct strix_accord {
	struct strix_stance own;
	struct strix_stance stated;
	struct strix_stance peer;
	enum strix_fate fate;	/* of the opening */
	u32 seen;
	u32 final;		/* the count at which the partner closed */
	u32 delivered;		/* the partner's last word on what it has taken */
	u32 last_opening;
	u64 on_time_at;		/* when a frame last came, or none was overdue */
	u64 moved_at;		/* when a frame last came, or the partner was not closing */
	u64 stated_at;
	bool usable;		/* the handshake lets frames leave */
	bool heard;
	bool mutual;		/* the partner has named us too */
	bool aborted;		/* the partner closed with that flag */
	bool proven;		/* frames have crossed both ways */
	bool owes_end;		/* to the next reader, for a writer that had nothing to send */
	bool urgent;
};

void strix_accord_init(struct strix_accord *a, u32 seed);
void strix_accord_restart(struct strix_accord *a, u32 tx_pending);
void strix_accord_hear(struct strix_accord *a, const struct strix_note *note);
void strix_accord_allow(struct strix_accord *a, bool usable);
void strix_accord_update(struct strix_accord *a, u32 tx_pending, u32 rx_pending, u64 now);
bool strix_accord_due(const struct strix_accord *a, u64 now);
void strix_accord_state(struct strix_accord *a, struct strix_note *note, u64 now);

bool strix_accord_idle(const struct strix_accord *a);
void strix_accord_open(struct strix_accord *a, u32 slot_size);
void strix_accord_close(struct strix_accord *a, bool failed);
void strix_accord_abort(struct strix_accord *a);

u32 strix_accord_credit(const struct strix_accord *a);
u32 strix_accord_fillers(const struct strix_accord *a);
struct strix_trailer strix_accord_trailer(const struct strix_accord *a, u32 length, u64 tag);
bool strix_accord_take(struct strix_accord *a, const struct strix_frame *frame,
		       struct strix_trailer *trailer, u64 now);

static inline bool strix_stance_open(const struct strix_stance *stance)
{
	return stance->opening && !(stance->flags & STRIX_STANCE_CLOSED);
}

#endif
