// SPDX-License-Identifier: GPL-2.0
#include "hardware/controller.h"

#include <cstring>

#include "shim/thunderbolt.h"

namespace sim {
namespace {

Nanos time_at(double gbps, size_t length) {
    return static_cast<Nanos>(static_cast<double>(length) * 8 / gbps);
}

// Half of a frame's latency passes before the controller reads it, and half on its way.
Nanos half_latency() {
    return static_cast<Nanos>(costs().frame_latency / 2);
}

}  // namespace

Ring::Ring(Controller& controller, bool transmits, int number,
           std::function<void(const Descriptor&)> write_back, std::function<void()> interrupt)
    : controller(controller),
      transmits(transmits),
      number(number),
      write_back_(std::move(write_back)),
      frame_sent_([this] { finish_frame(); }),
      interrupt_([this, interrupt = std::move(interrupt)] {
          next_interrupt_ = now() + this->controller.interrupt_gap;
          ++this->controller.counts.interrupts;
          interrupt();
      }) {}

void Ring::start() {
    running_ = true;
    set_masked(false);
}

void Ring::stop() {
    running_ = false;
    masked_ = true;
    signalled_ = false;
    descriptors_.clear();
    frame_sent_.cancel();
    interrupt_.cancel();
}

void Ring::post(dma_addr_t address, Descriptor descriptor) {
    Posted& posted = descriptors_.emplace_back(descriptor, now() + half_latency());
    posted.buffer.emplace(controller.host, &controller.dev, address, posted.length, !transmits);
    if (transmits && !frame_sent_.is_set()) {
        start_frame();
    }
}

// As in the lab's emulator, unmasking a ring that has signalled raises its interrupt.
void Ring::set_masked(bool masked) {
    if (masked_ && !masked && signalled_) {
        raise_interrupt(0);
    }
    masked_ = masked;
}

bool Ring::receive(const Frame& frame, const Port& port) {
    if (descriptors_.empty()) {
        return false;
    }
    Posted& descriptor = descriptors_.front();
    std::memcpy(descriptor.buffer->bytes().data(), frame.bytes.data(), frame.bytes.size());
    descriptor.length = frame.bytes.size();
    descriptor.sof = frame.sof;
    descriptor.eof = frame.eof;
    descriptor.error_flags = frame.error_flags;
    complete(&port);
    return true;
}

Port* Ring::port() const {
    for (Port* port : controller.ports) {
        if (port->path_from(number) != nullptr) {
            return port;
        }
    }
    return nullptr;
}

void Ring::start_frame() {
    const Posted& descriptor = descriptors_.front();
    Port* out = port();
    const Nanos start = std::max(now(), descriptor.ready_at);
    if (out != nullptr && out->faults.stall_until > start) {
        frame_sent_.set(out->faults.stall_until);
        return;
    }
    const Nanos on_ring = std::max(time_at(controller.profile.ring_gbps, descriptor.length),
                                   static_cast<Nanos>(costs().frame_overhead));
    const Nanos on_cable = out != nullptr ? out->reserve_cable(start, descriptor.length) : 0;
    frame_sent_.set(std::max(start + on_ring, on_cable));
}

// The buffer is read as late as it can be, which shows best if it was used again too early.
// A frame with no path is discarded.
void Ring::finish_frame() {
    const Posted& descriptor = descriptors_.front();
    const std::span<uint8_t> bytes = descriptor.buffer->bytes();
    Port* out = port();
    if (out != nullptr) {
        out->send(number, {{bytes.begin(), bytes.end()}, descriptor.sof, descriptor.eof, 0});
    }
    complete(out);
    if (!descriptors_.empty()) {
        start_frame();
    }
}

void Ring::complete(const Port* port) {
    write_back_(descriptors_.front());
    descriptors_.pop_front();
    note_store(controller.host);
    if (signalled_ || (port != nullptr && rng().chance(port->faults.lose_interrupts))) {
        return;
    }
    signalled_ = true;
    if (!masked_) {
        raise_interrupt(port != nullptr ? rng().below(port->faults.delay_interrupts) : 0);
    }
}

void Ring::raise_interrupt(Nanos delay) {
    const Nanos soonest = now() + static_cast<Nanos>(costs().interrupt) + delay;
    interrupt_.set_if_sooner(std::max(soonest, next_interrupt_));
}

Port::Port(Controller& controller) : controller(controller), arrival_([this] { deliver(); }) {
    controller.ports.push_back(this);
}

void Port::plug(Port& other) {
    peer_ = &other;
    other.peer_ = this;
}

void Port::unplug() {
    for (Port* end : {peer_, this}) {
        end->peer_ = nullptr;
        end->paths.clear();
        end->in_flight_.clear();
        end->arrival_.cancel();
    }
}

const Port::Path* Port::path_from(int tx_ring) const {
    for (const Path& path : paths) {
        if (path.tx_ring == tx_ring) {
            return &path;
        }
    }
    return nullptr;
}

Nanos Port::reserve_cable(Nanos start, size_t length) {
    cable_free_ = std::max(cable_free_, start) + time_at(controller.profile.cable_gbps, length);
    return cable_free_;
}

bool Port::survives(Frame& frame) {
    if (burst_left_ == 0 && rng().chance(faults.lose)) {
        burst_left_ = rng().between(1, faults.longest_burst);
    }
    if (burst_left_ != 0) {
        --burst_left_;
        return false;
    }
    if (rng().chance(faults.damage)) {
        frame.bytes[rng().below(frame.bytes.size())] ^= 0xff;
        frame.error_flags = rng().chance(0.5) ? RING_DESC_CRC_ERROR : RING_DESC_BUFFER_OVERRUN;
    }
    if (faults.alter) {
        faults.alter(frame);
    }
    return true;
}

void Port::send(int tx_ring, Frame frame) {
    ++controller.counts.frames;
    controller.counts.bytes += frame.bytes.size();
    if (peer_ != nullptr && survives(frame)) {
        in_flight_.push_back(
            {now() + half_latency() + faults.delay, path_from(tx_ring)->out_hop, std::move(frame)});
        arrival_.set_if_sooner(in_flight_.front().arrival);
    }
}

void Port::deliver() {
    const InFlight& first = in_flight_.front();
    Ring* target = nullptr;
    for (const Path& path : peer_->paths) {
        for (Ring* ring : peer_->controller.rings) {
            if (path.in_hop == first.hop && !ring->transmits && ring->number == path.rx_ring) {
                target = ring;
            }
        }
    }
    if (target == nullptr || !target->running()) {
        fail(
            "a frame from host %u meets a stopped ring or a disabled path, which can wedge a "
            "controller",
            controller.host.number);
    }
    peer_->controller.counts.overflows += target->receive(first.frame, *peer_) ? 0 : 1;
    in_flight_.pop_front();
    arrival_.set(in_flight_.empty() ? kNever : in_flight_.front().arrival);
}

}  // namespace sim
