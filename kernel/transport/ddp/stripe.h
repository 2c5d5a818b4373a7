/* SPDX-License-Identifier: GPL-2.0 */
/* The session's part in direct placement: one stripe on one lane. Pure, as the session is. */
#ifndef STRIX_TRANSPORT_DDP_STRIPE_H
#define STRIX_TRANSPORT_DDP_STRIPE_H

#include "transport/session.h"

void strix_stripe_tx_reserve(struct strix_session *s, u64 now);
u32 strix_stripe_tx_lanes(const struct strix_session *s);
void strix_stripe_tx_begin(struct strix_session *s, u32 lane, u32 start, struct strix_stripe range,
			   u64 now);
int strix_stripe_tx_next(struct strix_session *s, u32 lane, bool first, u64 now);
void strix_stripe_tx_stop(struct strix_session *s, u32 lane);

bool strix_stripe_rx_possible(const struct strix_session *s, u32 lane);
u32 strix_stripe_rx_open(struct strix_session *s, u32 lane, struct strix_ddp_layout layout,
			 struct strix_stripe range);
u32 strix_stripe_rx_depth(const struct strix_session *s, u32 lane);
int strix_stripe_rx_refill(struct strix_session *s, u32 lane);
void strix_stripe_rx_placed(struct strix_session *s, u32 lane, const struct strix_frame *frame);
void strix_stripe_rx_abort(struct strix_session *s, u32 lane);
void strix_stripe_rx_withdrawn(struct strix_session *s, u32 lane);
void strix_stripe_rx_close(struct strix_session *s, u32 lane);
bool strix_stripe_rx_data(struct strix_session *s, u32 lane, struct strix_frame *frame);
void strix_stripe_rx_header(struct strix_session *s, u32 lane, u32 count);
void strix_stripe_rx_forget(struct strix_session *s, u32 lane);

/* Descriptors point at its pages, or will. */
static inline bool strix_stripe_rx_busy(const struct strix_stripe_rx *stripe)
{
	return stripe->state == STRIX_STRIPE_OPEN || stripe->pages;
}

static inline bool strix_stripe_rx_needs_filler(const struct strix_stripe_rx *stripe)
{
	return stripe->state == STRIX_STRIPE_ABORTED && (stripe->pages || stripe->in_flight);
}

#endif
