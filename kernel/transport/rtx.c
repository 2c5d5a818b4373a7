// SPDX-License-Identifier: GPL-2.0
/* Retransmit buffers: turns a run into descriptors, and a received run into packets. */
#include "transport/peer.h"

/* Odd, so the echo proves that a buffer needs no alignment at all. */
#define ECHO_OFFSET	1021

void strix_zc_get(struct strix_zc_ref ref)
{
	ref.zc->refs++;
	ref.zc->flow->refs++;
	ref.region->refs++;
}

void strix_zc_put(struct strix_peer *peer, struct strix_zc_ref ref)
{
	struct strix_flow *flow = ref.zc->flow;

	flow->refs--;
	ref.region->refs--;
	if (!--ref.zc->refs)
		flow->ops->zc_released(flow);
	if (flow->refs && ref.region->refs && peer->zero_copy)
		return;
	/* Sleepers test their count under the lock, so they cannot slip past this. */
	if (waitqueue_active(&peer->zc_released))
		wake_up_all(&peer->zc_released);
}

static void drop_data_frames(struct strix_peer *peer, struct strix_rtx *rtx)
{
	for (u32 i = 0; i < rtx->count; i++)
		if (rtx->segments[i].page)
			strix_pool_put(&peer->tx_pool, rtx->segments[i].page);
	rtx->count = 0;
	if (rtx->ref.zc)
		strix_zc_put(peer, rtx->ref);
	rtx->ref = (struct strix_zc_ref){};
}

void strix_io_retire(struct strix_session *s, u32 seq)
{
	struct strix_peer *peer = strix_session_peer(s);
	struct strix_rtx *rtx = &peer->rtx[strix_run_slot(seq)];

	drop_data_frames(peer, rtx);
	strix_pool_put(&peer->tx_pool, rtx->head);
	rtx->head = NULL;
	rtx->sent = false;
}

/* Makes sure that no page that @flow or @region has in flight is given to a descriptor again. */
void strix_zc_cancel(struct strix_peer *peer, struct strix_flow *flow,
		     struct strix_region *region)
{
	struct strix_session *s = &peer->session;

	strix_ddp_tx_cancel(peer, flow, region);
	strix_ddp_rx_cancel(peer, flow, region);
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

static void send_status(struct strix_peer *peer, u32 lane, const struct strix_header *hdr)
{
	struct strix_page *page = strix_pool_get(&peer->tx_pool);
	u32 offset = hdr->type == STRIX_HEADER_ECHO ? ECHO_OFFSET : 0;
	u32 length = le16_to_cpu(hdr->length);
	u8 *frame = page->frame.data + offset;

	/* A controller that rounds the address down must find nothing stale there. */
	memset(page->frame.data, 0, offset);
	memcpy(frame, hdr, sizeof(*hdr));
	for (u32 i = 0; i < length; i++)
		frame[sizeof(*hdr) + i] = strix_echo_byte(i);
	strix_lane_io_post_page(peer, lane, page, offset, sizeof(*hdr) + length,
				STRIX_FRAME_HEADER);
	strix_pool_put(&peer->tx_pool, page);
}

/* The bus address on this lane of a place in a region's page, or 0 if it has to be copied. */
dma_addr_t strix_zc_dma_address(struct strix_peer *peer, u32 lane, struct strix_region *region,
				u32 index, u32 offset)
{
	const dma_addr_t *dma =
		peer->zero_copy ? strix_region_addresses(region, strix_lane_link(lane)) : NULL;

	if (!dma || (offset && !peer->session.tx[lane].unaligned))
		return 0;
	return dma[index] + offset;
}

static void bounce(struct strix_peer *peer, const struct strix_rtx *rtx,
		   struct strix_segment *segment)
{
	segment->page = strix_pool_get(&peer->tx_pool);
	memcpy(segment->page->frame.data,
	       rtx->ref.region->pages[segment->index] + segment->offset, segment->length);
}

static void send_data_frames(struct strix_peer *peer, u32 lane, struct strix_rtx *rtx)
{
	bool zero_copy = false;

	for (u32 i = 0; i < rtx->count; i++) {
		struct strix_segment *segment = &rtx->segments[i];
		dma_addr_t dma = 0;

		if (!segment->page)
			dma = strix_zc_dma_address(peer, lane, rtx->ref.region, segment->index,
						   segment->offset);
		if (dma) {
			strix_lane_io_post(peer, lane, dma, segment->length, STRIX_FRAME_DATA,
					   NULL);
			zero_copy = true;
			if (!rtx->sent)
				peer->stats.zero_copy_bytes += segment->length;
			continue;
		}
		if (!segment->page)
			bounce(peer, rtx, segment);
		strix_lane_io_post_page(peer, lane, segment->page, 0, segment->length,
					STRIX_FRAME_DATA);
	}
	if (zero_copy)
		strix_lane_io_hold(&peer->lane_io[lane], rtx->ref);
}

static void send_run(struct strix_peer *peer, u32 lane, const struct strix_header *hdr)
{
	struct strix_rtx *rtx = &peer->rtx[strix_run_slot(le32_to_cpu(hdr->seq))];
	u32 length = sizeof(*hdr) + le16_to_cpu(hdr->length);

	/* A stalled ring may yet send the old header, which must stay as it was. */
	if (rtx->head->refs > 1) {
		struct strix_page *copy = strix_pool_get(&peer->tx_pool);

		memcpy(copy->frame.data, rtx->head->frame.data, length);
		strix_pool_put(&peer->tx_pool, rtx->head);
		rtx->head = copy;
	}
	memcpy(rtx->head->frame.data, hdr, sizeof(*hdr));
	strix_lane_io_post_page(peer, lane, rtx->head, 0, length, STRIX_FRAME_HEADER);
	send_data_frames(peer, lane, rtx);
	rtx->sent = true;
}

void strix_io_send(struct strix_session *s, u32 lane, const struct strix_header *hdr)
{
	if (hdr->type == STRIX_HEADER_RUN)
		send_run(strix_session_peer(s), lane, hdr);
	else
		send_status(strix_session_peer(s), lane, hdr);
}

static bool receive_ddp(struct strix_peer *peer, struct strix_reader *reader)
{
	struct strix_ddp_packet packet;

	if (!strix_reader_copy(reader, &packet, sizeof(packet)))
		return false;
	if (packet.op == STRIX_DDP_RTS)
		return strix_ddp_rx_rts(peer, &packet, reader);
	return strix_ddp_tx_reply(peer, &packet);
}

void strix_io_deliver(struct strix_session *s, const struct strix_frame *run)
{
	struct strix_peer *peer = strix_session_peer(s);
	struct kvec vec[1 + STRIX_RUN_DATA_FRAMES];
	u32 offset = sizeof(struct strix_header);

	while (offset < run->length) {
		struct strix_reader reader = { .vec = vec };
		struct strix_packet packet;

		if (!strix_packet_next(run, &offset, &packet)) {
			peer->stats.bad_packets++;
			return;
		}
		vec[0] = (struct kvec){ packet.data, packet.length };
		reader.left = packet.length;
		if (offset == run->length) {
			struct kvec *piece = vec;

			for (const struct strix_frame *frame = run->next; frame;
			     frame = frame->next) {
				*++piece = (struct kvec){ frame->data, frame->length };
				reader.left += frame->length;
			}
		}
		if (packet.ulp == STRIX_ULP_DDP)
			peer->stats.bad_packets += !receive_ddp(peer, &reader);
		else if (peer->ulps[packet.ulp])
			peer->ulps[packet.ulp]->receive(peer->ulps[packet.ulp],
							&reader);
	}
}
