// SPDX-License-Identifier: GPL-2.0
// Virtual time, the seeded random numbers, and the way that every check reports a failure.
#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <string>
#include <vector>

namespace sim {

using Nanos = uint64_t;
inline constexpr Nanos kMicro = 1000;
inline constexpr Nanos kMilli = 1000 * kMicro;
inline constexpr Nanos kSecond = 1000 * kMilli;
inline constexpr Nanos kNever = UINT64_MAX;

// Prints the message with the seed, the time and a stack trace, and aborts.
[[noreturn]] void fail(const char* format, ...) __attribute__((format(printf, 1, 2)));

// SplitMix64. The standard library's distributions differ between releases, and a seed must not.
class Random {
  public:
    explicit Random(uint64_t seed) : state_(seed) {}

    uint64_t next() {
        uint64_t value = state_ += 0x9e3779b97f4a7c15;
        value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9;
        value = (value ^ (value >> 27)) * 0x94d049bb133111eb;
        return value ^ (value >> 31);
    }
    uint64_t below(uint64_t limit) { return limit == 0 ? 0 : next() % limit; }
    uint64_t between(uint64_t least, uint64_t most) { return least + below(most - least + 1); }
    bool chance(double share) {
        return share > 0 && static_cast<double>(next() >> 11) < share * 0x1p53;
    }

  private:
    uint64_t state_;
};

// Calls a function at a set time. The function runs on no CPU, and takes no time.
class Alarm {
  public:
    explicit Alarm(std::function<void()> action) : action_(std::move(action)) {}
    Alarm(const Alarm&) = delete;
    Alarm& operator=(const Alarm&) = delete;
    ~Alarm() { cancel(); }

    void set(Nanos when);
    void set_if_sooner(Nanos when);
    void cancel();
    bool is_set() const { return when_ != kNever; }

  private:
    friend class Timeline;

    std::function<void()> action_;
    Nanos when_ = kNever;
};

// There is one at a time, because the kernel's interfaces have no argument that could name it.
class Timeline {
  public:
    explicit Timeline(uint64_t seed);
    Timeline(const Timeline&) = delete;
    Timeline& operator=(const Timeline&) = delete;
    ~Timeline();

    static Timeline& get() { return *instance_; }

    Nanos now() const { return now_; }
    uint64_t seed() const { return seed_; }
    Random& random() { return random_; }
    // Of the time of every alarm so far. Two runs that agree on it took the same course.
    uint64_t digest() const { return digest_; }

    void after(Nanos delay, std::function<void()> action);
    // Moves to `when` if no alarm is due by then.
    bool skip_to(Nanos when);
    void run_next_alarm();

    // Says where a failure happened.
    std::function<std::string()> describe_context;

  private:
    friend class Alarm;
    friend void fail(const char* format, ...);

    static Timeline* instance_;

    uint64_t seed_;
    Random random_;
    Nanos now_ = kSecond;  // to the product, a time of 0 means "never happened"
    uint64_t digest_ = 0;
    std::vector<Alarm*> alarms_;  // the soonest is last, where nearly every change is
    std::list<Alarm> single_use_;
};

inline Nanos now() {
    return Timeline::get().now();
}

inline Random& rng() {
    return Timeline::get().random();
}

}  // namespace sim
