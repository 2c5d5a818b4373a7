/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Direct placement: a range goes by DMA from the sender's pages into the
 * receiver's. The sender makes an offer, the receiver grants descriptors, bursts
 * fill them, and the receiver says how that went. A transfer that fails has left
 * the ring by then, and its range is sent again as packets.
 *
 * One transfer runs at a time in each direction, so that loss cannot move a
 * frame into the pages of another. All of this is under the peer's lock.
 */
#ifndef STRIX_TRANSPORT_DIRECT_H
#define STRIX_TRANSPORT_DIRECT_H

#include <linux/kfifo.h>

#include "transport/cut.h"
#include "transport/transport.h"

struct strix_offer {
	struct strix_extent from;	/* its claim is empty once it has been recalled */
	u8 label[STRIX_LABEL_SIZE];
	struct strix_cut cut;
	u32 lanes;			/* offered, and then granted */
	u32 lent_bytes;
	bool granted;
};

/* The second is made while the first is being sent, which hides one round trip. */
#define STRIX_OFFERS	2

struct strix_offers {
	struct strix_offer queue[STRIX_OFFERS];
	u32 count;
};

struct strix_landing {
	/* The offer that is next */
	struct strix_direct_packet offer;
	u8 offer_label[STRIX_LABEL_SIZE];
	bool offered;

	/* The transfer under way, if @lanes is not 0 */
	struct strix_extent to;
	u8 label[STRIX_LABEL_SIZE];
	struct strix_cut cut;
	u32 lanes;			/* by our numbers */
	u32 arrived;
	u64 moved_at;
	bool recalled;
	bool orphaned;			/* its session has ended */

	DECLARE_KFIFO(replies, struct strix_direct_packet, 4);
};

/* offer.c */
bool strix_offer_reply(struct strix_peer *peer, const struct strix_direct_packet *reply);
bool strix_offer_send(struct strix_peer *peer, u32 budget);
void strix_offer_recall(struct strix_peer *peer, struct strix_source *source,
			struct strix_region *region);
void strix_offer_end_session(struct strix_peer *peer);

/* landing.c */
bool strix_landing_offered(struct strix_peer *peer, const struct strix_direct_packet *offer,
			   struct strix_reader *label);
bool strix_landing_poll(struct strix_peer *peer);
u64 strix_landing_deadline(struct strix_peer *peer);
dma_addr_t strix_landing_page(struct strix_peer *peer, u32 lane, u32 frame);
void strix_landing_reply(struct strix_builder *builder);
void strix_landing_recall(struct strix_peer *peer, struct strix_source *source,
			  struct strix_region *region);
void strix_landing_end_session(struct strix_peer *peer);

#endif
