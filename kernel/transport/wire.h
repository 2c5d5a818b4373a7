/* SPDX-License-Identifier: GPL-2.0 */
/* The frames of a session. docs/protocol.md explains them. */
#ifndef STRIX_TRANSPORT_WIRE_H
#define STRIX_TRANSPORT_WIRE_H

#include "link/frame.h"

#define STRIX_LINKS		2U
#define STRIX_LANES		(STRIX_LINKS * STRIX_LINK_LANES)

/* Descriptors per ring. A ring holds one frame fewer. */
#define STRIX_TX_RING		128U
#define STRIX_RX_RING		256U

/* The transport's part of a hello's private data, which comes first. */
struct strix_peer_data {
	__le64 nonce;
	__le64 echo;
	__le32 epoch;
	/* Raised by one to pause a lane's frames, and again to resume them: odd means paused. */
	u8 pause[STRIX_LINK_LANES];
	u8 pause_ack[STRIX_LINK_LANES];	/* the receiver's @pause, once no frame is left to go */
};

/*
 * A sender has at most this much unacknowledged, so a receiver can always hold
 * it. It keeps four lanes busy through two round trips, as a loss needs.
 */
#define STRIX_WINDOW_RUNS	256U
#define STRIX_WINDOW_FRAMES	1024U

#define STRIX_RUN_DATA_FRAMES	16U	/* data frames in a run, at most */
#define STRIX_SACK_WORDS	(STRIX_WINDOW_RUNS / 64)

enum strix_header_type {
	STRIX_HEADER_STATUS = 1,	/* only reports; also a trailer or a probe */
	STRIX_HEADER_RUN = 2,
	STRIX_HEADER_ECHO = 3,		/* a status, sent from an unaligned buffer */
};

#define STRIX_HEADER_ACK_NOW	0x01	/* report once this run has arrived */
#define STRIX_HEADER_PROBE	0x02	/* report now, on every lane */
#define STRIX_HEADER_RESERVED	0x04	/* this lane is kept for DDP, so post few buffers */
#define STRIX_HEADER_DIRECT	0x08	/* the sender's host wants direct placement */
#define STRIX_HEADER_FLAGS	0x0f

/* An echo's body is long enough to span several of the cable's 256-byte packets. */
#define STRIX_ECHO_BYTES	701U

static inline u8 strix_echo_byte(u32 offset)
{
	return (u8)(offset * 37 + (offset >> 8));
}

struct strix_lane_report {
	__le32 seen;	/* every frame before this count has arrived or is lost */
	__le32 limit;	/* frames before this count will find a buffer */
};

struct strix_header {
	__le32 session;
	__le32 count;		/* frames sent on this lane before this one */
	u8 type;
	u8 flags;
	u8 lane;		/* the sender's number for this lane */
	u8 data_frames;		/* data frames that follow */
	__le32 seq;
	__le32 data_bytes;
	__le16 length;		/* of the body that follows in this frame */

	/* What the sender has received. Lanes go by the numbers that the other host gave them. */
	u8 reported;		/* mask of the valid entries of @lanes */
	u8 echoed;		/* mask of the lanes whose echo arrived intact */
	__le32 ack;		/* every run before this has been delivered */
	u8 ddp_busy;		/* mask of the lanes whose credit is not for runs */
	u8 ddp_aborted;		/* mask of the lanes whose credit should go on status frames */
	__le16 reserved;
	struct strix_lane_report lanes[STRIX_LANES];
	__le64 sack[STRIX_SACK_WORDS];	/* bit (seq % 256): that run waits for an earlier one */
};

#define STRIX_BODY_SIZE		(STRIX_FRAME_SIZE - (u32)sizeof(struct strix_header))

/* Upper-layer protocols (ULPs) go by number. The last is the transport's own. */
#define STRIX_ULPS		3
#define STRIX_ULP_DDP		(STRIX_ULPS - 1)

/*
 * A run's body is a series of packets, each padded to STRIX_PACKET_ALIGN. The
 * run's data frames continue the last one. A cancelled run is resent without
 * that packet, so its body may be empty.
 */
struct strix_packet_header {
	__le16 length;		/* in this frame, without this header and the padding */
	u8 ulp;
	u8 reserved[5];
};

#define STRIX_PACKET_ALIGN	8U

/* The room that a packet takes in a run's body. */
static inline u32 strix_packet_span(u32 length)
{
	return (u32)sizeof(struct strix_packet_header) +
	       ((length + STRIX_PACKET_ALIGN - 1) & ~(STRIX_PACKET_ALIGN - 1));
}

enum strix_ddp_op {
	STRIX_DDP_RTS = 1,		/* followed by the ULP's header */
	STRIX_DDP_CTS,
	STRIX_DDP_PLACED,
	STRIX_DDP_DECLINED,		/* or accepted and then aborted */
};

/* The least gives every lane some frames. The most bounds how long one QP has the lanes. */
#define STRIX_DDP_MIN		(16 * STRIX_FRAME_SIZE)
#define STRIX_DDP_MAX		(1024 * STRIX_FRAME_SIZE)

#define STRIX_DDP_ULP_HEADER_SIZE	40U

/* Lanes go by the numbers of the host that sends the RTS. */
struct strix_ddp_packet {
	u8 op;
	u8 lanes;
	__le16 page_offset;
	__le32 length;
	__le32 starts[STRIX_LANES];	/* the count at which each stripe begins */
};

/* What the transport counts. docs/sysfs.md describes each counter. */
struct strix_peer_stats {
	u64 tx_frames;
	u64 rx_frames;
	u64 retransmits;
	u64 probes;
	u64 lost_frames;
	u64 damaged_frames;
	u64 stale_frames;
	u64 bad_frames;
	u64 duplicate_runs;
	u64 zero_copy_bytes;
	u64 direct_bytes;
	u64 placed_bytes;
	u64 aborted_transfers;
	u64 bad_packets;
	u64 sessions;
	u64 ring_restarts;
	u64 map_failures;
	u64 unmapped_mrs;
};

struct strix_packet {
	void *data;
	u32 length;
	u8 ulp;
};

/* Parses the packet at @offset of a header frame, and moves past it. False if it is malformed. */
static inline bool strix_packet_next(const struct strix_frame *frame, u32 *offset,
				     struct strix_packet *packet)
{
	u8 *start = (u8 *)frame->data + *offset;
	struct strix_packet_header hdr;

	if (frame->length - *offset < sizeof(hdr))
		return false;
	memcpy(&hdr, start, sizeof(hdr));
	packet->data = start + sizeof(hdr);
	packet->length = le16_to_cpu(hdr.length);
	packet->ulp = hdr.ulp;
	if (hdr.ulp >= STRIX_ULPS ||
	    strix_packet_span(packet->length) > frame->length - *offset)
		return false;
	*offset += strix_packet_span(packet->length);
	return true;
}

#endif
