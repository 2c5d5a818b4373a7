// SPDX-License-Identifier: GPL-2.0
// What a frame costs transport/, at its sender and its receiver together, beside the cost of
// copying one.
#include <benchmark/benchmark.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>
#include <numeric>
#include <random>
#include <stdexcept>
#include <vector>

extern "C" {
#include "pair.h"
}

namespace {

constexpr size_t kFrameBytes = 4096;

// An item is a frame of payload. Header frames of bulk runs, trailers and reports are overhead.
void transport(benchmark::State& state, bool bulk) {
    const std::unique_ptr<pair, void (*)(pair*)> peers(pair_create(bulk), pair_destroy);
    for ([[maybe_unused]] const auto iteration : state) {
        pair_step(peers.get());
    }
    const uint64_t frames = pair_finish(peers.get());
    if (frames == 0) {
        throw std::logic_error("the transport did not carry every run once");
    }
    state.SetItemsProcessed(static_cast<int64_t>(frames));
}
BENCHMARK_CAPTURE(transport, bulk, true);
BENCHMARK_CAPTURE(transport, small, false);

// The frames far outgrow any cache, and come in an order that no prefetcher knows. Nothing else
// is allowed to make the copy dear: its destination is in cache, and its pages are huge ones.
class ColdFrames {
  public:
    ColdFrames() : order_(kBytes / kFrameBytes) {
        void* memory =
            mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (memory == MAP_FAILED) {
            throw std::bad_alloc();
        }
        madvise(memory, kBytes, MADV_HUGEPAGE);
        bytes_ = static_cast<uint8_t*>(memset(memory, 1, kBytes));
        std::iota(order_.begin(), order_.end(), 0);
        std::ranges::shuffle(order_, std::minstd_rand());
    }

    const uint8_t* next() {
        return bytes_ + size_t{order_[at_++ % (kBytes / kFrameBytes)]} * kFrameBytes;
    }

  private:
    static constexpr size_t kBytes = size_t{512} << 20;

    std::vector<uint32_t> order_;
    uint8_t* bytes_;
    size_t at_ = 0;
};

void copy_uncached_frame(benchmark::State& state) {
    static ColdFrames frames;
    alignas(kFrameBytes) std::array<uint8_t, kFrameBytes> copy{};
    // Hidden from the compiler, so that the C library chooses how to copy.
    size_t length = copy.size();
    benchmark::DoNotOptimize(length);
    for ([[maybe_unused]] const auto iteration : state) {
        benchmark::DoNotOptimize(memcpy(copy.data(), frames.next(), length));
        benchmark::ClobberMemory();
    }
    state.SetItemsProcessed(state.iterations());
}
BENCHMARK(copy_uncached_frame);

}  // namespace
