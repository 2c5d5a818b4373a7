// SPDX-License-Identifier: GPL-2.0
/* Sends one packet, and chooses how its payload travels. */
#include "verbs/dispatch.h"
#include "verbs/mr.h"

/* Up to here a payload is split over header frames, which takes fewer frames than a run. */
#define INLINE_MAX	(2 * (STRIX_PACKET_INLINE - sizeof(struct strix_verbs_header)))
#define SPLIT_MIN	256U

struct strix_zc *strix_zc_if_worthwhile(struct strix_verbs *dev, struct strix_zc *zc,
					u32 message_length)
{
	if (message_length < STRIX_ZERO_COPY_MIN || !strix_peer_uses_zero_copy(dev->peer))
		return NULL;
	return zc;
}

static u32 prefix_length(const struct strix_outgoing *out)
{
	BUILD_BUG_ON(offsetof(struct strix_outgoing, route) != sizeof(out->hdr));
	return sizeof(out->hdr) + out->extra;
}

/* A loopback packet is a list of the sender's pieces, so its bytes are copied only once. */
static u32 emit_local(struct strix_verbs *dev, struct strix_outgoing *out, u32 left)
{
	struct kvec *vec = dev->frags;
	struct strix_reader packet = { .vec = vec, .left = prefix_length(out) };
	u32 length = 0;

	vec[0] = (struct kvec){ out, packet.left };
	for (u32 i = 1; i < ARRAY_SIZE(dev->frags) && length < left; i++) {
		struct strix_fragment frag = strix_sge_iter_peek(out->payload, left - length);

		vec[i] = (struct kvec){ frag.data, frag.length };
		strix_sge_iter_skip(out->payload, frag.length);
		length += frag.length;
	}
	packet.left += length;
	dev->stats.loopback_bytes += length;
	strix_dispatch_packet(dev, &packet, true);
	return length;
}

static u32 emit_zero_copy(struct strix_builder *builder, struct strix_outgoing *out)
{
	u32 length = 0;

	while (out->payload->left) {
		struct strix_fragment frag = strix_sge_iter_peek(out->payload, STRIX_FRAME_SIZE);

		if (!frag.region ||
		    !strix_builder_add_page(builder, out->zc, frag.region, frag.index,
					    offset_in_page(frag.data), frag.length))
			break;
		strix_sge_iter_skip(out->payload, frag.length);
		length += frag.length;
	}
	return length;
}

static u32 emit_data_frames(struct strix_builder *builder, struct strix_outgoing *out)
{
	struct strix_sge_iter *payload = out->payload;
	u32 length = payload->left;

	if (out->zc && strix_sge_iter_peek(payload, 1).region)
		return emit_zero_copy(builder, out);
	while (payload->left) {
		u32 frame = min(payload->left, STRIX_FRAME_SIZE);

		strix_sge_iter_read(payload, strix_builder_data_frame(builder, frame), frame);
	}
	return length;
}

static int emit_remote(struct strix_builder *builder, struct strix_outgoing *out, u32 left)
{
	u32 prefix = prefix_length(out), room = strix_builder_room(builder);
	bool data_frames = prefix + left > STRIX_PACKET_INLINE && (out->whole || left > INLINE_MAX);
	u32 length = 0;
	void *packet;

	if (room < prefix || (data_frames && !strix_builder_is_bulk(builder)))
		return -ENOSPC;
	if (!data_frames) {
		length = min(left, room - prefix);
		/* Splitting what would fit in one frame saves nothing. */
		if (length < left && (prefix + left <= STRIX_PACKET_INLINE || length < SPLIT_MIN))
			return -ENOSPC;
	}

	packet = strix_builder_packet(builder, STRIX_ULP_VERBS, prefix + length);
	unsafe_memcpy(packet, out, prefix, "the header and what follows it");
	if (data_frames)
		return emit_data_frames(builder, out);
	strix_sge_iter_read(out->payload, packet + prefix, length);
	return length;
}

/*
 * Sends into @builder, or without one to this device. The payload is at most
 * STRIX_RUN_BYTES. Returns how much of it went, or -ENOSPC if the run is full.
 */
int strix_emit(struct strix_verbs *dev, struct strix_builder *builder, struct strix_outgoing *out)
{
	u32 left = out->payload ? out->payload->left : 0;
	int length;

	if (!builder)
		return emit_local(dev, out, left);

	length = emit_remote(builder, out, left);
	if (length >= 0) {
		dev->stats.tx_packets++;
		dev->stats.tx_multicast += strix_verbs_header_multicast(&out->hdr);
		dev->stats.tx_bytes += length;
	}
	return length;
}
