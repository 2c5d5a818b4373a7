/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The handshake of one link. There is one message, the hello, and it states
 * everything about its sender. Each host repeats its hello until the other has
 * acknowledged the current one, so loss, duplication and reordering need no
 * cases of their own, and neither host leads.
 *
 * Paired hosts sign each hello with their secret. A peer is proven by a signed
 * hello that acknowledges one which we sent after first seeing its nonce, so a
 * recording proves nothing. Until then it gets only an introduction.
 */
#ifndef STRIX_LINK_HANDSHAKE_H
#define STRIX_LINK_HANDSHAKE_H

#include "link/frame.h"

#define STRIX_HELLO_RETRY_NS		(100 * NSEC_PER_MSEC)
#define STRIX_HELLO_SLOW_RETRY_NS	(400 * NSEC_PER_MSEC)
#define STRIX_HELLO_KEEPALIVE_NS	(2000ULL * NSEC_PER_MSEC)
#define STRIX_HELLO_OVERDUE_NS		(2500ULL * NSEC_PER_MSEC)

#define STRIX_HELLO_ASK		0x01	/* answer at once */
#define STRIX_HELLO_BYE		0x02	/* send no more frames: the rings are going */
#define STRIX_HELLO_SIGNED	0x04	/* the sender has a secret for the receiver */
#define STRIX_HELLO_INTRODUCTION 0x08	/* after the name, @private_data has only a public key */

struct strix_hello {
	/* These four keep their places in every wire version. */
	__le16 version;
	u8 flags;
	u8 rings;
	u8 host_id[STRIX_HOST_ID_SIZE];

	__le32 seq;
	__le64 nonce;			/* new whenever the sender's rings restart */
	__le64 echo;			/* the receiver's nonce, as last seen */
	__le32 ack;			/* the receiver's seq, as last seen */
	__le16 hops[STRIX_LINK_LANES];	/* the HopIDs that the sender transmits on */
	u8 ready;			/* lanes with RX buffers posted and their paths enabled */
	u8 named;			/* @private_data begins with the link's name */
	u8 reserved[6];
	u8 private_data[STRIX_PRIVATE_SIZE];
	__le64 signature;		/* a MAC of all before it */
};

enum strix_hello_event {
	STRIX_HELLO_IGNORED,
	STRIX_HELLO_FRESH,
	STRIX_HELLO_RESTARTED,	/* what the peer said before no longer holds */
};

struct strix_handshake {
	struct strix_hello self;	/* the caller keeps its statements current */
	struct strix_hello peer;	/* valid while @heard; no private data unless @proven */
	struct strix_hello stated;	/* @self when it was last sent */
	u8 public_key[STRIX_PUBLIC_KEY_SIZE];	/* the caller keeps this current too */
	u8 peer_public_key[STRIX_PUBLIC_KEY_SIZE];
	u64 heard_at;
	u64 proven_at;			/* when a hello last had a proof */
	u64 sent_at;
	u32 seq;
	u32 unanswered;			/* hellos sent since the last acknowledgment */
	u32 wanted_ack;
	u32 ping_seq;			/* the last seq whose answer is wanted at once */
	u32 challenge;			/* the seq that a proof must acknowledge */
	u16 peer_version;
	bool heard;
	bool proven;
	bool send_now;
};

void strix_handshake_init(struct strix_handshake *hs, const u8 *host_id, u64 nonce);
enum strix_hello_event strix_handshake_receive(struct strix_handshake *hs, const void *data,
					       size_t length, bool authentic, u64 now);
bool strix_handshake_compose(struct strix_handshake *hs, u64 now, struct strix_hello *out);
void strix_handshake_ping(struct strix_handshake *hs);
u64 strix_handshake_deadline(const struct strix_handshake *hs);
bool strix_handshake_confirmed(const struct strix_handshake *hs);
bool strix_handshake_present(const struct strix_handshake *hs, u64 now);
bool strix_handshake_answered(const struct strix_handshake *hs);
bool strix_handshake_refused(const struct strix_handshake *hs);
bool strix_handshake_is_clone(const struct strix_handshake *hs);
u32 strix_handshake_lanes(const struct strix_handshake *hs, u64 now);

#endif
