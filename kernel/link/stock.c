// SPDX-License-Identifier: GPL-2.0
/*
 * Every use of the stock driver beyond its exported functions, each with its
 * reason: the rings, the control channel, and the core's discovery of the other
 * host. No other file touches a register.
 */
#include <linux/bitfield.h>
#include <linux/delay.h>
#include <linux/export.h>
#include <linux/interrupt.h>
#include <linux/io.h>
#include <linux/sizes.h>
#include <linux/slab.h>

#include "compat.h"
#include "link/stock.h"

/* SOF 0 makes the controller deliver a long frame in damaged pieces. */
#define TAG_START	1
#define TAG_HEADER	2
#define TAG_DATA	3

/* The tags that an RX ring takes, as its register has them. */
#define TAG_MASKS(sof, eof)	((sof) << 16 | (eof))
#define OWN_MASKS		TAG_MASKS(BIT(TAG_START), BIT(TAG_HEADER) | BIT(TAG_DATA))
#define THUNDERBOLT_NET_MASKS	TAG_MASKS(BIT(1), BIT(2))

/* Of the core's discovery. The states are private, but a new peer starts with the first. */
#define FIRST_STATE	0
#define STATUS_REQUEST	15
#define LAST_ADAPTER	63
#define PINGS		3
#define PING_MS		300

/* The host interface's registers and descriptors, as the USB4 specification lays them out. */
#define REG_TX_INDICES(hop)	(0x00008 + 16 * (hop))	/* we own the upper half */
#define REG_RX_INDICES(hop)	(0x08008 + 16 * (hop))	/* and here the lower */
#define REG_RX_TAG_MASKS(hop)	(0x29804 + 32 * (hop))
#define REG_INTERRUPT_CLEAR(bit) (0x37808 + (bit) / 32 * 4)
#define REG_INTERRUPT_MASK(bit)	(0x38200 + (bit) / 32 * 4)
#define REG_INTERRUPT_MASK_CLEAR(bit) (0x38208 + (bit) / 32 * 4)
#define DESC_LENGTH		GENMASK(11, 0)		/* 0 stands for a full frame */
#define DESC_EOF		GENMASK(15, 12)
#define DESC_SOF		GENMASK(19, 16)
#define DESC_FLAGS		GENMASK(31, 20)

/* Wide enough for all that users may map, but far from the untried top of the address space. */
#define DMA_BITS	44

#define CONTROL_FRAMES	(PAGE_SIZE / TB_FRAME_SIZE)
#define CONTROL_WAIT_MS	100

struct descriptor {
	__le64 address;
	__le32 control;
	__le32 time;
};

struct strix_control {
	struct tb_ring *ring;
	__be32 (*words)[TB_FRAME_SIZE / sizeof(u32)];
	dma_addr_t dma;
	u32 next;
	struct ring_frame frames[CONTROL_FRAMES];
};

struct strix_ring {
	struct tb_ring *ring;
	struct napi_struct *napi;	/* scheduled by the interrupt; NULL unless it runs */
	u32 mask;
	u32 posted;
	u32 notified;			/* of those, the ones that the controller knows of */
	u32 done;
	bool running;			/* the core has not refused its last start */
	bool masked;			/* set by the interrupt too */
	struct ring_frame frames[];	/* for the exported calls */
};

static DEFINE_MUTEX(create_mutex);

/* Hard interrupt, under the core's locks. The core has just masked the ring. */
static void ring_interrupted(void *data)
{
	struct strix_ring *ring = data;
	struct napi_struct *napi = READ_ONCE(ring->napi);

	WRITE_ONCE(ring->masked, true);
	if (napi)
		napi_schedule(napi);
}

/* Asking the core for a ring that it does not have puts a warning in the log. */
static bool has_free_ring(struct tb_nhi *nhi, struct tb_ring *const *rings)
{
	for (u32 hop = 1; hop < nhi->hop_count; hop++)
		if (!READ_ONCE(rings[hop]))
			return true;
	return false;
}

bool strix_lane_available(struct tb_xdomain *xd)
{
	struct tb_nhi *nhi = xd->tb->nhi;

	return has_free_ring(nhi, nhi->tx_rings) && has_free_ring(nhi, nhi->rx_rings);
}
EXPORT_SYMBOL_GPL(strix_lane_available);

/*
 * AMD's controller can hang a TX ring that is started again without a reset of
 * the whole interface, and only the core could make one. Stopping a ring leaves
 * its masks in place, so they tell who has run it last since a reset.
 */
static u32 last_masks(struct tb_nhi *nhi, u32 hop)
{
	return ioread32(nhi->iobase + REG_RX_TAG_MASKS(hop));
}

/* The last of the free ring pairs that thunderbolt-net has run, or has not. 0 if there is none. */
static u32 free_hop(struct tb_nhi *nhi, bool run_by_net)
{
	u32 hop = nhi->hop_count;

	while (--hop)
		if (!READ_ONCE(nhi->tx_rings[hop]) && !READ_ONCE(nhi->rx_rings[hop]) &&
		    (last_masks(nhi, hop) == THUNDERBOLT_NET_MASKS) == run_by_net)
			break;
	return hop;
}

/*
 * Would a lane beside @first have to restart a ring of thunderbolt-net's, while
 * @first restarts none? Once it does too, a second lane adds no new kind of risk.
 */
bool strix_lane_is_safer_alone(const struct strix_lane *first)
{
	struct tb_nhi *nhi = first->rx->ring->nhi;
	u32 masks = last_masks(nhi, first->rx->ring->hop);

	return masks != OWN_MASKS && masks != THUNDERBOLT_NET_MASKS && free_hop(nhi, true) &&
	       !free_hop(nhi, false);
}

static struct strix_ring *ring_alloc(u32 size)
{
	struct strix_ring *ring = kvzalloc(struct_size(ring, frames,
						       STRIX_OWN_DESCRIPTORS ? 0 : size),
					   GFP_KERNEL);

	if (ring)
		ring->mask = size - 1;
	return ring;
}

static void ring_free(struct strix_ring **ring)
{
	if (*ring && (*ring)->ring)
		tb_ring_free((*ring)->ring);
	kvfree(*ring);
	*ring = NULL;
}

/* The rings must have stopped. */
void strix_lane_destroy(struct strix_lane *lane)
{
	ring_free(&lane->rx);
	ring_free(&lane->tx);
}
EXPORT_SYMBOL_GPL(strix_lane_destroy);

static bool take_rings(struct strix_lane *lane, struct tb_nhi *nhi, bool flow_control)
{
	u32 flags = RING_FLAG_FRAME | (flow_control ? RING_FLAG_E2E : 0);
	/* With -1 the core picks the first free one, which is what thunderbolt-net had. */
	int hop = free_hop(nhi, true) ? (int)free_hop(nhi, false) ?: -1 : -1;
	struct tb_ring *tx = tb_ring_alloc_tx(nhi, hop, lane->tx->mask + 1, flags);

	if (!tx)
		return false;
	/* The TX allocator takes no poll hook, but the interrupt code honours one. */
	tx->start_poll = ring_interrupted;
	tx->poll_data = lane->tx;
	lane->tx->ring = tx;
	lane->rx->ring = tb_ring_alloc_rx(nhi, hop, lane->rx->mask + 1, flags,
					  flow_control ? tx->hop : 0, BIT(TAG_START),
					  BIT(TAG_HEADER) | BIT(TAG_DATA), ring_interrupted,
					  lane->rx);
	return lane->rx->ring;
}

int strix_lane_create(struct strix_lane *lane, struct tb_xdomain *xd,
		      const struct strix_lane_config *config)
{
	/* Or two links could both see the last pair, and take half of it each. */
	guard(mutex)(&create_mutex);
	if (!strix_lane_available(xd))
		return -EBUSY;
	lane->tx = ring_alloc(config->tx_size);
	lane->rx = ring_alloc(config->rx_size);
	if (!lane->tx || !lane->rx || !take_rings(lane, xd->tb->nhi, config->flow_control)) {
		strix_lane_destroy(lane);
		return -ENOMEM;
	}
	lane->dev = tb_ring_dma_device(lane->tx->ring);
	/*
	 * A descriptor names one frame, so no segment is too long. The core maps
	 * no lists and leaves PCI's 64 KiB, which a dma-buf's exporter may exceed.
	 * With a limit near 4 GiB, the sum of two merged segments could overflow.
	 */
	dma_set_max_seg_size(lane->dev, SZ_2G);
	/* An IOMMU hands out addresses from the top of the mask once 32 bits run short. */
	dma_set_mask(lane->dev, DMA_BIT_MASK(DMA_BITS));
	return 0;
}
EXPORT_SYMBOL_GPL(strix_lane_create);

/* These two take HopIDs. They take the domain's lock, unless the cable is unplugged. */
int strix_lane_enable_paths(struct strix_lane *lane, struct tb_xdomain *xd, int out, int in)
{
	return tb_xdomain_enable_paths(xd, out, lane->tx->ring->hop, in, lane->rx->ring->hop);
}
EXPORT_SYMBOL_GPL(strix_lane_enable_paths);

void strix_lane_disable_paths(struct strix_lane *lane, struct tb_xdomain *xd, int out, int in)
{
	tb_xdomain_disable_paths(xd, out, lane->tx->ring->hop, in, lane->rx->ring->hop);
}
EXPORT_SYMBOL_GPL(strix_lane_disable_paths);

/*
 * A core that resets AMD's interface refuses to start a used ring until all data
 * rings have stopped. Not every core returns a result, but each marks the ring.
 * One that was refused takes descriptors, and completes none.
 */
void strix_ring_start(struct strix_ring *ring, struct napi_struct *napi)
{
	ring->posted = 0;
	ring->notified = 0;
	ring->done = 0;
	ring->masked = false;
	WRITE_ONCE(ring->napi, napi);
	tb_ring_start(ring->ring);
	WRITE_ONCE(ring->running, ring->ring->running);
}

bool strix_lane_is_running(const struct strix_lane *lane)
{
	return READ_ONCE(lane->tx->running) && READ_ONCE(lane->rx->running);
}
EXPORT_SYMBOL_GPL(strix_lane_is_running);

/* On return the controller has let go of every buffer that the ring held. */
void strix_ring_stop(struct strix_ring *ring)
{
	int irq = ring->ring->irq;

	WRITE_ONCE(ring->napi, NULL);
	if (!ring->running)
		return;

	/* The core warns on stopping a masked ring, and any interrupt would mask it again. */
	if (irq > 0)
		disable_irq(irq);
	tb_ring_poll_complete(ring->ring);
	tb_ring_stop(ring->ring);
	if (irq > 0)
		enable_irq(irq);

	/* The core's disabling write is posted. A read cannot pass it. */
	ioread32(ring->ring->nhi->iobase);
}

u32 strix_ring_pending(const struct strix_ring *ring)
{
	return ring->posted - ring->done;
}
EXPORT_SYMBOL_GPL(strix_ring_pending);

u32 strix_ring_completed(const struct strix_ring *ring)
{
	return ring->done;
}

static struct descriptor *descriptor_at(const struct strix_ring *ring, u32 count)
{
	return (struct descriptor *)strix_ring_descriptors(ring->ring) + (count & ring->mask);
}

/*
 * The core does nothing to a polled ring but start and stop it, so its
 * descriptors are ours to write. Its own calls never refill such a ring from
 * their software queue. Either way, the user keeps fewer than the ring's size pending.
 */
static void ring_post(struct strix_ring *ring, dma_addr_t dma, u32 length, u32 sof, u32 eof)
{
	if (STRIX_OWN_DESCRIPTORS) {
		*descriptor_at(ring, ring->posted) = (struct descriptor){
			.address = cpu_to_le64(dma),
			.control = cpu_to_le32(FIELD_PREP(DESC_LENGTH, length) |
					       FIELD_PREP(DESC_EOF, eof) | FIELD_PREP(DESC_SOF, sof) |
					       FIELD_PREP(DESC_FLAGS,
							  RING_DESC_POSTED | RING_DESC_INTERRUPT)),
		};
	} else {
		struct ring_frame *frame = &ring->frames[ring->posted & ring->mask];

		*frame = (struct ring_frame){ dma, .size = length, .sof = sof, .eof = eof };
		if (ring->ring->is_tx)
			tb_ring_tx_more(ring->ring, frame);
		else
			tb_ring_rx_more(ring->ring, frame);
	}
	WRITE_ONCE(ring->posted, ring->posted + 1);
}

/* Rings the doorbell for all that has been posted since the last time. */
void strix_ring_notify(struct strix_ring *ring)
{
	struct tb_ring *core = ring->ring;
	u32 index = ring->posted & ring->mask;

	if (ring->notified == ring->posted || !ring->running)
		return;
	ring->notified = ring->posted;
	if (!STRIX_OWN_DESCRIPTORS)
		tb_ring_notify(core);
	else if (core->is_tx)
		iowrite32(index << 16, core->nhi->iobase + REG_TX_INDICES(core->hop));
	else
		iowrite32(index, core->nhi->iobase + REG_RX_INDICES(core->hop));
}
EXPORT_SYMBOL_GPL(strix_ring_notify);

/* Without the lock too, and then only a hint. */
bool strix_ring_has_completion(const struct strix_ring *ring)
{
	u32 done = READ_ONCE(ring->done);

	if (done == READ_ONCE(ring->posted))
		return false;
	if (!STRIX_OWN_DESCRIPTORS)
		return tb_ring_poll_pending(ring->ring);
	return FIELD_GET(DESC_FLAGS, le32_to_cpu(READ_ONCE(descriptor_at(ring, done)->control))) &
	       RING_DESC_COMPLETED;
}

/* Retires the oldest descriptor, if the controller has finished with it. */
static bool ring_complete(struct strix_ring *ring, struct ring_frame *result)
{
	if (STRIX_OWN_DESCRIPTORS) {
		u32 control;

		if (!strix_ring_has_completion(ring))
			return false;
		control = le32_to_cpu(READ_ONCE(descriptor_at(ring, ring->done)->control));
		result->size = FIELD_GET(DESC_LENGTH, control);
		result->eof = FIELD_GET(DESC_EOF, control);
		result->flags = FIELD_GET(DESC_FLAGS, control);
	} else {
		const struct ring_frame *frame = tb_ring_poll(ring->ring);

		if (!frame)
			return false;
		*result = *frame;
	}
	/* The payload is read only after the descriptor that announces it. */
	dma_rmb();
	WRITE_ONCE(ring->done, ring->done + 1);
	return true;
}

void strix_lane_send(struct strix_lane *lane, dma_addr_t dma, u32 length,
		     enum strix_frame_kind kind)
{
	WRITE_ONCE(lane->tx_bytes, lane->tx_bytes + length);
	ring_post(lane->tx, dma, length % STRIX_FRAME_SIZE, TAG_START,
		  kind == STRIX_FRAME_DATA ? TAG_DATA : TAG_HEADER);
}
EXPORT_SYMBOL_GPL(strix_lane_send);

bool strix_lane_sent(struct strix_lane *lane)
{
	struct ring_frame done;

	return ring_complete(lane->tx, &done);
}
EXPORT_SYMBOL_GPL(strix_lane_sent);

void strix_lane_post_rx(struct strix_lane *lane, dma_addr_t dma)
{
	ring_post(lane->rx, dma, 0, 0, 0);
}
EXPORT_SYMBOL_GPL(strix_lane_post_rx);

/* If the oldest RX descriptor has been filled, retires it and sets @frame's length and kind. */
bool strix_lane_receive(struct strix_lane *lane, struct strix_frame *frame)
{
	struct ring_frame done;

	if (!ring_complete(lane->rx, &done))
		return false;
	frame->length = done.size ?: STRIX_FRAME_SIZE;
	WRITE_ONCE(lane->rx_bytes, lane->rx_bytes + frame->length);
	if (done.flags & (RING_DESC_CRC_ERROR | RING_DESC_BUFFER_OVERRUN))
		frame->kind = STRIX_FRAME_DAMAGED;
	else if (done.eof == TAG_HEADER)
		frame->kind = STRIX_FRAME_HEADER;
	else
		frame->kind = done.eof == TAG_DATA ? STRIX_FRAME_DATA : STRIX_FRAME_DAMAGED;
	return true;
}
EXPORT_SYMBOL_GPL(strix_lane_receive);

static u32 interrupt_bit(const struct tb_ring *ring)
{
	return ring->hop + (ring->is_tx ? 0 : ring->nhi->hop_count);
}

/*
 * The core masks a ring only when it interrupts, so a program that polls would
 * still take one interrupt for each message that follows a pause. Linux 7.4
 * keeps a copy of this register, so there that interrupt has to come.
 *
 * A read stalls the CPU for a trip to the controller, during which the answer may
 * arrive. So this makes the lone write with which the core disables a ring's
 * interrupt, except on the controllers with quirks, where the core does not.
 */
void strix_ring_mask(struct strix_ring *ring)
{
	struct tb_nhi *nhi = ring->ring->nhi;
	u32 bit = interrupt_bit(ring->ring);
	void __iomem *reg = nhi->iobase + REG_INTERRUPT_MASK(bit);

	if (!STRIX_OWN_DESCRIPTORS || READ_ONCE(ring->masked) || !ring->running)
		return;

	guard(spinlock_irqsave)(&nhi->lock);
	if (nhi->quirks)
		iowrite32(ioread32(reg) & ~BIT(bit % 32), reg);
	else
		iowrite32(BIT(bit % 32), nhi->iobase + REG_INTERRUPT_MASK_CLEAR(bit));
	WRITE_ONCE(ring->masked, true);
}

/* Returns true if a frame has completed meanwhile, for which no interrupt may come. */
bool strix_ring_unmask(struct strix_ring *ring)
{
	struct tb_nhi *nhi = ring->ring->nhi;
	u32 bit = interrupt_bit(ring->ring);

	if (!READ_ONCE(ring->masked))
		return false;
	WRITE_ONCE(ring->masked, false);
	/*
	 * Frames that were polled have left the ring's status set, and unmasking would
	 * interrupt for them. The core's handler makes this write too, but not on
	 * Intel's controllers, which are the ones with quirks.
	 */
	if (STRIX_OWN_DESCRIPTORS && !nhi->quirks)
		iowrite32(BIT(bit % 32), nhi->iobase + REG_INTERRUPT_CLEAR(bit));
	tb_ring_poll_complete(ring->ring);
	/* That write is posted, and a look at the descriptors could pass it. A read cannot. */
	ioread32(nhi->iobase);
	return strix_ring_has_completion(ring);
}

/* For a message of @size bytes, this header included. */
struct strix_xdomain_header strix_xdomain_header(struct tb_xdomain *xd, const uuid_t *protocol,
						 size_t size)
{
	return (struct strix_xdomain_header){
		.route_hi = upper_32_bits(xd->route),
		.route_lo = lower_32_bits(xd->route),
		.words = (size - offsetof(struct strix_xdomain_header, protocol)) / 4,
		.protocol = *protocol,
	};
}

/*
 * Each of the core's calls for sending queues a request, which any router's error
 * can complete. One that waits would hold up the next message, and take errors
 * that are meant for the connection manager. One that does not wait can be
 * completed twice, and used after it is freed. So our messages, which get no
 * reply, go straight into the control ring.
 */
struct strix_control *strix_control_create(struct tb_xdomain *xd)
{
	struct strix_control *control = kzalloc(sizeof(*control), GFP_KERNEL);

	if (!control)
		return NULL;
	control->ring = xd->tb->nhi->tx_rings[0];
	control->words = dma_alloc_coherent(tb_ring_dma_device(control->ring), PAGE_SIZE,
					    &control->dma, GFP_KERNEL);
	if (!control->words) {
		kfree(control);
		return NULL;
	}
	for (u32 i = 0; i < CONTROL_FRAMES; i++)
		INIT_LIST_HEAD(&control->frames[i].list);
	return control;
}

/* The core unlists a frame once it has left. A callback would keep this module from unloading. */
static bool control_frame_is_free(struct strix_control *control, u32 count)
{
	return list_empty_careful(&control->frames[count % CONTROL_FRAMES].list);
}

/* The message is dropped if the ring has stopped or does not move. */
void strix_control_send(struct strix_control *control, const void *message, size_t size)
{
	u32 i = control->next % CONTROL_FRAMES;
	struct ring_frame *frame = &control->frames[i];
	__be32 *words = control->words[i];

	if (!control_frame_is_free(control, i))
		return;
	cpu_to_be32_array(words, message, size / sizeof(u32));
	words[size / sizeof(u32)] = cpu_to_be32(~crc32c(~0, (const u8 *)words, size));
	frame->buffer_phy = control->dma + i * TB_FRAME_SIZE;
	frame->size = size + sizeof(u32);
	frame->sof = TB_CFG_PKG_XDOMAIN_REQ;
	frame->eof = TB_CFG_PKG_XDOMAIN_REQ;
	if (!tb_ring_tx(control->ring, frame))
		control->next++;
}

/* A hung controller may yet read what is left in its ring, and then that has to stay. */
void strix_control_destroy(struct strix_control *control)
{
	for (u32 waited = 0; !control_frame_is_free(control, control->next - 1); waited++) {
		if (waited == CONTROL_WAIT_MS)
			return;
		fsleep(USEC_PER_MSEC);
	}
	/* The core looks at a frame once more after it has unlisted it. */
	flush_work(&control->ring->work);
	dma_free_coherent(tb_ring_dma_device(control->ring), PAGE_SIZE, control->words, control->dma);
	kfree(control);
}

/*
 * Asks the other host's own Thunderbolt driver for the state of its port. That
 * needs nothing of ours over there, so it tells a hung controller from a peer
 * that has merely unloaded us. Asking for its UUID instead would restart a
 * discovery that has failed there, which may then retry lane bonding for ever.
 *
 * Returns 0 if the peer answers, and -EBUSY if the core is talking to it.
 */
int strix_xdomain_ping(struct tb_xdomain *xd)
{
	static const uuid_t discovery = UUID_INIT(0xb638d70e, 0x42ff, 0x40bb,
						  0x97, 0xc2, 0x90, 0xe2, 0xc0, 0xb2, 0xff, 0x07);
	struct {
		struct strix_xdomain_header header;
		u32 type;
	} answer, request = { strix_xdomain_header(xd, &discovery, sizeof(request)), STATUS_REQUEST };

	if (READ_ONCE(xd->is_unplugged))
		return -ENODEV;
	/* The core pairs answers with requests by route alone, so we could take one of its. */
	if (work_busy(&xd->state_work.work) & WORK_BUSY_RUNNING)
		return -EBUSY;
	return tb_xdomain_request(xd, &request, sizeof(request), TB_CFG_PKG_XDOMAIN_REQ, &answer,
				  sizeof(answer), TB_CFG_PKG_XDOMAIN_RESP, PING_MS);
}

/* A hung controller reports no unplugging, so its cable would otherwise look healthy for ever. */
bool strix_xdomain_is_silent(struct tb_xdomain *xd)
{
	for (u32 i = 0; i < PINGS; i++)
		if (work_busy(&xd->state_work.work) || strix_xdomain_ping(xd) != -ETIMEDOUT)
			return false;
	return true;
}

/*
 * Has the core read the peer's properties, even if it has given up on them. It
 * skips the bonding of lanes, which the peer refuses to do a second time, while
 * it believes that it needs no UUID.
 */
void strix_xdomain_reread(struct tb_xdomain *xd)
{
	bool needs_uuid = xd->needs_uuid;

	/* The core removes a peer, and cancels its work, under this lock. */
	scoped_guard(mutex, &xd->tb->lock) {
		struct tb_xdomain *present = tb_xdomain_find_by_route(xd->tb, xd->route);

		tb_xdomain_put(present);
		if (present != xd || work_busy(&xd->state_work.work))
			return;
		xd->needs_uuid = false;
		xd->state = FIRST_STATE;
		mod_delayed_work(xd->tb->wq, &xd->state_work, 0);
	}
	flush_work(&xd->state_work.work);
	xd->needs_uuid = needs_uuid;
}

/*
 * If @dev is a domain, returns the next peer after @adapter of its router whose
 * first properties the core gave up on. The core never puts those on the bus.
 */
struct tb_xdomain *strix_xdomain_get_unlisted(struct device *dev, u32 *adapter)
{
	struct tb *domain = container_of(dev, struct tb, dev);

	if (!dev->type || strcmp(dev->type->name, "thunderbolt_domain"))
		return NULL;

	guard(mutex)(&domain->lock);
	/* A domain that fails to start leaves the bus under this lock, and has no router. */
	while (device_is_registered(dev) && ++*adapter <= LAST_ADAPTER) {
		struct tb_xdomain *xd = tb_xdomain_find_by_route(domain, *adapter);

		if (xd && !work_busy(&xd->state_work.work) && !device_is_registered(&xd->dev) &&
		    xd->remote_uuid)
			return xd;
		tb_xdomain_put(xd);
	}
	return NULL;
}

/*
 * Path calls take the domain's lock, and Linux 6.12 removes an unplugged service
 * while holding it. On the domain's ordered workqueue, which is also where
 * unplugging happens, such a call never holds up a removal that it waits for.
 */
void strix_xdomain_queue_work(struct tb_xdomain *xd, struct work_struct *work)
{
	queue_work(xd->tb->wq, work);
}

/* The XDomain's work, which removes a service that the peer withdraws, is on that queue too. */
bool strix_xdomain_holds_queue(struct tb_xdomain *xd)
{
	return current_work() == &xd->state_work.work;
}

struct device *strix_xdomain_controller(struct tb_xdomain *xd)
{
	return xd->tb->dev.parent;
}
