// SPDX-License-Identifier: GPL-2.0
#include "transport/forward.h"
#include "transport/lane_io.h"
#include "transport/rtx.h"

/* Odd, so the echo proves that a buffer needs no alignment at all. */
#define ECHO_OFFSET	1021

u32 strix_builder_peer(const struct strix_builder *builder)
{
	return builder->peer->number;
}

/* May the run have data frames? */
bool strix_builder_is_bulk(const struct strix_builder *builder)
{
	return builder->bulk;
}

/* How long a packet still fits in the header frame. */
u32 strix_builder_room(const struct strix_builder *builder)
{
	if (builder->rtx->count || builder->length >= STRIX_PACKET_INLINE)
		return 0;
	return STRIX_PACKET_INLINE - builder->length;
}

/*
 * Adds a packet for which there is room. The caller writes all @length bytes.
 *
 * This form is for a packet that only answers one of the peer's. If it is lost, so
 * is the report beside it, and the peer's own probe soon shows that. So a run
 * of these needs neither an immediate report nor an early probe.
 */
void *strix_builder_ack(struct strix_builder *builder, u32 ulp, u32 length)
{
	void *start = builder->rtx->head->frame.data + sizeof(struct strix_header) +
		      builder->length;
	struct strix_packet_header *hdr = start;
	u32 span = strix_packet_span(length);

	/* The padding must not show what the page carried before. */
	memset(start + span - STRIX_PACKET_ALIGN, 0, STRIX_PACKET_ALIGN);
	*hdr = (struct strix_packet_header){ .length = cpu_to_le16(length), .ulp = ulp };
	builder->rtx->last_packet = builder->length;
	builder->length += span;
	return hdr + 1;
}

/*
 * The same for a packet that the peer is about to answer. The answer brings a
 * report, which spares both hosts a frame. If none comes, an early probe does.
 */
void *strix_builder_answered(struct strix_builder *builder, u32 ulp, u32 length)
{
	builder->prompt = true;
	return strix_builder_ack(builder, ulp, length);
}

/* The same for any other packet, whose arrival is reported at once. */
void *strix_builder_packet(struct strix_builder *builder, u32 ulp, u32 length)
{
	builder->ack_now = true;
	return strix_builder_answered(builder, ulp, length);
}

/*
 * How many data frames of a message this run should take. The receiver can copy
 * a run only once all of it has come. So on idle lanes a message is cut into two
 * runs for each lane, and the first are copied while the rest arrive.
 */
u32 strix_builder_frames_for(const struct strix_builder *builder, u32 message_length)
{
	const struct strix_session *s = &builder->peer->session;
	u32 lanes = 0;

	if (s->window_frames >= STRIX_IDLE_FRAMES)
		return STRIX_RUN_DATA_FRAMES;
	for (u32 lane = 0; lane < STRIX_LANES; lane++)
		lanes += s->tx[lane].state == STRIX_LANE_LIVE && !s->tx[lane].reserved;
	return min(DIV_ROUND_UP(message_length, 2 * lanes * STRIX_FRAME_SIZE), STRIX_RUN_DATA_FRAMES);
}

static struct strix_segment *add_segment(struct strix_builder *builder, u32 length)
{
	struct strix_segment *segment = &builder->rtx->segments[builder->rtx->count++];

	*segment = (struct strix_segment){ .length = length };
	builder->data_bytes += length;
	return segment;
}

/* Continues the last packet of a bulk run with a data frame, which the caller writes. */
void *strix_builder_data_frame(struct strix_builder *builder, u32 length)
{
	struct strix_segment *segment = add_segment(builder, length);

	segment->page = strix_pool_get(&builder->peer->transport->tx_pool);
	return segment->page->frame.data;
}

/*
 * Continues the last packet with a piece of one of @region's pages, which is
 * not copied. A run refers to one region only. Returns false if the run is
 * full.
 */
bool strix_builder_add_page(struct strix_builder *builder, struct strix_zc *zc,
			    struct strix_region *region, u32 index, u32 offset, u32 length)
{
	struct strix_rtx *rtx = builder->rtx;
	struct strix_segment *segment;

	if (!rtx->ref.zc) {
		rtx->ref = (struct strix_zc_ref){ .zc = zc, .region = region };
		strix_zc_get(rtx->ref);
	}
	if (rtx->ref.region != region || rtx->count == STRIX_RUN_DATA_FRAMES)
		return false;
	segment = add_segment(builder, length);
	segment->index = index;
	segment->offset = offset;
	return true;
}

static void drop_data_frames(struct strix_peer *peer, struct strix_rtx *rtx)
{
	for (u32 i = 0; i < rtx->count; i++)
		if (rtx->segments[i].page)
			strix_page_put(rtx->segments[i].page);
	rtx->count = 0;
	if (rtx->ref.zc)
		strix_zc_put(peer->transport, rtx->ref);
	rtx->ref = (struct strix_zc_ref){};
}

void strix_rtx_retire(struct strix_session *s, u32 seq)
{
	struct strix_peer *peer = strix_session_peer(s);
	struct strix_rtx *rtx = &peer->rtx[strix_run_slot(seq)];

	drop_data_frames(peer, rtx);
	strix_page_put(rtx->head);
	rtx->head = NULL;
	rtx->sent = false;
}

/* The runs that have pages of @flow or @region are resent without them, if at all. */
void strix_rtx_cancel(struct strix_peer *peer, struct strix_flow *flow,
		      struct strix_region *region)
{
	struct strix_session *s = &peer->session;

	for (u32 seq = s->acked; seq != s->next; seq++) {
		struct strix_rtx *rtx = &peer->rtx[strix_run_slot(seq)];
		struct strix_flow *owner = rtx->ref.zc ? rtx->ref.zc->flow : NULL;

		if (!owner || (owner != flow && rtx->ref.region != region))
			continue;
		if (owner != flow)
			owner->ops->cancelled(owner);
		strix_session_cancel(s, seq, rtx->last_packet);
		drop_data_frames(peer, rtx);
	}
}

static void send_status(struct strix_lane_io *io, const struct strix_header *hdr)
{
	struct strix_page *page = strix_pool_get(&io->peer->transport->tx_pool);
	u32 offset = hdr->type == STRIX_HEADER_ECHO ? ECHO_OFFSET : 0;
	u32 length = le16_to_cpu(hdr->length);
	u8 *frame = page->frame.data + offset;

	/* A controller that rounds the address down must find nothing stale there. */
	memset(page->frame.data, 0, offset);
	memcpy(frame, hdr, sizeof(*hdr));
	for (u32 i = 0; i < length; i++)
		frame[sizeof(*hdr) + i] = strix_echo_byte(i);
	strix_lane_io_post_page(io, page, offset, sizeof(*hdr) + length, STRIX_FRAME_HEADER);
	strix_page_put(page);
}

static void send_segment(struct strix_peer *peer, struct strix_lane_io *io,
			 const struct strix_rtx *rtx, struct strix_segment *segment)
{
	if (!segment->page) {
		if (strix_lane_io_post_region(io, rtx->ref, segment->index, segment->offset,
					      segment->length)) {
			peer->session.stats.zero_copy_bytes += rtx->sent ? 0 : segment->length;
			return;
		}
		segment->page = strix_pool_get(&peer->transport->tx_pool);
		memcpy(segment->page->frame.data,
		       rtx->ref.region->pages[segment->index] + segment->offset, segment->length);
	}
	strix_lane_io_post_page(io, segment->page, 0, segment->length, STRIX_FRAME_DATA);
}

static void send_head(struct strix_lane_io *io, struct strix_rtx *rtx,
		      const struct strix_header *hdr)
{
	u32 length = sizeof(*hdr) + le16_to_cpu(hdr->length);

	/* A stalled ring may yet send the old header, which must stay as it was. */
	if (rtx->head->refs > 1) {
		struct strix_page *copy = strix_pool_get(&io->peer->transport->tx_pool);

		memcpy(copy->frame.data, rtx->head->frame.data, length);
		strix_page_put(rtx->head);
		rtx->head = copy;
	}
	memcpy(rtx->head->frame.data, hdr, sizeof(*hdr));
	strix_lane_io_post_page(io, rtx->head, 0, length, STRIX_FRAME_HEADER);
}

/* The session has just found that the lane has room. */
void strix_rtx_send(struct strix_session *s, u32 lane, const struct strix_header *hdr)
{
	struct strix_peer *peer = strix_session_peer(s);
	struct strix_rtx *rtx = &peer->rtx[strix_run_slot(le32_to_cpu(hdr->seq))];
	struct strix_lane_io *io = strix_peer_tx_io(peer, lane);
	bool is_run = hdr->type == STRIX_HEADER_RUN;

	if (strix_lane_is_routed(s, lane))
		strix_forward_header(peer, io, hdr,
				     is_run ? rtx->head->frame.data + sizeof(*hdr) : NULL);
	else if (is_run)
		send_head(io, rtx, hdr);
	else
		send_status(io, hdr);
	if (!is_run)
		return;
	for (u32 i = 0; i < rtx->count; i++)
		send_segment(peer, io, rtx, &rtx->segments[i]);
	rtx->sent = true;
}
