// SPDX-License-Identifier: GPL-2.0
// One QP's traffic, both ways. Each process sends numbered steps whose shape and bytes follow
// from a seed. A step is a SEND, a WRITE, or an atomic and a READ. It ends by taking one of the
// other's receives.
#pragma once

#include <array>
#include <deque>
#include <string>

#include "guest/support/guarded_buffer.h"

namespace guest {

inline constexpr unsigned kStreams = 4;

struct Memory {
    struct Keys {
        std::array<Remote, 2> targets;
        Remote read_source;
        Remote atomics;
    };

    explicit Memory(const Device& device);
    Keys keys() const {
        return {{targets[0].remote(), targets[1].remote()}, read_source.remote(), atomics.remote()};
    }
    // Throws if anything has changed that no key lets the peer change.
    void check_bounds() const;

    std::array<GuardedBuffer, 2> targets;  // the second has IBV_ACCESS_RELAXED_ORDERING
    GuardedBuffer outbox;
    // For each stream, a word that the peer adds to, and one for what this process fetches
    GuardedBuffer atomics;
    GuardedBuffer read_source;              // what READs read
    std::vector<uint8_t> read_source_copy;  // what `read_source` holds in both processes
};

class Stream {
  public:
    // Without `exact`, packets may be forged: any bytes may then arrive, except canary bytes.
    Stream(const Memory& memory, Qp qp, unsigned index, uint64_t seed, bool exact);

    void connect(SideChannel& channel, const Memory::Keys& other);
    // Posts what there is room for. With `stop`, the next step is the last.
    void advance(bool stop);
    // Throws if the completion is out of turn, or its bytes are wrong.
    void complete(const ibv_wc& wc);
    void abort() const { qp_.move_to(IBV_QPS_ERR); }

    static unsigned index_of(const ibv_wc& wc) { return wc.wr_id >> 56; }
    uint64_t sent() const { return sent_; }
    uint64_t received() const { return received_; }
    bool other_has_stopped() const { return received_last_; }
    bool has_finished() const { return sent_last_ && received_last_ && sends_.empty(); }
    bool is_flushed() const { return !error.empty() && sends_.empty() && receives_.empty(); }

    std::string error;  // of the first completion that failed

  private:
    struct Step;
    enum class Part : uint8_t { kAtomic, kData, kEnd, kReceive };

    Step plan(uint64_t number, bool own) const;
    uint64_t id(Part part, uint64_t number) const;
    void post(Part part, uint64_t number, Request request);
    void post_step(uint64_t number, bool last);
    void post_receive(uint64_t number);
    void take(const Step& step, const ibv_wc& wc);
    void verify(const Step& step);
    void verify_atomic(const Step& step);
    void require(bool holds, const char* what, const Step& step) const;

    const Memory& memory_;
    Qp qp_;
    unsigned index_;
    uint64_t seed_;
    bool exact_;
    Memory::Keys other_{};
    std::deque<uint64_t> sends_;  // the ids of what is outstanding, oldest first
    std::deque<uint64_t> receives_;
    uint64_t posted_ = 0;
    uint64_t sent_ = 0;
    uint64_t received_ = 0;
    uint64_t sum_ = GuardedBuffer::kPoisonWord;
    bool sent_last_ = false;
    bool received_last_ = false;
};

}  // namespace guest
