// SPDX-License-Identifier: GPL-2.0
/*
 * Asks the other host's own Thunderbolt driver for the state of its port. That
 * needs nothing of ours over there, so it tells a hung controller from a peer
 * that has merely unloaded us. A hung controller reports no unplugging either,
 * so its cable would otherwise look healthy for ever.
 *
 * Asking for its UUID would restart a discovery that has failed there. The peer
 * may then try to bond the lanes again for ever, and log each of our refusals.
 */
#include "link/xdomain.h"

#define STATUS_REQUEST	15
#define PINGS		3
#define PING_MS		300

struct discovery_header {
	u32 route_hi;
	u32 route_lo;
	u32 words;		/* that follow this one */
	uuid_t protocol;
	u32 type;
};

/* Returns 0 if the peer answers, and -EBUSY if the core is talking to it. */
int strix_xdomain_ping(struct tb_xdomain *xd)
{
	struct discovery_header answer, request = {
		.route_hi = upper_32_bits(xd->route),
		.route_lo = lower_32_bits(xd->route),
		.words = (sizeof(request) - offsetof(struct discovery_header, protocol)) / 4,
		.protocol = UUID_INIT(0xb638d70e, 0x42ff, 0x40bb,
				      0x97, 0xc2, 0x90, 0xe2, 0xc0, 0xb2, 0xff, 0x07),
		.type = STATUS_REQUEST,
	};

	if (READ_ONCE(xd->is_unplugged))
		return -ENODEV;
	/* The core pairs answers with requests by route alone, so we could take one of its. */
	if (work_busy(&xd->state_work.work) & WORK_BUSY_RUNNING)
		return -EBUSY;
	return tb_xdomain_request(xd, &request, sizeof(request), TB_CFG_PKG_XDOMAIN_REQ, &answer,
				  sizeof(answer), TB_CFG_PKG_XDOMAIN_RESP, PING_MS);
}

bool strix_xdomain_is_silent(struct tb_xdomain *xd)
{
	for (u32 i = 0; i < PINGS; i++)
		if (work_busy(&xd->state_work.work) || strix_xdomain_ping(xd) != -ETIMEDOUT)
			return false;
	return true;
}
