// SPDX-License-Identifier: GPL-2.0
/*
 * The receiving half of direct placement on one lane. A grant points RX
 * descriptors at the pages of one range.
 *
 * Loss moves frames to earlier descriptors, never to later ones. So what was
 * sent before the grant cannot reach its pages, and only what follows it can.
 * Reports therefore mark the lane until the last page has left the ring, and the
 * peer spends that credit on nothing but the burst and status frames. The pages
 * may hold anything meanwhile: the grant is good only if every frame came to its
 * own descriptor and the trailer's count agrees.
 */
#include "transport/session.h"

/* Buffers ahead of a grant have to be padded past. These do for a trailer and a lane's probes. */
#define SPARE_BUFFERS	16U

bool strix_grant_possible(const struct strix_session *s, u32 lane)
{
	return s->rx[lane].synced && s->tx[lane].state != STRIX_LANE_OFF &&
	       !strix_grant_busy(&s->grants[lane]) && !s->grants[lane].unsettled;
}

/* Returns the count of the share's first frame. */
u32 strix_grant_open(struct strix_session *s, u32 lane, struct strix_cut cut,
		     struct strix_share share)
{
	struct strix_grant *grant = &s->grants[lane];

	*grant = (struct strix_grant){
		.state = STRIX_GRANT_OPEN,
		.unsettled = true,
		.start = s->rx[lane].count + strix_io_stocked(s, lane),
		.cut = cut,
		.share = share,
		.stocked = share.first,
		.arrived = share.first,
	};
	return grant->start;
}

/* No more pages join the ring, and reports ask for status frames to use up those in it. */
void strix_grant_spoil(struct strix_session *s, u32 lane)
{
	if (s->grants[lane].state != STRIX_GRANT_OPEN)
		return;
	s->grants[lane].state = STRIX_GRANT_SPOILED;
	s->report_due |= s->running;
}

/* The lane's RX ring has been stopped, and has let go of all its buffers. */
void strix_grant_withdrawn(struct strix_session *s, u32 lane)
{
	strix_grant_spoil(s, lane);
	s->grants[lane].pages = 0;
}

/* The lane's count no longer means what it did. */
void strix_grant_forget(struct strix_session *s, u32 lane)
{
	strix_grant_spoil(s, lane);
	s->grants[lane].unsettled = false;
}

static u32 count_of(const struct strix_grant *grant, u32 frame)
{
	return grant->start + (frame - grant->share.first);
}

/* How many buffers the lane's RX ring should hold. */
u32 strix_grant_depth(const struct strix_session *s, u32 lane)
{
	const struct strix_grant *grant = &s->grants[lane];
	u32 count = s->rx[lane].count, end = count_of(grant, grant->share.end);

	if (grant->state == STRIX_GRANT_OPEN)
		return min_t(u32, (strix_before(count, end) ? end - count : 0) + SPARE_BUFFERS,
			     STRIX_RX_RING - 1);
	/* Unnoticed loss eats credit, so clearing a spoiled grant gets all there is. */
	if (s->rx[lane].reserved && !strix_grant_needs_filler(grant))
		return SPARE_BUFFERS;
	return STRIX_RX_RING - 1;
}

/*
 * The caller is about to stock the lane with one buffer. Returns the frame of
 * the cut whose page that must be, or -1 for an ordinary one.
 */
int strix_grant_stock(struct strix_session *s, u32 lane)
{
	struct strix_grant *grant = &s->grants[lane];
	u32 frame = grant->stocked;

	if (grant->state != STRIX_GRANT_OPEN)
		return -1;
	s->report_due = true;
	if (frame == grant->share.end)
		return -1;
	grant->stocked++;
	if (!strix_cut_placed(grant->cut, frame))
		return -1;
	grant->pages++;
	return (int)frame;
}

/* Takes the frame if it is the next of the burst, and came to the right kind of buffer. */
static bool take(struct strix_session *s, u32 lane, const struct strix_frame *frame, bool placed)
{
	struct strix_grant *grant = &s->grants[lane];
	u32 next = grant->arrived;

	if (grant->state != STRIX_GRANT_OPEN || frame->kind != STRIX_FRAME_BARE ||
	    next == grant->share.end || s->rx[lane].count != count_of(grant, next) ||
	    frame->length != strix_cut_length(grant->cut, next) ||
	    placed != strix_cut_placed(grant->cut, next)) {
		strix_grant_spoil(s, lane);
		return false;
	}
	grant->arrived++;
	return true;
}

/* A frame has filled one of the grant's pages. Its owner may write there, so it is never read. */
void strix_grant_placed(struct strix_session *s, u32 lane, const struct strix_frame *frame)
{
	s->stats.rx_frames++;
	s->stats.damaged_frames += frame->kind == STRIX_FRAME_DAMAGED;
	s->grants[lane].pages--;
	if (!take(s, lane, frame, true))
		s->report_due |= s->running;
	s->rx[lane].count++;
}

/* For a bare frame in an ordinary buffer. Returns true if the grant has kept it. */
bool strix_grant_bare(struct strix_session *s, u32 lane, struct strix_frame *frame)
{
	struct strix_grant *grant = &s->grants[lane];

	if (grant->state != STRIX_GRANT_OPEN || strix_before(s->rx[lane].count, grant->start) ||
	    !take(s, lane, frame, false))
		return false;
	grant->copied[grant->copied_count++] = frame;
	s->rx[lane].count++;
	return true;
}

/* For a valid header, before the lane's count moves. */
void strix_grant_header(struct strix_session *s, u32 lane, u32 count)
{
	struct strix_grant *grant = &s->grants[lane];

	if (!grant->unsettled || strix_before(count, grant->start))
		return;
	if (grant->state == STRIX_GRANT_OPEN && grant->arrived == grant->share.end &&
	    count == count_of(grant, grant->share.end))
		grant->state = STRIX_GRANT_FILLED;
	strix_grant_forget(s, lane);
	s->report_due = true;
}

/* Gives back the frames that it kept. */
void strix_grant_close(struct strix_session *s, u32 lane)
{
	struct strix_grant *grant = &s->grants[lane];

	while (grant->copied_count)
		strix_io_release(s, grant->copied[--grant->copied_count]);
}
