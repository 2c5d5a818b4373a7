// SPDX-License-Identifier: GPL-2.0
// The controller's registers and descriptors, and the stock driver's ring calls with the locks
// that they take and the registers that they touch.
#include "kernel/rings.h"

#include <algorithm>
#include <map>
#include <utility>

#include "kernel/memory.h"

using namespace sim;

namespace {

constexpr size_t kFrameSize = 4096;

// Each controller's registers have an address range of this size, which nothing is mapped at.
constexpr uintptr_t kRegisterSpace = 1 << 20;
constexpr uintptr_t kRxRings = 0x8000;
constexpr uintptr_t kRingRegisters = 16;
constexpr uintptr_t kIndices = 8;
constexpr uintptr_t kRxOptions = 0x29800;
constexpr uintptr_t kOptionRegisters = 32;
constexpr uintptr_t kTagMasks = 4;
constexpr uintptr_t kInterruptClear = 0x37808;
constexpr uintptr_t kInterruptMask = 0x38200;
constexpr uintptr_t kInterruptMaskClear = 0x38208;

constexpr Nanos kResetTime = 20 * kMilli;

struct Descriptor {
    u64 address;
    u32 length : 12;
    u32 eof : 4;
    u32 sof : 4;
    u32 flags : 12;
    u32 time;
};

struct DriverRing : tb_ring {
    DriverRing(Nhi& owner, bool transmits, int number, size_t size);

    Ring hardware;
    std::vector<Descriptor> memory;
    std::vector<ring_frame*> frames;
    size_t fetched = 0;  // where the controller is in `memory`
    size_t written_back = 0;
    u32 tag_masks = 0;
    bool hung = false;
    Cpu* cpu = nullptr;
    unsigned handlers = 0;  // that have been raised and have not returned
    bool irq_disabled = false;
    bool irq_held_back = false;
};

struct Irqs : Facility {
    std::map<unsigned, DriverRing*> rings;
    unsigned next = 1;
};

struct Controllers : Facility {
    std::vector<Nhi*> all;
};

DriverRing& own(tb_ring* ring) {
    return *static_cast<DriverRing*>(ring);
}

void write_register(Controller& controller) {
    ++controller.counts.register_writes;
    spend(costs().register_write);
}

void read_register(Controller& controller) {
    ++controller.counts.register_reads;
    spend(costs().register_read);
}

void set_masked(Ring& ring, bool masked) {
    read_register(ring.controller);
    write_register(ring.controller);
    ring.set_masked(masked);
}

void ring_doorbell(DriverRing& ring, size_t index) {
    write_register(ring.hardware.controller);
    if (!ring.hardware.running() || index >= ring.memory.size()) {
        fail("a doorbell is rung for a stopped ring, or past its end");
    }
    if (ring.hung) {
        return;
    }
    for (; ring.fetched != index; ring.fetched = (ring.fetched + 1) % ring.memory.size()) {
        const Descriptor& next = ring.memory[ring.fetched];
        if (next.flags != (RING_DESC_POSTED | RING_DESC_INTERRUPT) ||
            ring.hardware.posted() + 1 >= ring.memory.size()) {
            fail("a ring is overfilled, or given a descriptor that is not posted");
        }
        ring.hardware.post(next.address, {next.length != 0 ? next.length : kFrameSize,
                                          static_cast<u8>(next.sof), static_cast<u8>(next.eof), 0});
    }
}

void write_back(DriverRing& ring, const Ring::Descriptor& result) {
    Descriptor& descriptor = ring.memory[ring.written_back++ % ring.memory.size()];
    descriptor.length = result.length % kFrameSize;
    descriptor.sof = result.sof;
    descriptor.eof = result.eof;
    descriptor.flags = RING_DESC_COMPLETED | result.error_flags;
}

// Returns the controller, and the offset within its registers.
std::pair<Nhi&, uintptr_t> decode(const void* address) {
    const auto number = reinterpret_cast<uintptr_t>(address);
    return {*this_host().facility<Controllers>().all.at(number / kRegisterSpace - 1),
            number % kRegisterSpace};
}

// By their bits in the interrupt mask. Ring 0 is left out, as the module must leave it alone.
std::map<unsigned, Ring*> data_rings(const Nhi& nhi) {
    std::map<unsigned, Ring*> rings;
    for (Ring* ring : nhi.controller.rings) {
        rings[ring->number + (ring->transmits ? 0 : nhi.hop_count)] = ring;
    }
    return rings;
}

void handle_interrupt(DriverRing& ring) {
    spin_lock(&ring.nhi->lock);
    write_register(ring.hardware.controller);
    ring.hardware.clear_interrupt();
    spin_lock(&ring.lock);
    if (ring.hardware.running() && ring.start_poll != nullptr) {
        set_masked(ring.hardware, true);
        ring.start_poll(ring.poll_data);
    }
    spin_unlock(&ring.lock);
    spin_unlock(&ring.nhi->lock);
    --ring.handlers;
}

void take_interrupt(DriverRing& ring) {
    ring.irq_held_back = ring.irq_disabled;
    if (!ring.irq_disabled) {
        ++ring.handlers;
        raise_interrupt(*ring.cpu, [&ring] { handle_interrupt(ring); });
    }
}

DriverRing::DriverRing(Nhi& owner, bool transmits, int number, size_t size)
    : tb_ring{},
      hardware(
          owner.controller, transmits, number,
          [this](const Ring::Descriptor& result) { write_back(*this, result); },
          [this] { take_interrupt(*this); }),
      memory(size),
      frames(size) {
    descriptors = memory.data();
    is_tx = transmits;
    lock.base.name = "a ring's lock";
    nhi = &owner;
    hop = number;
}

// A negative `wanted` takes the first that is free.
tb_ring* allocate_ring(tb_nhi* nhi, bool transmits, int wanted, int size) {
    Nhi& owner = *static_cast<Nhi*>(nhi);
    std::vector<tb_ring*>& slots = transmits ? owner.tx_slots : owner.rx_slots;
    if (!may_allocate(GFP_KERNEL)) {
        return nullptr;
    }
    for (size_t hop = 1; hop < slots.size(); ++hop) {
        if (slots[hop] == nullptr && (wanted < 0 || std::cmp_equal(hop, wanted))) {
            Irqs& irqs = this_host().facility<Irqs>();
            auto* ring = new DriverRing(owner, transmits, static_cast<int>(hop), size);
            ring->cpu = &this_host().cpus[irqs.next % this_host().cpus.size()];
            ring->irq = static_cast<int>(irqs.next++);
            irqs.rings[ring->irq] = ring;
            owner.controller.rings.push_back(&ring->hardware);
            track(ring, "a ring");
            return slots[hop] = ring;
        }
    }
    fail("a ring is asked for when none is free, which logs a warning");
}

void reset_once_idle(Nhi& nhi) {
    if (nhi.reuse != RingReuse::kRefused) {
        return;
    }
    Timeline::get().after(kResetTime, [&nhi] {
        if (std::ranges::none_of(nhi.controller.rings, &Ring::running)) {
            nhi.used.clear();
            nhi.tag_masks.clear();
        }
    });
}

// Runs `change` under both locks, as the calls that touch the interrupt mask do.
template <typename Change>
void change_ring(tb_ring* ring, Change change) {
    spin_lock_irq(&ring->nhi->lock);
    spin_lock(&ring->lock);
    change(own(ring).hardware);
    spin_unlock(&ring->lock);
    spin_unlock_irq(&ring->nhi->lock);
}

int enqueue(DriverRing& ring, ring_frame* frame) {
    spin_lock_irq(&ring.lock);
    const bool running = ring.hardware.running();
    if (running) {
        ring.memory[ring.head] = {frame->buffer_phy,
                                  frame->size,
                                  frame->eof,
                                  frame->sof,
                                  RING_DESC_POSTED | RING_DESC_INTERRUPT,
                                  0};
        ring.frames[ring.head] = frame;
        ring.head = (ring.head + 1) % static_cast<int>(ring.memory.size());
        if (ring.head == ring.tail) {
            fail("a polled ring is overfilled, and the stock driver would never post that frame");
        }
    }
    spin_unlock_irq(&ring.lock);
    return running ? 0 : -ESHUTDOWN;
}

// The frame is listed until the controller has read it. Its last word is a checksum.
void send_control_frame(Nhi& nhi, ring_frame* frame) {
    const auto buffer = std::make_shared<DmaAccess>(this_host(), nhi.dev, frame->buffer_phy,
                                                    size_t{frame->size}, false);
    frame->list = {};
    write_register(nhi.controller);
    Timeline::get().after(static_cast<Nanos>(costs().frame_latency), [&nhi, frame, buffer] {
        std::vector<u8> message(buffer->bytes().begin(), buffer->bytes().end() - sizeof(u32));
        for (auto word = message.begin(); word != message.end(); word += sizeof(u32)) {
            std::reverse(word, word + sizeof(u32));
        }
        frame->list = {&frame->list, &frame->list};
        nhi.send_control(message);
    });
}

}  // namespace

Nhi::Nhi(Controller& controller, std::function<void(const std::vector<u8>&)> send_control)
    : tb_nhi{},
      controller(controller),
      send_control(std::move(send_control)),
      tx_slots(1 + controller.profile.data_rings),
      rx_slots(1 + controller.profile.data_rings) {
    lock.base.name = "a controller's lock";
    dev = &controller.dev;
    std::vector<Nhi*>& all = controller.host.facility<Controllers>().all;
    all.push_back(this);
    iobase = reinterpret_cast<void*>(all.size() * kRegisterSpace);
    control_ring.nhi = this;
    control_ring.work.name = "the control ring's work";
    tx_slots[0] = &control_ring;
    tx_rings = tx_slots.data();
    rx_rings = rx_slots.data();
    hop_count = tx_slots.size();
}

std::vector<Nhi*>& sim::controllers_of(Host& host) {
    return host.facility<Controllers>().all;
}

void sim::mark_used_by_thunderbolt_net(Nhi& nhi) {
    nhi.used.insert({{true, 1}, {false, 1}});
    nhi.tag_masks[1] = 0x0002'0004;
}

tb_ring* tb_ring_alloc_tx(tb_nhi* nhi, int hop, int size, unsigned /*flags*/) {
    return allocate_ring(nhi, true, hop, size);
}

tb_ring* tb_ring_alloc_rx(tb_nhi* nhi, int hop, int size, unsigned flags, int /*e2e_tx_hop*/,
                          u16 sof_mask, u16 eof_mask, void (*start_poll)(void*), void* poll_data) {
    if ((flags & RING_FLAG_E2E) != 0) {
        fail("the controller's end-to-end flow control is not modelled");
    }
    tb_ring* ring = allocate_ring(nhi, false, hop, size);
    if (ring != nullptr) {
        own(ring).tag_masks = u32{sof_mask} << 16 | eof_mask;
        ring->start_poll = start_poll;
        ring->poll_data = poll_data;
    }
    return ring;
}

void tb_ring_free(tb_ring* ring) {
    Ring& hardware = own(ring).hardware;
    if (hardware.running()) {
        fail("a ring is freed while it runs");
    }
    disable_irq(ring->irq);
    this_host().facility<Irqs>().rings.erase(ring->irq);
    (hardware.transmits ? ring->nhi->tx_rings : ring->nhi->rx_rings)[ring->hop] = nullptr;
    std::erase(hardware.controller.rings, &hardware);
    untrack(ring, "a ring");
    delete &own(ring);
}

void tb_ring_start(tb_ring* ring) {
    Nhi& nhi = *static_cast<Nhi*>(ring->nhi);
    const bool reused = !nhi.used.emplace(ring->is_tx, ring->hop).second;
    if (reused && nhi.reuse == RingReuse::kRefused) {
        ++nhi.refused_starts;
        reset_once_idle(nhi);
        return;
    }
    if (!ring->is_tx) {
        nhi.tag_masks[ring->hop] = own(ring).tag_masks;
    }
    own(ring).hung = reused && ring->is_tx && nhi.reuse == RingReuse::kHangs;
    ring->running = true;
    ring->head = ring->tail = 0;
    own(ring).fetched = own(ring).written_back = 0;
    change_ring(ring, [](Ring& hardware) {
        if (hardware.running()) {
            fail("a ring is started twice");
        }
        hardware.start();
    });
}

void tb_ring_stop(tb_ring* ring) {
    might_sleep();
    change_ring(ring, [](Ring& hardware) {
        if (!hardware.running() || hardware.masked()) {
            fail("a ring that is stopped or masked is stopped, which logs a warning");
        }
        hardware.stop();
    });
    ring->running = false;
    reset_once_idle(*static_cast<Nhi*>(ring->nhi));
}

int tb_ring_tx(tb_ring* ring, ring_frame* frame) {
    if (ring->hop != 0) {
        fail("a data ring gets a doorbell for each frame");
    }
    send_control_frame(*static_cast<Nhi*>(ring->nhi), frame);
    return 0;
}

int tb_ring_tx_more(tb_ring* ring, ring_frame* frame) {
    return enqueue(own(ring), frame);
}

int tb_ring_rx_more(tb_ring* ring, ring_frame* frame) {
    return enqueue(own(ring), frame);
}

void tb_ring_notify(tb_ring* ring) {
    spin_lock_irq(&ring->lock);
    ring_doorbell(own(ring), ring->head);
    spin_unlock_irq(&ring->lock);
}

bool tb_ring_poll_pending(tb_ring* ring) {
    return ring->head != ring->tail &&
           (own(ring).memory[ring->tail].flags & RING_DESC_COMPLETED) != 0;
}

ring_frame* tb_ring_poll(tb_ring* ring) {
    ring_frame* frame = nullptr;
    spin_lock_irq(&ring->lock);
    if (tb_ring_poll_pending(ring)) {
        const Descriptor& descriptor = own(ring).memory[ring->tail];
        frame = own(ring).frames[ring->tail];
        if (!ring->is_tx) {
            frame->size = descriptor.length;
            frame->sof = descriptor.sof;
            frame->eof = descriptor.eof;
            frame->flags = descriptor.flags;
        }
        ring->tail = (ring->tail + 1) % static_cast<int>(own(ring).memory.size());
    }
    spin_unlock_irq(&ring->lock);
    return frame;
}

void tb_ring_poll_complete(tb_ring* ring) {
    change_ring(ring, [](Ring& hardware) { set_masked(hardware, false); });
}

void disable_irq(unsigned irq) {
    DriverRing& ring = *this_host().facility<Irqs>().rings.at(irq);
    might_sleep();
    ring.irq_disabled = true;
    while (ring.handlers != 0) {
        sleep_for(kMicro);
    }
}

void enable_irq(unsigned irq) {
    DriverRing& ring = *this_host().facility<Irqs>().rings.at(irq);
    ring.irq_disabled = false;
    if (ring.irq_held_back) {
        take_interrupt(ring);
    }
}

u32 ioread32(const void* address) {
    const auto [nhi, offset] = decode(address);
    u32 unmasked = 0;
    read_register(nhi.controller);
    if (offset >= kRxOptions && offset < kRxOptions + nhi.hop_count * kOptionRegisters &&
        offset % kOptionRegisters == kTagMasks) {
        return nhi.tag_masks[(offset - kRxOptions) / kOptionRegisters];
    }
    for (const auto& [bit, ring] : data_rings(nhi)) {
        unmasked |= ring->masked() ? 0 : 1U << bit;
    }
    return offset == kInterruptMask ? unmasked : 0;
}

void iowrite32(u32 value, void* address) {
    const auto [nhi, offset] = decode(address);
    const bool transmits = offset < kRxRings;
    const size_t hop = offset % kRxRings / kRingRegisters;
    if (offset == kInterruptMask) {
        sim_assert_held(&nhi.lock.base);
        write_register(nhi.controller);
        for (const auto& [bit, ring] : data_rings(nhi)) {
            ring->set_masked((value >> bit & 1) == 0);
        }
    } else if (offset == kInterruptMaskClear && nhi.quirks == 0) {
        sim_assert_held(&nhi.lock.base);
        write_register(nhi.controller);
        for (const auto& [bit, ring] : data_rings(nhi)) {
            ring->set_masked(ring->masked() || (value >> bit & 1) != 0);
        }
    } else if (offset == kInterruptClear) {
        write_register(nhi.controller);
        for (const auto& [bit, ring] : data_rings(nhi)) {
            if ((value >> bit & 1) != 0) {
                ring->clear_interrupt();
            }
        }
    } else if (offset < 2 * kRxRings && offset % kRingRegisters == kIndices && hop != 0) {
        ring_doorbell(own((transmits ? nhi.tx_slots : nhi.rx_slots).at(hop)),
                      transmits ? value >> 16 : value);
    } else {
        fail("the register at %#zx is written, which is not modelled", offset);
    }
}
