// SPDX-License-Identifier: GPL-2.0
// Usage: gloo-allreduce RANK DIRECTORY
// All-reduces a vector over Gloo's verbs transport, and checks every element. The two ranks meet
// in a directory that both can see.
#include <gloo/allreduce_ring_chunked.h>
#include <gloo/barrier_all_to_all.h>
#include <gloo/rendezvous/context.h>
#include <gloo/rendezvous/file_store.h>
#include <gloo/transport/ibverbs/device.h>

#include <cstdio>
#include <numeric>

namespace {

bool all_reduce(int rank, const char* directory) {
    constexpr int kCount = 500000;
    // Gloo has no default for the port and the GID index.
    auto device = gloo::transport::ibverbs::CreateDevice({.name = "", .port = 1, .index = 0});
    gloo::rendezvous::FileStore store(directory);
    const auto context = std::make_shared<gloo::rendezvous::Context>(rank, 2);
    context->connectFullMesh(store, device);

    std::vector<float> values(kCount);
    std::iota(values.begin(), values.end(), static_cast<float>(7 * rank));
    gloo::AllreduceRingChunked<float> all_reduce(context, {values.data()}, kCount);
    gloo::BarrierAllToAll barrier(context);
    all_reduce.run();
    barrier.run();
    for (int i = 0; i < kCount; ++i) {
        if (values[i] != static_cast<float>(2 * i + 7)) {
            return false;
        }
    }
    return true;
}

}  // namespace

int main(int argc, char** argv) try {
    const bool right = argc == 3 && all_reduce(std::stoi(argv[1]), argv[2]);
    std::puts(right ? "right" : "wrong");
    return right ? 0 : 1;
} catch (const std::exception& error) {
    std::puts(error.what());
    return 1;
}
