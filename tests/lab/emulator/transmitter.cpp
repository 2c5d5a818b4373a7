// SPDX-License-Identifier: GPL-2.0
#include "emulator/transmitter.h"

#include <algorithm>

#include "emulator/port.h"

namespace lab::emulator {

Time Transmitter::advance(Time now) {
    // Time spent idle earns no burst. Time by which this call is late does, or the rate would
    // depend on the machine's timers.
    if (!std::exchange(backlogged_, false)) {
        busy_until_ = now;
    }
    if (!land_due_frames(now)) {
        return kNever;
    }
    Time next = kNever;
    while (const auto frame = port_.nhi.next_frame(ring_)) {
        const Time sent = busy_until_ + faults.time_to_send(frame->bytes.size());
        if (sent > now) {
            backlogged_ = true;
            next = sent;
            break;
        }
        waiting_ = !launch(*frame, sent);
        if (waiting_) {
            break;
        }
        busy_until_ = sent;
        port_.nhi.finish_frame(ring_, *frame);
    }
    return in_flight_.empty() ? next : std::min(next, in_flight_.front().arrival);
}

// False if the receiver holds one back. Its next doorbell then brings us here again.
bool Transmitter::land_due_frames(Time now) {
    while (!in_flight_.empty() && in_flight_.front().arrival <= now) {
        if (!land(in_flight_.front().frame.view(), in_flight_.front().hop)) {
            return false;
        }
        in_flight_.pop_front();
    }
    return true;
}

// False if the frame must stay on its ring.
bool Transmitter::launch(const Frame& frame, Time sent) {
    RingCounters& count = port_.nhi.counters.rings[ring_];
    const auto hop = port_.router.hop_for_ring(ring_);
    if (!hop || port_.peer == nullptr) {
        ++count.tx_no_path;
    } else if (!waiting_ && faults.loses_next_frame()) {
        ++count.tx_lost;
    } else if (faults.delay == Duration::zero() && in_flight_.empty()) {
        return land(frame, *hop);
    } else {
        in_flight_.push_back(
            {.frame = StoredFrame(frame), .hop = *hop, .arrival = sent + faults.delay});
    }
    return true;
}

// False if the receiver has flow control and no room.
bool Transmitter::land(const Frame& frame, unsigned hop) {
    Port& peer = *port_.peer;
    const auto ring = peer.router.ring_for_hop(hop);
    const auto receipt = ring ? peer.nhi.receive(*ring, frame) : Nhi::Receipt::kStopped;
    if (receipt == Nhi::Receipt::kStopped) {
        ++port_.nhi.counters.rings[ring_].tx_unready;
    } else if (ring && receipt == Nhi::Receipt::kFull) {
        if (peer.nhi.holds_back_senders(*ring)) {
            return false;
        }
        ++peer.nhi.counters.rings[*ring].rx_overflow;
    }
    return true;
}

}  // namespace lab::emulator
