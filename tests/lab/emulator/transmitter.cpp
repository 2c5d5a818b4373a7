// SPDX-License-Identifier: GPL-2.0
#include "emulator/transmitter.h"

#include <algorithm>

#include "emulator/port.h"

namespace lab::emulator {

void Transmitter::discard_in_flight() {
    in_flight_.clear();
    held_at_.reset();
}

void Transmitter::reset() {
    used_at_.reset();
    held_at_.reset();
}

Time Transmitter::advance(Time now) {
    wedge_if_withdrawn();
    follow_own_path();
    follow_peers_path();
    return std::min(send(now), flood(now));
}

void Transmitter::wedge_if_withdrawn() {
    if (held_at_ && (*held_at_ != port_.nhi.stops(ring_) || !port_.router.hop_for_ring(ring_))) {
        port_.control.wedge();
        held_at_.reset();
    }
}

// Pulling the cable empties every hop, so only a teardown on a live link can go wrong.
void Transmitter::follow_own_path() {
    const bool has_path = port_.router.hop_for_ring(ring_).has_value();
    if (!std::exchange(had_path_, has_path) || has_path || port_.peer == nullptr) {
        return;
    }
    if (faults.undrained_hop && !port_.nhi.is_started(ring_)) {
        ++port_.nhi.counters.undrained_hops;
        port_.router.leave_pending(ring_);
    }
    if (faults.teardown_halts_rings) {
        ++port_.nhi.counters.teardown_halts;
        port_.nhi.halt_data_rings();
    }
}

void Transmitter::follow_peers_path() {
    const auto hop = port_.router.hop_for_ring(ring_);
    const auto ring =
        hop && port_.peer != nullptr ? port_.peer->router.ring_for_hop(*hop) : std::nullopt;
    if (!ring) {
        destination_.reset();
    } else if (!destination_ || destination_->ring != *ring) {
        destination_ = {.ring = *ring, .stops = port_.peer->nhi.rx_stops(*ring)};
    }
}

bool Transmitter::is_starved() const {
    if (!destination_) {
        return false;
    }
    const Port& peer = *port_.peer;
    const bool waits = port_.nhi.awaits_credits(ring_);
    const bool gives = peer.nhi.holds_back_senders(destination_->ring);
    const bool restarted = peer.nhi.rx_stops(destination_->ring) != destination_->stops;
    return (faults.needs_rx_buffers && peer.enabled_empty[destination_->ring]) ||
           (faults.e2e_needs_both_rings && (waits != gives || (gives && restarted))) ||
           (faults.e2e_no_credits && (waits || gives));
}

bool Transmitter::is_stuck() const {
    return faults.stall ||
           (faults.hang_on_restart && used_at_ && *used_at_ != port_.nhi.stops(ring_));
}

// Stray frames take the receiver's buffers without any credit.
Time Transmitter::flood(Time now) {
    if (faults.flood == 0) {
        return kNever;
    }
    if (now < flood_at_) {
        return flood_at_;
    }
    const auto hop = port_.router.hop_for_ring(ring_);
    const auto ring =
        hop && port_.peer != nullptr ? port_.peer->router.ring_for_hop(*hop) : std::nullopt;
    for (uint64_t i = 0; ring && i < faults.flood; ++i) {
        port_.peer->nhi.receive(*ring, stray_frame(faults.flood_random).view());
        ++port_.nhi.counters.rings[ring_].tx_stray;
    }
    return flood_at_ = now + std::chrono::milliseconds(1);
}

Time Transmitter::send(Time now) {
    // A ring that was idle may not exceed its cap afterwards. A ring that had frames waiting may
    // catch up if this call is late, or its rate would depend on the machine's timers.
    if (!std::exchange(backlogged_, false)) {
        busy_until_ = now;
    }
    if (!deliver_due_frames(now)) {
        return kNever;
    }
    Time next = kNever;
    while (const auto frame = port_.nhi.next_frame(ring_)) {
        const bool starved = is_starved();
        port_.nhi.counters.rings[ring_].tx_starved += starved && !was_starved_ ? 1 : 0;
        was_starved_ = starved;
        if (starved || is_stuck()) {
            break;
        }
        const Time sent = busy_until_ + faults.time_to_send(frame->bytes.size());
        if (sent > now) {
            backlogged_ = true;
            next = sent;
            break;
        }
        waiting_ = !transmit(*frame, sent);
        if (waiting_) {
            break;
        }
        busy_until_ = sent;
        used_at_ = port_.nhi.stops(ring_);
        port_.nhi.finish_frame(ring_, *frame);
    }
    return in_flight_.empty() ? next : std::min(next, in_flight_.front().arrival);
}

// False if a frame has to wait for the receiver, whose next doorbell causes another call.
bool Transmitter::deliver_due_frames(Time now) {
    while (!in_flight_.empty() && in_flight_.front().arrival <= now) {
        if (!deliver(in_flight_.front().frame.view(), in_flight_.front().hop)) {
            return false;
        }
        in_flight_.pop_front();
    }
    return true;
}

// False if the frame must stay on its ring.
bool Transmitter::transmit(const Frame& frame, Time sent) {
    RingCounters& count = port_.nhi.counters.rings[ring_];
    const auto hop = port_.router.hop_for_ring(ring_);
    if (!hop || port_.peer == nullptr) {
        ++count.tx_no_path;
        return true;
    }
    if (faults.check_padding && !waiting_) {
        ++count.tx_padding_checked;
        count.tx_dirty_padding += padding_reader_.read(frame).unclean ? 1 : 0;
    }
    const std::optional<Frame> carried = waiting_ ? frame : faults.frames.apply(frame, count);
    if (!carried) {
        return true;
    }
    if (faults.delay == Duration::zero() && in_flight_.empty()) {
        return deliver(*carried, *hop);
    }
    in_flight_.push_back(
        {.frame = StoredFrame(*carried), .hop = *hop, .arrival = sent + faults.delay});
    return true;
}

// False if the receiver has flow control and no room, or is unready and may wedge.
bool Transmitter::deliver(const Frame& frame, unsigned hop) {
    Port& peer = *port_.peer;
    const auto ring = peer.router.ring_for_hop(hop);
    const auto receipt = ring ? peer.nhi.receive(*ring, frame) : Nhi::Receipt::kStopped;
    const bool was_held = std::exchange(held_at_, std::nullopt).has_value();
    if (receipt == Nhi::Receipt::kStopped && port_.nhi.awaits_credits(ring_)) {
        return false;  // A ring that is not running has given none.
    }
    if (receipt == Nhi::Receipt::kStopped) {
        port_.nhi.counters.rings[ring_].tx_unready += was_held ? 0 : 1;
        if (faults.wedge) {
            held_at_ = port_.nhi.stops(ring_);
            return false;
        }
    } else if (ring && receipt == Nhi::Receipt::kFull) {
        if (peer.nhi.holds_back_senders(*ring)) {
            return false;
        }
        ++peer.nhi.counters.rings[*ring].rx_overflow;
    }
    return true;
}

}  // namespace lab::emulator
