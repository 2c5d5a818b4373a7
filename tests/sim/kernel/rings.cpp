// SPDX-License-Identifier: GPL-2.0
// The stock driver's ring calls, with the locks that they take and the registers that they touch.
#include "kernel/rings.h"

#include <map>

#include "kernel/memory.h"

using namespace sim;

namespace {

constexpr size_t kFrameSize = 4096;

struct DriverRing : tb_ring {
    DriverRing(Nhi& owner, bool transmits, int number, size_t size);

    Ring hardware;
    size_t size;
    Cpu* cpu = nullptr;
    unsigned handlers = 0;  // that have been raised and have not returned
    bool irq_disabled = false;
    bool irq_held_back = false;
};

struct Irqs : Facility {
    std::map<unsigned, DriverRing*> rings;
    unsigned next = 1;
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
      hardware(owner.controller, transmits, number, [this] { take_interrupt(*this); }),
      size(size) {
    lock.base.name = "a ring's lock";
    nhi = &owner;
    hop = number;
}

tb_ring* allocate_ring(tb_nhi* nhi, bool transmits, int size) {
    Nhi& owner = *static_cast<Nhi*>(nhi);
    std::vector<tb_ring*>& slots = transmits ? owner.tx_slots : owner.rx_slots;
    if (!may_allocate(GFP_KERNEL)) {
        return nullptr;
    }
    for (size_t hop = 1; hop < slots.size(); ++hop) {
        if (slots[hop] == nullptr) {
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

// Runs `change` under both locks, as the calls that touch the interrupt mask do.
template <typename Change>
void change_ring(tb_ring* ring, Change change) {
    spin_lock_irq(&ring->nhi->lock);
    spin_lock(&ring->lock);
    change(own(ring).hardware);
    spin_unlock(&ring->lock);
    spin_unlock_irq(&ring->nhi->lock);
}

int enqueue(DriverRing& ring, ring_frame* frame, size_t length) {
    spin_lock_irq(&ring.lock);
    const bool running = ring.hardware.running();
    if (running) {
        if (ring.hardware.posted() + 1 >= ring.size) {
            fail("a polled ring is overfilled, and the stock driver would never post that frame");
        }
        write_register(ring.hardware.controller);
        Ring::Descriptor& descriptor = ring.hardware.post(frame->buffer_phy, length);
        descriptor.cookie = frame;
        descriptor.sof = frame->sof;
        descriptor.eof = frame->eof;
    }
    spin_unlock_irq(&ring.lock);
    return running ? 0 : -ESHUTDOWN;
}

}  // namespace

Nhi::Nhi(Controller& controller)
    : tb_nhi{},
      controller(controller),
      tx_slots(1 + controller.profile.data_rings),
      rx_slots(1 + controller.profile.data_rings) {
    lock.base.name = "a controller's lock";
    dev = &controller.dev;
    iobase = &controller;
    tx_rings = tx_slots.data();
    rx_rings = rx_slots.data();
    hop_count = tx_slots.size();
}

tb_ring* tb_ring_alloc_tx(tb_nhi* nhi, int /*hop*/, int size, unsigned /*flags*/) {
    return allocate_ring(nhi, true, size);
}

tb_ring* tb_ring_alloc_rx(tb_nhi* nhi, int /*hop*/, int size, unsigned flags, int /*e2e_tx_hop*/,
                          u16 /*sof_mask*/, u16 /*eof_mask*/, void (*start_poll)(void*),
                          void* poll_data) {
    if ((flags & RING_FLAG_E2E) != 0) {
        fail("the controller's end-to-end flow control is not modelled");
    }
    tb_ring* ring = allocate_ring(nhi, false, size);
    if (ring != nullptr) {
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
}

int tb_ring_tx(tb_ring* ring, ring_frame* frame) {
    return enqueue(own(ring), frame, frame->size != 0 ? frame->size : kFrameSize);
}

int tb_ring_rx(tb_ring* ring, ring_frame* frame) {
    return enqueue(own(ring), frame, kFrameSize);
}

ring_frame* tb_ring_poll(tb_ring* ring) {
    Ring& hardware = own(ring).hardware;
    ring_frame* frame = nullptr;
    spin_lock_irq(&ring->lock);
    if (const Ring::Descriptor* descriptor = hardware.completed()) {
        frame = static_cast<ring_frame*>(descriptor->cookie);
        if (!hardware.transmits) {
            frame->size = descriptor->length % kFrameSize;
            frame->sof = descriptor->sof;
            frame->eof = descriptor->eof;
            frame->flags = descriptor->error_flags;
        }
        hardware.retire();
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
    read_register(*static_cast<Controller*>(const_cast<void*>(address)));
    return 0;
}
