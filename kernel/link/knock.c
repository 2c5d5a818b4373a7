// SPDX-License-Identifier: GPL-2.0
/*
 * Asks the other host's own Thunderbolt driver for its UUID. That needs nothing
 * of ours over there, so it tells a hung controller from a peer that has merely
 * unloaded us. A hung controller reports no unplugging either, so its cable
 * would otherwise look healthy for ever.
 */
#include "link/knock.h"

#define UUID_REQUEST	12
#define KNOCKS		3
#define KNOCK_MS	300

struct discovery_header {
	u32 route_hi;
	u32 route_lo;
	u32 words;		/* that follow this one */
	uuid_t protocol;
	u32 type;
};

/* The domain must be kept from going away. */
bool strix_knock_unanswered(struct tb_xdomain *xd)
{
	struct discovery_header answer, request = {
		.route_hi = upper_32_bits(xd->route),
		.route_lo = lower_32_bits(xd->route),
		.words = (sizeof(request) - offsetof(struct discovery_header, protocol)) / 4,
		.protocol = UUID_INIT(0xb638d70e, 0x42ff, 0x40bb,
				      0x97, 0xc2, 0x90, 0xe2, 0xc0, 0xb2, 0xff, 0x07),
		.type = UUID_REQUEST,
	};

	for (u32 i = 0; i < KNOCKS; i++) {
		/* The core pairs answers with requests by route alone, so we could take one of its. */
		if (READ_ONCE(xd->is_unplugged) || work_busy(&xd->state_work.work) ||
		    tb_xdomain_request(xd, &request, sizeof(request), TB_CFG_PKG_XDOMAIN_REQ, &answer,
				       sizeof(answer), TB_CFG_PKG_XDOMAIN_RESP,
				       KNOCK_MS) != -ETIMEDOUT)
			return false;
	}
	return true;
}
