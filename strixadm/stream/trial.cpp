// SPDX-License-Identifier: GPL-2.0
#include "stream/trial.h"

#include <fmt/core.h>

#include <array>
#include <cstring>
#include <random>

#include "base/error.h"
#include "stream/pipe.h"
#include "verbs/measure.h"
#include "verbs/pattern.h"

namespace strixadm {
namespace {

constexpr size_t frame = 4096;
constexpr size_t largest = size_t{64} << 20;

struct Greeting {
    std::array<char, 24> magic{"strixadm stream trial 1"};
    uint64_t lot = 0;
};

// What the leader has the other end do.
struct Order {
    enum class Kind : uint64_t { echo, sink, note, use_pools, end };

    Kind kind = Kind::end;
    uint64_t count = 0;
    uint64_t in_full = 0;
    TrialPoint point{};
};

Error wrong(const std::string& cause) {
    return {
        Exit::selftest, cause,
        "make sure that nothing else has the stream open; if it recurs, report it with the file "
        "from `sudo strixadm report`"};
}

class End {
  public:
    explicit End(const Trial& trial) : trial_(trial), pipe_(open_byte_pipe(trial.node)) {}

    bool meet() {
        std::random_device random;
        Greeting own;
        own.lot = uint64_t{random()} << 32 | random();
        const Milliseconds usual = std::exchange(pipe_->patience, trial_.wait);
        put(own);
        const auto other = get<Greeting>();
        if (other.magic != own.magic || other.lot == own.lot) {
            throw wrong("the other end of the stream is not this release's strixadm");
        }
        pipe_->patience = usual;
        return own.lot < other.lot;
    }

    void lead() {
        for (const size_t size : trial_.sizes) {
            measure({.zero_copy = 0, .size = size});
        }
        for (const size_t size : trial_.has_pools ? trial_.sizes : std::vector<size_t>()) {
            put(Order{.kind = Order::Kind::use_pools, .point = {.size = size}});
            use_pools(size);
            measure({.zero_copy = 1, .size = size});
        }
        put(Order{});
        pipe_->finish();
    }

    void follow() {
        for (auto order = get<Order>(); order.kind != Order::Kind::end; order = get<Order>()) {
            const size_t most = order.kind == Order::Kind::use_pools ? largest : room_;
            if (order.point.size == 0 || order.point.size > most) {
                throw wrong("the peer asked for a message size that is out of range");
            }
            obey(order);
        }
    }

  private:
    template <typename T>
    void put(const T& value) {
        std::memcpy(pipe_->outbox(sizeof(T)).data(), &value, sizeof(T));
        pipe_->send(sizeof(T));
    }

    template <typename T>
    T get() {
        T value;
        std::memcpy(static_cast<void*>(&value), pipe_->receive(sizeof(T)).data(), sizeof(T));
        return value;
    }

    void use_pools(size_t size) {
        pipe_->finish();
        pipe_.reset();
        pipe_ = open_pool_pipe(trial_.node, size);
        room_ = size;
    }

    // Calls `visit` for each range of the message that is to be verified.
    template <typename Visit>
    static void for_verified(const Order& order, Visit visit) {
        const size_t size = order.point.size;
        for (size_t at = 0; at < size; at += order.in_full != 0 ? size : frame) {
            visit(at, order.in_full != 0 ? size : std::min<size_t>(8, size - at));
        }
    }

    void send(const Order& order) {
        const Pattern pattern(++sent_);
        const auto message = pipe_->outbox(order.point.size);
        for_verified(order,
                     [&](size_t at, size_t size) { pattern.fill(message.subspan(at, size), at); });
        pipe_->send(message.size());
    }

    void receive(const Order& order) {
        const Pattern pattern(++received_);
        const auto message = pipe_->receive(order.point.size);
        for_verified(order, [&](size_t at, size_t size) {
            if (pattern.first_mismatch(message.subspan(at, size), at)) {
                throw wrong(
                    fmt::format("a message of {} bytes arrived with wrong bytes", message.size()));
            }
        });
    }

    void obey(const Order& order) {
        if (order.kind == Order::Kind::use_pools) {
            use_pools(order.point.size);
        } else if (order.kind == Order::Kind::note) {
            trial_.report(order.point);
        } else {
            for (uint64_t i = 0; i < order.count; ++i) {
                receive(order);
                if (order.kind == Order::Kind::echo) {
                    send(order);
                }
            }
            put(order.count);
        }
    }

    // Returns the time until the other end has it all. For echoes, adds each round trip.
    Clock::duration command(const Order& order, std::vector<uint64_t>& round_trips) {
        put(order);
        const auto start = Clock::now();
        for (uint64_t i = 0; i < order.count; ++i) {
            const auto sent_at = Clock::now();
            send(order);
            if (order.kind == Order::Kind::echo) {
                receive(order);
                round_trips.push_back(std::chrono::nanoseconds(Clock::now() - sent_at).count());
            }
        }
        get<uint64_t>();
        return Clock::now() - start;
    }

    // Doubles the count until a run fills half the time, and returns that run's rate.
    double repeat(Order order, std::vector<uint64_t>& round_trips) {
        for (order.count = 2;; order.count *= 2) {
            const std::chrono::duration<double> elapsed = command(order, round_trips);
            if (elapsed >= trial_.duration / 2) {
                return static_cast<double>(order.count * order.point.size) / elapsed.count();
            }
        }
    }

    void measure(TrialPoint point) {
        std::vector<uint64_t> round_trips;
        command({Order::Kind::echo, 2, 1, point}, round_trips);
        point.verified_bytes = 2 * point.size;
        round_trips.clear();

        const uint64_t in_full = trial_.verifies_all ? 1 : 0;
        repeat({Order::Kind::echo, 0, in_full, point}, round_trips);
        point.verified_bytes += in_full * round_trips.size() * point.size;
        const Latency latency = summarise(point.size, round_trips);
        point.median_ns = latency.median_ns;
        point.p99_ns = latency.p99_ns;
        point.bytes_per_second =
            static_cast<uint64_t>(repeat({Order::Kind::sink, 0, in_full, point}, round_trips));
        put(Order{.kind = Order::Kind::note, .point = point});
        trial_.report(point);
    }

    const Trial& trial_;
    std::unique_ptr<Pipe> pipe_;
    size_t room_ = largest;
    uint64_t sent_ = 0;
    uint64_t received_ = 0;
};

}  // namespace

void Trial::run() const {
    End end(*this);
    if (end.meet()) {
        end.lead();
    } else {
        end.follow();
    }
}

}  // namespace strixadm
