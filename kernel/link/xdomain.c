// SPDX-License-Identifier: GPL-2.0
/*
 * Asks the other host's own Thunderbolt driver for its UUID. That needs nothing
 * of ours over there, so it tells a hung controller from a peer that has merely
 * unloaded us. A hung controller reports no unplugging either, so its cable
 * would otherwise look healthy for ever.
 */
#include "link/xdomain.h"

#define CHANGED_REQUEST	5
#define UUID_REQUEST	12
#define PINGS		3
#define PING_MS		300

struct discovery_header {
	u32 route_hi;
	u32 route_lo;
	u32 words;		/* that follow this one */
	uuid_t protocol;
	u32 type;
};

struct discovery_request {
	struct discovery_header header;
	uuid_t sender;		/* only in a CHANGED_REQUEST */
};

static int ask(struct tb_xdomain *xd, u32 type, size_t size)
{
	struct discovery_request request = {
		.header = {
			.route_hi = upper_32_bits(xd->route),
			.route_lo = lower_32_bits(xd->route),
			.words = (size - offsetof(struct discovery_header, protocol)) / 4,
			.protocol = UUID_INIT(0xb638d70e, 0x42ff, 0x40bb,
					      0x97, 0xc2, 0x90, 0xe2, 0xc0, 0xb2, 0xff, 0x07),
			.type = type,
		},
		.sender = *xd->local_uuid,
	};
	struct discovery_header answer;

	if (READ_ONCE(xd->is_unplugged))
		return -ENODEV;
	/* The core pairs answers with requests by route alone, so we could take one of its. */
	if (work_busy(&xd->state_work.work) & WORK_BUSY_RUNNING)
		return -EBUSY;
	return tb_xdomain_request(xd, &request, size, TB_CFG_PKG_XDOMAIN_REQ, &answer,
				  sizeof(answer), TB_CFG_PKG_XDOMAIN_RESP, PING_MS);
}

/* Returns 0 if the peer answers. If its driver has given up discovering us, it starts again. */
int strix_xdomain_ping(struct tb_xdomain *xd)
{
	return ask(xd, UUID_REQUEST, sizeof(struct discovery_header));
}

/* Has the peer read our properties again. The core asks that only of peers that it has listed. */
void strix_xdomain_properties_changed(struct tb_xdomain *xd)
{
	ask(xd, CHANGED_REQUEST, sizeof(struct discovery_request));
}

bool strix_xdomain_is_silent(struct tb_xdomain *xd)
{
	for (u32 i = 0; i < PINGS; i++)
		if (work_busy(&xd->state_work.work) || strix_xdomain_ping(xd) != -ETIMEDOUT)
			return false;
	return true;
}
