// SPDX-License-Identifier: GPL-2.0
/* The bytes of runs: turns a run into descriptors, and a received run into packets. */
#include "transport/peer.h"

/* Odd, so the echo proves that a buffer needs no alignment at all. */
#define ECHO_OFFSET	1021

void strix_claim_get(struct strix_claim claim)
{
	claim.loan->claims++;
	claim.loan->source->claims++;
	claim.region->claims++;
}

void strix_claim_put(struct strix_peer *peer, struct strix_claim claim)
{
	struct strix_source *source = claim.loan->source;

	source->claims--;
	claim.region->claims--;
	if (!--claim.loan->claims)
		source->ops->returned(source);
	/* Sleepers test their count under the lock, so they cannot slip past this. */
	if ((!source->claims || !claim.region->claims || !peer->zero_copy) &&
	    waitqueue_active(&peer->returned))
		wake_up_all(&peer->returned);
}

static void drop_bare(struct strix_peer *peer, struct strix_cargo *cargo)
{
	for (u32 i = 0; i < cargo->count; i++)
		if (cargo->segments[i].page)
			strix_pool_put(&peer->tx_pool, cargo->segments[i].page);
	cargo->count = 0;
	if (cargo->claim.loan)
		strix_claim_put(peer, cargo->claim);
	cargo->claim = (struct strix_claim){};
}

void strix_io_retire(struct strix_session *s, u32 seq)
{
	struct strix_peer *peer = strix_session_peer(s);
	struct strix_cargo *cargo = &peer->cargo[strix_run_slot(seq)];

	drop_bare(peer, cargo);
	strix_pool_put(&peer->tx_pool, cargo->head);
	cargo->head = NULL;
	cargo->sent = false;
}

/* Makes sure that what @source or @region has lent is never given to a descriptor again. */
void strix_cargo_recall(struct strix_peer *peer, struct strix_source *source,
			struct strix_region *region)
{
	struct strix_session *s = &peer->session;

	strix_offer_recall(peer, source, region);
	strix_landing_recall(peer, source, region);
	for (u32 seq = s->acked; seq != s->next; seq++) {
		struct strix_cargo *cargo = &peer->cargo[strix_run_slot(seq)];
		struct strix_source *lender = cargo->claim.loan ? cargo->claim.loan->source : NULL;

		if (!lender || (lender != source && cargo->claim.region != region))
			continue;
		if (lender != source)
			lender->ops->recalled(lender);
		strix_session_cancel(s, seq, cargo->last_packet);
		drop_bare(peer, cargo);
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
	strix_berth_post_page(peer, lane, page, offset, sizeof(*hdr) + length, STRIX_FRAME_HEADER);
	strix_pool_put(&peer->tx_pool, page);
}

/* The bus address on this lane of a place in a region's page, or 0 if it has to be copied. */
dma_addr_t strix_cargo_lendable(struct strix_peer *peer, u32 lane, struct strix_region *region,
				u32 index, u32 offset)
{
	const dma_addr_t *dma =
		peer->zero_copy ? strix_region_addresses(region, strix_lane_link(lane)) : NULL;

	if (!dma || (offset && !peer->session.tx[lane].unaligned))
		return 0;
	return dma[index] + offset;
}

static void bounce(struct strix_peer *peer, const struct strix_cargo *cargo,
		   struct strix_segment *segment)
{
	segment->page = strix_pool_get(&peer->tx_pool);
	memcpy(segment->page->frame.data,
	       cargo->claim.region->pages[segment->index] + segment->offset, segment->length);
}

static void send_bare(struct strix_peer *peer, u32 lane, struct strix_cargo *cargo)
{
	bool lent = false;

	for (u32 i = 0; i < cargo->count; i++) {
		struct strix_segment *segment = &cargo->segments[i];
		dma_addr_t dma = 0;

		if (!segment->page)
			dma = strix_cargo_lendable(peer, lane, cargo->claim.region, segment->index,
						   segment->offset);
		if (dma) {
			strix_berth_post(peer, lane, dma, segment->length, STRIX_FRAME_BARE, NULL);
			lent = true;
			if (!cargo->sent)
				peer->stats.zero_copy_bytes += segment->length;
			continue;
		}
		if (!segment->page)
			bounce(peer, cargo, segment);
		strix_berth_post_page(peer, lane, segment->page, 0, segment->length,
				      STRIX_FRAME_BARE);
	}
	if (lent)
		strix_berth_claim(&peer->berths[lane], cargo->claim);
}

static void send_run(struct strix_peer *peer, u32 lane, const struct strix_header *hdr)
{
	struct strix_cargo *cargo = &peer->cargo[strix_run_slot(le32_to_cpu(hdr->seq))];
	u32 length = sizeof(*hdr) + le16_to_cpu(hdr->length);

	/* A stalled ring may yet send the old header, which must stay as it was. */
	if (cargo->head->refs > 1) {
		struct strix_page *copy = strix_pool_get(&peer->tx_pool);

		memcpy(copy->frame.data, cargo->head->frame.data, length);
		strix_pool_put(&peer->tx_pool, cargo->head);
		cargo->head = copy;
	}
	memcpy(cargo->head->frame.data, hdr, sizeof(*hdr));
	strix_berth_post_page(peer, lane, cargo->head, 0, length, STRIX_FRAME_HEADER);
	send_bare(peer, lane, cargo);
	cargo->sent = true;
}

void strix_io_send(struct strix_session *s, u32 lane, const struct strix_header *hdr)
{
	if (hdr->type == STRIX_HEADER_RUN)
		send_run(strix_session_peer(s), lane, hdr);
	else
		send_status(strix_session_peer(s), lane, hdr);
}

static bool receive_direct(struct strix_peer *peer, struct strix_reader *reader)
{
	struct strix_direct_packet packet;

	if (!strix_reader_copy(reader, &packet, sizeof(packet)))
		return false;
	if (packet.op == STRIX_DIRECT_OFFER)
		return strix_landing_offered(peer, &packet, reader);
	return strix_offer_reply(peer, &packet);
}

void strix_io_deliver(struct strix_session *s, const struct strix_frame *run)
{
	struct strix_peer *peer = strix_session_peer(s);
	struct kvec vec[1 + STRIX_RUN_BARE];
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

			for (const struct strix_frame *bare = run->next; bare; bare = bare->next) {
				*++piece = (struct kvec){ bare->data, bare->length };
				reader.left += bare->length;
			}
		}
		if (packet.channel == STRIX_CHANNEL_DIRECT)
			peer->stats.bad_packets += !receive_direct(peer, &reader);
		else if (peer->channels[packet.channel])
			peer->channels[packet.channel]->receive(peer->channels[packet.channel],
								&reader);
	}
}
