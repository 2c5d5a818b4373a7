// SPDX-License-Identifier: GPL-2.0
#include "stream/selftest.h"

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

constexpr size_t frame_size = 4096;
constexpr size_t largest = size_t{64} << 20;

struct Hello {
    std::array<char, 24> magic{"strixadm stream trial 1"};
    uint64_t tie_breaker = 0;  // random; the end with the lower one leads
};

// What the leader has the other end do.
struct Request {
    enum class Kind : uint64_t { echo, sink, report, use_pools, end };

    Kind kind = Kind::end;
    uint64_t count = 0;
    uint64_t verify_all = 0;
    StreamPoint point{};
};

Error selftest_failure(const std::string& cause) {
    return {
        Exit::selftest, cause,
        "make sure that nothing else has the stream open; if it recurs, report it with the file "
        "from `sudo strixadm report`"};
}

class Endpoint {
  public:
    explicit Endpoint(const StreamSelftest& selftest)
        : selftest_(selftest), pipe_(open_byte_pipe(selftest.node)) {}

    // Returns whether this end leads.
    bool handshake() {
        std::random_device random;
        Hello own;
        own.tie_breaker = uint64_t{random()} << 32 | random();
        const Milliseconds usual = std::exchange(pipe_->timeout, selftest_.wait);
        put(own);
        const auto other = get<Hello>();
        if (other.magic != own.magic || other.tie_breaker == own.tie_breaker) {
            throw selftest_failure("the other end of the stream is not this release's strixadm");
        }
        pipe_->timeout = usual;
        return own.tie_breaker < other.tie_breaker;
    }

    void lead() {
        for (const size_t size : selftest_.sizes) {
            measure({.zero_copy = 0, .size = size});
        }
        for (const size_t size : selftest_.has_pools ? selftest_.sizes : std::vector<size_t>()) {
            put(Request{.kind = Request::Kind::use_pools, .point = {.size = size}});
            use_pools(size);
            measure({.zero_copy = 1, .size = size});
        }
        put(Request{});
        pipe_->finish();
    }

    void follow() {
        for (auto request = get<Request>(); request.kind != Request::Kind::end;
             request = get<Request>()) {
            const size_t max_size = request.kind == Request::Kind::use_pools ? largest : max_size_;
            if (request.point.size == 0 || request.point.size > max_size) {
                throw selftest_failure("the peer asked for a message size that is out of range");
            }
            serve(request);
        }
    }

  private:
    template <typename T>
    void put(const T& value) {
        std::memcpy(pipe_->send_buffer(sizeof(T)).data(), &value, sizeof(T));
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
        pipe_ = open_pool_pipe(selftest_.node, size);
        max_size_ = size;
    }

    // Calls `visit` for each range of the message that is to be verified.
    template <typename Visit>
    static void for_verified(const Request& request, Visit visit) {
        const size_t size = request.point.size;
        for (size_t at = 0; at < size; at += request.verify_all != 0 ? size : frame_size) {
            visit(at, request.verify_all != 0 ? size : std::min<size_t>(8, size - at));
        }
    }

    void send(const Request& request) {
        const Pattern pattern(++sent_);
        const auto message = pipe_->send_buffer(request.point.size);
        for_verified(request,
                     [&](size_t at, size_t size) { pattern.fill(message.subspan(at, size), at); });
        pipe_->send(message.size());
    }

    void receive(const Request& request) {
        const Pattern pattern(++received_);
        const auto message = pipe_->receive(request.point.size);
        for_verified(request, [&](size_t at, size_t size) {
            if (pattern.first_mismatch(message.subspan(at, size), at)) {
                throw selftest_failure(
                    fmt::format("a message of {} bytes arrived with wrong bytes", message.size()));
            }
        });
    }

    void serve(const Request& request) {
        if (request.kind == Request::Kind::use_pools) {
            use_pools(request.point.size);
        } else if (request.kind == Request::Kind::report) {
            selftest_.report(request.point);
        } else {
            for (uint64_t i = 0; i < request.count; ++i) {
                receive(request);
                if (request.kind == Request::Kind::echo) {
                    send(request);
                }
            }
            put(request.count);
        }
    }

    // Returns the time until the other end has it all. For echoes, adds each round trip.
    Clock::duration run_request(const Request& request, std::vector<uint64_t>& round_trips) {
        put(request);
        const auto start = Clock::now();
        for (uint64_t i = 0; i < request.count; ++i) {
            const auto sent_at = Clock::now();
            send(request);
            if (request.kind == Request::Kind::echo) {
                receive(request);
                round_trips.push_back(std::chrono::nanoseconds(Clock::now() - sent_at).count());
            }
        }
        get<uint64_t>();
        return Clock::now() - start;
    }

    // Doubles the count until a run fills half the time, and returns that run's rate.
    double repeat(Request request, std::vector<uint64_t>& round_trips) {
        for (request.count = 2;; request.count *= 2) {
            const std::chrono::duration<double> elapsed = run_request(request, round_trips);
            if (elapsed >= selftest_.duration / 2) {
                return static_cast<double>(request.count * request.point.size) / elapsed.count();
            }
        }
    }

    void measure(StreamPoint point) {
        std::vector<uint64_t> round_trips;
        run_request({Request::Kind::echo, 2, 1, point}, round_trips);
        point.verified_bytes = 2 * point.size;
        round_trips.clear();

        const uint64_t verify_all = selftest_.verifies_all ? 1 : 0;
        repeat({Request::Kind::echo, 0, verify_all, point}, round_trips);
        point.verified_bytes += verify_all * round_trips.size() * point.size;
        const Latency latency = summarise(point.size, round_trips);
        point.median_ns = latency.median_ns;
        point.p99_ns = latency.p99_ns;
        point.bytes_per_second =
            static_cast<uint64_t>(repeat({Request::Kind::sink, 0, verify_all, point}, round_trips));
        put(Request{.kind = Request::Kind::report, .point = point});
        selftest_.report(point);
    }

    const StreamSelftest& selftest_;
    std::unique_ptr<Pipe> pipe_;
    size_t max_size_ = largest;
    uint64_t sent_ = 0;
    uint64_t received_ = 0;
};

}  // namespace

void StreamSelftest::run() const {
    Endpoint endpoint(*this);
    if (endpoint.handshake()) {
        endpoint.lead();
    } else {
        endpoint.follow();
    }
}

}  // namespace strixadm
