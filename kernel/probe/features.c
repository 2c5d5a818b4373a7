// SPDX-License-Identifier: GPL-2.0
/*
 * Compiled once, for its diagnostics. Each #line names a feature, which the
 * kernel has if the code after it draws no complaint.
 */
#include <linux/crc32.h>
#include <linux/module.h>
#include <linux/thunderbolt.h>
#include <rdma/ib_verbs.h>

#define OPS	((const struct ib_device_ops *)0)
#define RING	((struct tb_ring *)0)
#define DRIVER	((struct tb_service_driver *)0)

#line 1 "STRIX_HAVE_A_WORKING_COMPILER"
static_assert(sizeof(OPS->query_device));

#line 1 "STRIX_HAVE_PROBE_WITHOUT_ID"
static_assert(sizeof(DRIVER->probe(NULL)));

#line 1 "STRIX_HAVE_DMAH"
static_assert(sizeof(OPS->reg_user_mr(NULL, 0, 0, 0, 0, NULL, NULL)));

#line 1 "STRIX_HAVE_RESIZE_USER_CQ"
static_assert(sizeof(OPS->resize_user_cq));

#line 1 "STRIX_HAVE_REPORT_PORT_EVENT"
static_assert(sizeof(OPS->report_port_event));

#line 1 "STRIX_HAVE_QUERY_PORT_SPEED"
static_assert(sizeof(OPS->query_port_speed));

#line 1 "STRIX_HAVE_SPEED_CHANGE_EVENT"
static_assert(sizeof(IB_EVENT_DEVICE_SPEED_CHANGE));

#line 1 "STRIX_HAVE_SERVICE_PROPERTIES"
static_assert(sizeof(typeof(tb_service_properties_changed) *));

#line 1 "STRIX_HAVE_RING_BATCHING"
static_assert(sizeof(tb_ring_tx_more(NULL, NULL) + tb_ring_rx_more(NULL, NULL)) +
	      sizeof(typeof(tb_ring_notify) *) + sizeof(typeof(tb_ring_tx_more) *));

#line 1 "STRIX_HAVE_RING_POLL_PENDING"
static_assert(sizeof(typeof(tb_ring_poll_pending) *));

#line 1 "STRIX_HAVE_RING_LAYOUT"
static_assert(sizeof(RING->descriptors) + sizeof(RING->head) + sizeof(RING->tail) +
	      sizeof(RING->in_flight));

#line 1 "STRIX_HAVE_CRC32C_LE"
static_assert(sizeof(typeof(__crc32c_le) *));

#line 1 "STRIX_HAVE_HRTIMER_SETUP"
static_assert(sizeof(typeof(hrtimer_setup) *));

/* Older kernels turn the name into a string themselves, and would import the quotes too. */
#undef MODULE_INFO
#define MODULE_INFO(tag, text) static_assert(sizeof(text) == sizeof("DMA_BUF"), #tag)
#line 1 "STRIX_HAVE_STRING_NAMESPACES"
MODULE_IMPORT_NS("DMA_BUF");

/* Unless this fails, the compiler gave up early and its silence means nothing. */
#line 1 "STRIX_HAVE_THE_IMPOSSIBLE"
static_assert(0);
