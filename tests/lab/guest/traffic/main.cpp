// SPDX-License-Identifier: GPL-2.0
// Verified two-way traffic on several QPs, between two processes that find each other as in
// side_channel.h. Prints "progress N" once every QP has carried more of every kind each way, at
// the start and after each SIGUSR1. SIGTERM to either process ends both, in good order.
#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>

#include <algorithm>
#include <cstdio>

#include "common/text.h"
#include "guest/support/signal_control.h"
#include "guest/traffic/stream.h"

namespace guest {
namespace {

constexpr const char* kUsage = R"(usage: traffic strict|recover|untrusted SEED
  strict     Every request must succeed.
  recover    Requests may fail. All must then complete by themselves, and new QPs take over.
  untrusted  Packets may be forged, so bytes may be wrong and QPs may stall, and are replaced.
)";

enum class Mode : uint8_t { kStrict, kRecover, kUntrusted };

constexpr uint64_t kStepsOfProgress = 8;
// 5 ms. Resending any sooner takes the CPU from the very process that is behind.
constexpr uint8_t kRnrTimer = 18;
constexpr Wait kStalled = 400ms;
// A forged packet can fail one QP, or stall one of its directions, while all else goes on.
constexpr Wait kOneQpStalled = 3s;

class Traffic {
  public:
    Traffic(Mode mode, uint64_t seed) : mode_(mode), seed_(seed) {
        lab::check(fcntl(events_->fd, F_SETFL, O_NONBLOCK), "fcntl");
    }

    void run() {
        while (!control_.stop) {
            connect();
            const bool finished = carry();
            memory_.check_bounds();
            if (!finished) {
                fmt::print("failed {}: {}\n", ++failures_, streams_[0].error);
            }
            device_.await_active();
            control_.stop |= channel_.exchange(control_.stop);
            if (finished) {
                check_nothing_is_left();
            }
        }
        fmt::print("verified {} steps\n", steps_);
    }

  private:
    void connect() {
        streams_.clear();
        memory_.atomics.poison(0, memory_.atomics.size);
        for (const GuardedBuffer& buffer : memory_.targets) {
            buffer.poison(0, buffer.size);
        }
        // Timeout 0 is the case with no limit of the program's own.
        const QpOptions options{.timeout = static_cast<uint8_t>(mode_ == Mode::kUntrusted ? 12 : 0),
                                .rnr_timer = kRnrTimer};
        const Memory::Keys keys = channel_.exchange(memory_.keys());
        ++seed_;
        for (unsigned index = 0; index < kStreams; ++index) {
            streams_
                .emplace_back(memory_, Qp(device_, cq_, cq_, options), index, seed_,
                              mode_ != Mode::kUntrusted)
                .connect(channel_, keys);
        }
        channel_.barrier();
        set_goals();
    }

    // True if the streams ended in good order, and false if they failed.
    bool carry() {
        lab::Time heard = lab::Clock::now();
        lab::Time all_moved = heard;
        uint64_t least = 0;
        while (!std::ranges::all_of(streams_, &Stream::is_flushed)) {
            if (std::ranges::all_of(streams_, &Stream::has_finished)) {
                return true;
            }
            for (Stream& stream : streams_) {
                control_.stop |= stream.other_has_stopped();
                stream.advance(control_.stop);
            }
            if (take_completions()) {
                heard = lab::Clock::now();
            }
            if (fewest_steps() != least) {
                least = fewest_steps();
                all_moved = lab::Clock::now();
            }
            const lab::Time deadline = std::min(heard + kStalled, all_moved + kOneQpStalled);
            if (mode_ == Mode::kUntrusted && (control_.stop || lab::Clock::now() > deadline)) {
                std::ranges::for_each(streams_, &Stream::abort);
            }
            if (control_.read()) {
                set_goals();
            }
            report_progress();
        }
        return false;
    }

    uint64_t fewest_steps() const {
        uint64_t fewest = UINT64_MAX;
        for (const Stream& stream : streams_) {
            fewest = std::min({fewest, stream.sent(), stream.received()});
        }
        return fewest;
    }

    // Sleeps a little if there are none, to leave the machine's CPUs to the other guest.
    bool take_completions() {
        std::array<ibv_wc, 32> wcs{};
        must(ibv_req_notify_cq(cq_.cq.get(), 0), "ibv_req_notify_cq");
        const int count = ibv_poll_cq(cq_.cq.get(), wcs.size(), wcs.data());
        must(count < 0 ? EIO : 0, "ibv_poll_cq");
        for (const ibv_wc& wc : std::span(wcs).first(count)) {
            Stream& stream = streams_.at(Stream::index_of(wc));
            const uint64_t before = stream.received();
            stream.complete(wc);
            steps_ += stream.received() - before;
            if (mode_ == Mode::kStrict && !stream.error.empty()) {
                throw std::runtime_error("a request failed: " + stream.error);
            }
        }
        if (count == 0) {
            pollfd readable{.fd = events_->fd, .events = POLLIN, .revents = 0};
            poll(&readable, 1, 50);
            ibv_cq* cq = nullptr;
            for (void* context = nullptr; ibv_get_cq_event(events_.get(), &cq, &context) == 0;) {
                ibv_ack_cq_events(cq, 1);
            }
        }
        return count != 0;
    }

    void set_goals() {
        for (unsigned index = 0; index < kStreams; ++index) {
            goals_[index] = {streams_[index].sent() + kStepsOfProgress,
                             streams_[index].received() + kStepsOfProgress};
        }
    }

    void report_progress() {
        for (unsigned index = 0; index < kStreams; ++index) {
            if (streams_[index].sent() < goals_[index].first ||
                streams_[index].received() < goals_[index].second) {
                return;
            }
        }
        control_.report_progress();
    }

    void check_nothing_is_left() const {
        if (cq_.poll(0ms)) {
            throw std::runtime_error("a completion too many");
        }
        for (const GuardedBuffer& buffer : memory_.targets) {
            if (!buffer.is_poisoned(0, buffer.size)) {
                throw std::runtime_error("bytes that belong to no message");
            }
        }
    }

    const Mode mode_;
    uint64_t seed_;
    SignalControl control_;
    const Device device_;
    const Owned<ibv_comp_channel> events_ =
        own(ibv_create_comp_channel(device_.context.get()), ibv_destroy_comp_channel, "channel");
    const Cq cq_{device_, 1024, events_.get()};
    const Memory memory_{device_};
    SideChannel channel_;
    std::deque<Stream> streams_;
    std::array<std::pair<uint64_t, uint64_t>, kStreams> goals_{};
    uint64_t failures_ = 0;
    uint64_t steps_ = 0;
};

}  // namespace
}  // namespace guest

int main(int argc, char** argv) {
    constexpr std::array<std::string_view, 3> kModes{"strict", "recover", "untrusted"};
    const auto* mode = argc == 3 ? std::ranges::find(kModes, argv[1]) : kModes.end();
    if (mode == kModes.end()) {
        std::fputs(guest::kUsage, stderr);
        return 2;
    }
    std::setvbuf(stdout, nullptr, _IOLBF, 0);
    try {
        guest::Traffic(static_cast<guest::Mode>(mode - kModes.begin()), lab::parse_count(argv[2]))
            .run();
    } catch (const std::exception& error) {
        std::fprintf(stderr, "traffic: %s\n", error.what());
        return 1;
    }
}
