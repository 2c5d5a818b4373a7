/* SPDX-License-Identifier: GPL-2.0 */
/* What each kind of work request is, and whether one from a shared queue makes sense. Pure. */
#ifndef STRIX_VERBS_REQUEST_H
#define STRIX_VERBS_REQUEST_H

#include "uapi/strix_rdma.h"
#include "verbs/packet.h"

/* The uAPI's values, which are libibverbs's and the RDMA core's. */
enum strix_wr {
	STRIX_WR_WRITE,
	STRIX_WR_WRITE_IMM,
	STRIX_WR_SEND,
	STRIX_WR_SEND_IMM,
	STRIX_WR_READ,
	STRIX_WR_COMPARE_SWAP,
	STRIX_WR_FETCH_ADD,
	STRIX_WR_LOCAL_INV,
	STRIX_WR_BIND_MW,
	STRIX_WR_SEND_INV,
	STRIX_WR_REG_MR = 0x20,		/* kernel clients only */
};

#define STRIX_SEND_FENCE	0x01
#define STRIX_SEND_SIGNALED	0x02
#define STRIX_SEND_SOLICITED	0x04
#define STRIX_SEND_INLINE	0x08
#define STRIX_SEND_FLAGS	0x0f

enum strix_service_type {
	STRIX_RC = 1,
	STRIX_UC = 2,
	STRIX_UD = 4,
};

struct strix_request_kind {
	u8 services;	/* that allow it; 0 for an unknown opcode */
	u8 op;		/* 0 if it acts on this host alone */
	u8 packet_flags;
	bool has_response;	/* a response brings bytes back into its SGEs */
};

static inline struct strix_request_kind strix_request_kind(u8 opcode)
{
	const u8 connected = STRIX_RC | STRIX_UC, all = connected | STRIX_UD;
	struct strix_request_kind kind = { 0, 0, 0, false };

	switch (opcode) {
	case STRIX_WR_WRITE:
	case STRIX_WR_WRITE_IMM:
		kind.services = connected;
		kind.op = STRIX_OP_WRITE;
		kind.packet_flags = opcode == STRIX_WR_WRITE_IMM ? STRIX_PACKET_IMM : 0;
		break;
	case STRIX_WR_SEND:
	case STRIX_WR_SEND_IMM:
		kind.services = all;
		kind.op = STRIX_OP_SEND;
		kind.packet_flags = opcode == STRIX_WR_SEND_IMM ? STRIX_PACKET_IMM : 0;
		break;
	case STRIX_WR_SEND_INV:
		kind.services = connected;
		kind.op = STRIX_OP_SEND;
		kind.packet_flags = STRIX_PACKET_INV;
		break;
	case STRIX_WR_READ:
	case STRIX_WR_COMPARE_SWAP:
	case STRIX_WR_FETCH_ADD:
		kind.services = STRIX_RC;
		kind.op = (u8)(STRIX_OP_READ + opcode - STRIX_WR_READ);
		kind.has_response = true;
		break;
	case STRIX_WR_LOCAL_INV:
	case STRIX_WR_BIND_MW:
	case STRIX_WR_REG_MR:
		kind.services = connected;
		break;
	default:
		break;
	}
	return kind;
}

struct strix_send_limits {
	u32 max_sge;
	u32 max_inline;
	enum strix_service_type service;
	bool kernel;
};

/* Checks an entry's fixed part. Only then may its SGEs or inline bytes be read. */
static inline bool strix_request_valid(const struct strix_abi_send *wr,
				       const struct strix_send_limits *limits)
{
	struct strix_request_kind kind = strix_request_kind(wr->opcode);

	if (!(kind.services & limits->service) || (wr->flags & ~STRIX_SEND_FLAGS) ||
	    (wr->opcode == STRIX_WR_REG_MR && !limits->kernel))
		return false;
	if (!kind.op)
		return !wr->num_sge && !wr->inline_length;
	if (wr->flags & STRIX_SEND_INLINE)
		return !kind.has_response && !wr->num_sge &&
		       wr->inline_length <= limits->max_inline;
	return !wr->inline_length && wr->num_sge <= limits->max_sge;
}

static inline u64 strix_sges_length(const struct strix_abi_sge *sge, u32 count)
{
	u64 length = 0;

	for (u32 i = 0; i < count; i++)
		length += sge[i].length;
	return length;
}

/* Is @length one that a valid request of this kind may have? */
static inline bool strix_request_length_valid(u8 opcode, enum strix_service_type service,
					      u64 length)
{
	if (opcode == STRIX_WR_COMPARE_SWAP || opcode == STRIX_WR_FETCH_ADD)
		return length == sizeof(u64);
	return length <= (service == STRIX_UD ? STRIX_MAX_DATAGRAM : STRIX_MAX_MESSAGE);
}

#endif
