// SPDX-License-Identifier: GPL-2.0
/*
 * The responder's send side: its ACKs, and the responses to READs and atomics.
 * It has its own turn on the wire, so it never waits behind the QP's requests.
 */
#include "verbs/dispatch.h"
#include "verbs/mr.h"
#include "verbs/rnr.h"

static bool has_responses(const struct strix_responder *resp)
{
	return resp->response_head != resp->response_tail;
}

void strix_responder_tx_wake(struct strix_qp *qp)
{
	struct strix_responder *resp = &qp->resp;

	/* Completing a receive can overrun its CQ and end the QP, with an ACK still to go. */
	if (!strix_qp_receives(qp))
		strix_responder_tx_give_up(qp);
	else if (resp->fatal && !has_responses(resp))
		strix_qp_schedule(qp);
	else if (!resp->rnr_due && !resp->ack_due && !has_responses(resp))
		return;
	else if (qp->address.local)
		strix_qp_schedule(qp);
	else
		strix_flow_wake(qp->dev->peer, &resp->flow);
}

/* The QP stops responding. A message that it took in is still acknowledged. */
void strix_responder_tx_give_up(struct strix_qp *qp)
{
	struct strix_responder *resp = &qp->resp;
	struct strix_verbs_header ack = strix_qp_header(qp, STRIX_OP_ACK, resp->psn);

	strix_dialogue_end(qp);
	ack.syndrome = resp->fatal;
	/* An RNR also acknowledges the messages before the one that it refuses. */
	if (resp->rnr_due || resp->ack_due || resp->fatal)
		strix_reply(qp->dev, &ack, qp->address.local);
	strix_rnr_stop_waiting(qp);
	resp->rnr_due = false;
	resp->ack_due = false;
	resp->fatal = STRIX_SYNDROME_OK;
	resp->response_tail = resp->response_head;
	strix_flow_withdraw(qp->dev->peer, &resp->flow);
}

static void end_connection(struct strix_qp *qp)
{
	if (qp->resp.reported)
		strix_qp_set_state(qp, IB_QPS_ERR);
	else if (qp->resp.fatal == STRIX_SYNDROME_ACCESS)
		strix_qp_fail(qp, IB_EVENT_QP_ACCESS_ERR);
	else
		strix_qp_fail(qp, IB_EVENT_QP_REQ_ERR);
}

/* The key was good when the READ came, and is not now. The syndrome falls on that READ. */
static enum strix_step lose_access(struct strix_qp *qp, u32 psn)
{
	struct strix_responder *resp = &qp->resp;

	resp->psn = psn;
	resp->fatal = STRIX_SYNDROME_ACCESS;
	resp->response_head = resp->response_tail;
	strix_qp_schedule(qp);
	return STRIX_STEP_IDLE;
}

static struct strix_response *response_at(struct strix_responder *resp, u32 index)
{
	return &resp->responses[index % STRIX_MAX_READS];
}

/* Zero-copy needs an MR's own key: invalidating a window cannot wait for pages in flight. */
static bool may_zero_copy(const struct strix_sge_iter *iter, const struct strix_response *response)
{
	return !response->atomic && response->length &&
	       iter->spans[0].mr->key.value == response->rkey;
}

/* Sends an RTS for a response from @offset on. Returns STRIX_STEP_IDLE if it cannot go direct. */
static enum strix_step start_rendezvous(struct strix_qp *qp, const struct strix_response *response,
					u32 offset, struct strix_builder *builder)
{
	u32 left = response->length - offset;
	struct strix_outgoing out;

	if (!strix_rendezvous_wanted(qp, &qp->resp.backoff, left) ||
	    !strix_sge_iter_remote(&qp->dev->from, &qp->ibqp, response->rkey,
				   response->addr + offset, left, IB_ACCESS_REMOTE_READ) ||
	    !may_zero_copy(&qp->dev->from, response))
		return STRIX_STEP_IDLE;
	out.hdr = strix_qp_header(qp, STRIX_OP_RESPONSE, response->psn);
	out.hdr.offset = cpu_to_le32(offset);
	out.hdr.total = cpu_to_le32(response->length);
	out.payload = &qp->dev->from;
	out.zc = &qp->resp.zc;
	return strix_rendezvous_start(builder, &out);
}

/* While a direct transfer is under way, sends the RTS for what follows it. */
static enum strix_step look_ahead(struct strix_qp *qp, struct strix_builder *builder)
{
	struct strix_responder *resp = &qp->resp;
	const struct strix_response *response = response_at(resp, resp->response_tail);
	u32 cleared = strix_ddp_tx_cleared(qp->dev->peer, &resp->flow);

	if (!cleared)
		return STRIX_STEP_IDLE;
	if (response->offset + cleared < response->length)
		return start_rendezvous(qp, response, response->offset + cleared, builder);
	if (resp->response_tail + 1 == resp->response_head)
		return STRIX_STEP_IDLE;
	return start_rendezvous(qp, response_at(resp, resp->response_tail + 1), 0, builder);
}

static void advance(struct strix_qp *qp, struct strix_response *response, u32 sent)
{
	struct strix_responder *resp = &qp->resp;

	response->offset += sent;
	/* A QP that is connected to itself may just have failed, and dropped its answers. */
	if (response->offset == response->length && has_responses(resp))
		resp->response_tail++;
	if (resp->fatal && !has_responses(resp))
		strix_qp_schedule(qp);
}

static enum strix_step send_packet(struct strix_qp *qp, struct strix_response *response,
				   struct strix_builder *builder)
{
	struct strix_responder *resp = &qp->resp;
	struct strix_outgoing out = {
		.hdr = strix_qp_header(qp, STRIX_OP_RESPONSE, response->psn),
		.payload = &qp->dev->from,
	};
	int sent;

	out.hdr.offset = cpu_to_le32(response->offset);
	out.hdr.total = cpu_to_le32(response->length);
	if (response->atomic)
		strix_sge_iter_flat(out.payload, &response->addr, sizeof(response->addr));
	else if (!strix_sge_iter_remote(out.payload, &qp->ibqp, response->rkey,
					response->addr + response->offset,
					min(response->length - response->offset, STRIX_RUN_BYTES),
					IB_ACCESS_REMOTE_READ))
		return lose_access(qp, response->psn);
	if (may_zero_copy(out.payload, response))
		out.zc = strix_zc_if_worthwhile(qp->dev, &resp->zc, response->length);

	sent = strix_emit(qp->dev, builder, &out);
	if (sent < 0)
		return STRIX_STEP_FULL;
	strix_ddp_backoff_advance(&resp->backoff, sent);
	advance(qp, response, sent);
	return STRIX_STEP_DONE;
}

static enum strix_step send_response(struct strix_qp *qp, struct strix_builder *builder)
{
	struct strix_response *response = response_at(&qp->resp, qp->resp.response_tail);
	enum strix_step step = STRIX_STEP_IDLE;

	if (strix_ddp_tx_pending(qp->dev->peer, &qp->resp.flow))
		return look_ahead(qp, builder);
	if (strix_ddp_tx_possible(qp->dev->peer))
		step = start_rendezvous(qp, response, response->offset, builder);
	return step == STRIX_STEP_IDLE ? send_packet(qp, response, builder) : step;
}

/* If both are due, the RNR goes first: the other ACK announces a receive that came after it. */
static enum strix_step send_ack(struct strix_qp *qp, struct strix_builder *builder)
{
	struct strix_responder *resp = &qp->resp;
	struct strix_outgoing out = { .hdr = strix_qp_header(qp, STRIX_OP_ACK, resp->psn) };
	bool *due = resp->rnr_due ? &resp->rnr_due : &resp->ack_due;

	if (resp->rnr_due) {
		out.hdr.syndrome = STRIX_SYNDROME_RNR;
		out.hdr.generation = resp->refused_generation;
		out.hdr.imm = cpu_to_le32(qp->attr.min_rnr_timer);
	} else {
		out.hdr.total = cpu_to_le32(strix_responder_credits(qp));
	}
	if (strix_emit(qp->dev, builder, &out) < 0)
		return STRIX_STEP_FULL;
	*due = false;
	return STRIX_STEP_DONE;
}

/* Sends one packet into @builder, or without one does one thing that needs no wire. */
enum strix_step strix_responder_tx_step(struct strix_qp *qp, struct strix_builder *builder)
{
	struct strix_responder *resp = &qp->resp;

	/* Ending cancels the pages in flight, so the earlier READs must have arrived first. */
	if (resp->fatal && !has_responses(resp)) {
		if (!builder && !resp->zc.refs)
			end_connection(qp);
		return STRIX_STEP_IDLE;
	}
	if (qp->address.local != !builder)
		return STRIX_STEP_IDLE;

	if (resp->rnr_due || resp->ack_due)
		return send_ack(qp, builder);
	return has_responses(resp) ? send_response(qp, builder) : STRIX_STEP_IDLE;
}

static struct strix_qp *flow_qp(struct strix_flow *flow)
{
	return container_of(flow, struct strix_qp, resp.flow);
}

static bool responder_fill(struct strix_flow *flow, struct strix_builder *builder)
{
	enum strix_step step;

	do {
		step = strix_responder_tx_step(flow_qp(flow), builder);
	} while (step == STRIX_STEP_DONE);
	return step == STRIX_STEP_FULL;
}

static void responder_zc_released(struct strix_flow *flow)
{
	struct strix_qp *qp = flow_qp(flow);

	if (qp->resp.fatal || qp->state == IB_QPS_ERR)
		strix_qp_schedule(qp);
}

static void responder_cancelled(struct strix_flow *flow)
{
	strix_qp_fail(flow_qp(flow), IB_EVENT_QP_ACCESS_ERR);
}

static void responder_ddp_sent(struct strix_flow *flow, const void *ulp_header, u32 placed)
{
	struct strix_qp *qp = flow_qp(flow);
	struct strix_response *response = response_at(&qp->resp, qp->resp.response_tail);

	if (has_responses(&qp->resp) &&
	    strix_rendezvous_is_at(ulp_header, response->psn, response->offset)) {
		strix_rendezvous_done(qp->dev, &qp->resp.backoff, placed,
				      response->length - response->offset);
		advance(qp, response, placed);
	}
	strix_responder_tx_wake(qp);
}

const struct strix_flow_ops strix_responder_tx_ops = {
	.fill = responder_fill,
	.zc_released = responder_zc_released,
	.cancelled = responder_cancelled,
	.ddp_sent = responder_ddp_sent,
};
