// SPDX-License-Identifier: GPL-2.0
/*
 * The answerer: sends a responder's ACKs, and the responses to READs and
 * atomics. It has its own turn on the wire, so it never waits behind the QP's
 * requests.
 */
#include "verbs/dispatch.h"
#include "verbs/mr.h"
#include "verbs/rnr.h"

static bool has_answers(const struct strix_responder *resp)
{
	return resp->answer_head != resp->answer_tail;
}

void strix_answerer_wake(struct strix_qp *qp)
{
	struct strix_responder *resp = &qp->resp;

	/* Completing a receive can overrun its CQ and end the QP, with an ACK still to go. */
	if (!strix_qp_receives(qp))
		strix_answerer_give_up(qp);
	else if (resp->fatal && !has_answers(resp))
		strix_qp_schedule(qp);
	else if (!resp->rnr_due && !resp->ack_due && !has_answers(resp))
		return;
	else if (qp->address.local)
		strix_qp_schedule(qp);
	else
		strix_source_wake(qp->dev->peer, &resp->source);
}

/* The QP stops responding. A message that it took in is still acknowledged. */
void strix_answerer_give_up(struct strix_qp *qp)
{
	struct strix_responder *resp = &qp->resp;
	struct strix_verbs_header ack = strix_qp_header(qp, STRIX_OP_ACK, resp->psn);

	strix_dialogue_end(qp);
	ack.verdict = resp->fatal;
	/* An RNR also acknowledges the messages before the one that it refuses. */
	if (resp->rnr_due || resp->ack_due || resp->fatal)
		strix_reply(qp->dev, &ack, qp->address.local);
	strix_rnr_stop_waiting(qp);
	resp->rnr_due = false;
	resp->ack_due = false;
	resp->fatal = STRIX_VERDICT_OK;
	resp->answer_tail = resp->answer_head;
	strix_source_withdraw(qp->dev->peer, &resp->source);
}

static void end_connection(struct strix_qp *qp)
{
	if (qp->resp.reported)
		strix_qp_set_state(qp, IB_QPS_ERR);
	else if (qp->resp.fatal == STRIX_VERDICT_ACCESS)
		strix_qp_fail(qp, IB_EVENT_QP_ACCESS_ERR);
	else
		strix_qp_fail(qp, IB_EVENT_QP_REQ_ERR);
}

/* The key was good when the READ came, and is not now. The verdict falls on that READ. */
static enum strix_step lose_access(struct strix_qp *qp, u32 psn)
{
	struct strix_responder *resp = &qp->resp;

	resp->psn = psn;
	resp->fatal = STRIX_VERDICT_ACCESS;
	resp->answer_head = resp->answer_tail;
	strix_qp_schedule(qp);
	return STRIX_STEP_IDLE;
}

static struct strix_answer *answer_at(struct strix_responder *resp, u32 index)
{
	return &resp->answers[index % STRIX_MAX_READS];
}

/* Pages are lent only under a key whose end can wait for them, which a window's cannot. */
static bool may_lend(const struct strix_cursor *cursor, const struct strix_answer *answer)
{
	return !answer->atomic && answer->length && cursor->spans[0].mr->key.value == answer->rkey;
}

/* Offers a response from @offset on. Returns STRIX_STEP_IDLE if it cannot go direct. */
static enum strix_step offer(struct strix_qp *qp, const struct strix_answer *answer, u32 offset,
			     struct strix_builder *builder)
{
	u32 left = answer->length - offset;
	struct strix_outgoing out;

	if (!strix_direct_wanted(qp, &qp->resp.detour, left) ||
	    !strix_cursor_remote(&qp->dev->from, &qp->ibqp, answer->rkey, answer->addr + offset,
				 left, IB_ACCESS_REMOTE_READ) || !may_lend(&qp->dev->from, answer))
		return STRIX_STEP_IDLE;
	out.hdr = strix_qp_header(qp, STRIX_OP_RESPONSE, answer->psn);
	out.hdr.offset = cpu_to_le32(offset);
	out.hdr.total = cpu_to_le32(answer->length);
	out.payload = &qp->dev->from;
	out.loan = &qp->resp.loan;
	return strix_direct_offer(builder, &out);
}

/* While a direct transfer is under way, offers what follows it. */
static enum strix_step look_ahead(struct strix_qp *qp, struct strix_builder *builder)
{
	struct strix_responder *resp = &qp->resp;
	const struct strix_answer *answer = answer_at(resp, resp->answer_tail);
	u32 granted = strix_offer_granted(qp->dev->peer, &resp->source);

	if (!granted)
		return STRIX_STEP_IDLE;
	if (answer->offset + granted < answer->length)
		return offer(qp, answer, answer->offset + granted, builder);
	if (resp->answer_tail + 1 == resp->answer_head)
		return STRIX_STEP_IDLE;
	return offer(qp, answer_at(resp, resp->answer_tail + 1), 0, builder);
}

static void advance(struct strix_qp *qp, struct strix_answer *answer, u32 sent)
{
	struct strix_responder *resp = &qp->resp;

	answer->offset += sent;
	/* A QP that is connected to itself may just have failed, and dropped its answers. */
	if (answer->offset == answer->length && has_answers(resp))
		resp->answer_tail++;
	if (resp->fatal && !has_answers(resp))
		strix_qp_schedule(qp);
}

static enum strix_step send_packet(struct strix_qp *qp, struct strix_answer *answer,
				   struct strix_builder *builder)
{
	struct strix_responder *resp = &qp->resp;
	struct strix_outgoing out = {
		.hdr = strix_qp_header(qp, STRIX_OP_RESPONSE, answer->psn),
		.payload = &qp->dev->from,
	};
	int sent;

	out.hdr.offset = cpu_to_le32(answer->offset);
	out.hdr.total = cpu_to_le32(answer->length);
	if (answer->atomic)
		strix_cursor_flat(out.payload, &answer->addr, sizeof(answer->addr));
	else if (!strix_cursor_remote(out.payload, &qp->ibqp, answer->rkey,
				      answer->addr + answer->offset,
				      min(answer->length - answer->offset, STRIX_RUN_BYTES),
				      IB_ACCESS_REMOTE_READ))
		return lose_access(qp, answer->psn);
	if (may_lend(out.payload, answer))
		out.loan = strix_loan_if_worthwhile(qp->dev, &resp->loan, answer->length);

	sent = strix_emit(qp->dev, builder, &out);
	if (sent < 0)
		return STRIX_STEP_FULL;
	strix_detour_advance(&resp->detour, sent);
	advance(qp, answer, sent);
	return STRIX_STEP_DONE;
}

static enum strix_step send_answer(struct strix_qp *qp, struct strix_builder *builder)
{
	struct strix_answer *answer = answer_at(&qp->resp, qp->resp.answer_tail);
	enum strix_step step = STRIX_STEP_IDLE;

	if (strix_offer_pending(qp->dev->peer, &qp->resp.source))
		return look_ahead(qp, builder);
	if (strix_offer_possible(qp->dev->peer))
		step = offer(qp, answer, answer->offset, builder);
	return step == STRIX_STEP_IDLE ? send_packet(qp, answer, builder) : step;
}

/* If both are due, the RNR goes first: the other ACK announces a receive that came after it. */
static enum strix_step send_ack(struct strix_qp *qp, struct strix_builder *builder)
{
	struct strix_responder *resp = &qp->resp;
	struct strix_outgoing out = { .hdr = strix_qp_header(qp, STRIX_OP_ACK, resp->psn) };
	bool *due = resp->rnr_due ? &resp->rnr_due : &resp->ack_due;

	if (resp->rnr_due) {
		out.hdr.verdict = STRIX_VERDICT_RNR;
		out.hdr.attempt = resp->refused_attempt;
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
enum strix_step strix_answerer_step(struct strix_qp *qp, struct strix_builder *builder)
{
	struct strix_responder *resp = &qp->resp;

	/* Ending withdraws what is lent, so the earlier READs must have arrived first. */
	if (resp->fatal && !has_answers(resp)) {
		if (!builder && !resp->loan.claims)
			end_connection(qp);
		return STRIX_STEP_IDLE;
	}
	if (qp->address.local != !builder)
		return STRIX_STEP_IDLE;

	if (resp->rnr_due || resp->ack_due)
		return send_ack(qp, builder);
	return has_answers(resp) ? send_answer(qp, builder) : STRIX_STEP_IDLE;
}

static struct strix_qp *source_qp(struct strix_source *source)
{
	return container_of(source, struct strix_qp, resp.source);
}

static bool fill(struct strix_source *source, struct strix_builder *builder)
{
	enum strix_step step;

	do {
		step = strix_answerer_step(source_qp(source), builder);
	} while (step == STRIX_STEP_DONE);
	return step == STRIX_STEP_FULL;
}

static void returned(struct strix_source *source)
{
	struct strix_qp *qp = source_qp(source);

	if (qp->resp.fatal || qp->state == IB_QPS_ERR)
		strix_qp_schedule(qp);
}

static void recalled(struct strix_source *source)
{
	strix_qp_fail(source_qp(source), IB_EVENT_QP_ACCESS_ERR);
}

static void settled(struct strix_source *source, const void *label, u32 placed)
{
	struct strix_qp *qp = source_qp(source);
	struct strix_answer *answer = answer_at(&qp->resp, qp->resp.answer_tail);

	if (has_answers(&qp->resp) && strix_direct_is_at(label, answer->psn, answer->offset)) {
		strix_direct_settled(qp->dev, &qp->resp.detour, placed,
				     answer->length - answer->offset);
		advance(qp, answer, placed);
	}
	strix_answerer_wake(qp);
}

const struct strix_source_ops strix_answerer_ops = {
	.fill = fill,
	.returned = returned,
	.recalled = recalled,
	.settled = settled,
};
