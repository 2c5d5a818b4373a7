// SPDX-License-Identifier: GPL-2.0
// streamrate copy|pools send|receive NODE COUNT
// Moves that many messages of 1 MiB. The receiver prints the bytes per second after the first few.
// `copy` also suits the in-tree driver's nodes.
#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <cstring>
#include <functional>

#include "common/text.h"
#include "guest/support/pools.h"
#include "guest/support/verbs.h"

namespace guest {
namespace {

constexpr uint32_t kSlots = 16;
constexpr uint64_t kWarmUp = 8;

// `move` sends or receives message `i`, whose first word is `i`, and returns where that is.
void run(bool sends, uint64_t count, const std::function<const uint8_t*(uint64_t)>& move) {
    lab::Time start;
    fmt::print("opened\n");
    std::fflush(stdout);
    for (uint64_t i = 0; i < count + kWarmUp; ++i) {
        start = i == kWarmUp ? lab::Clock::now() : start;
        must(std::memcmp(move(i), &i, sizeof(i)) == 0 ? 0 : EBADMSG, "a message");
    }
    const std::chrono::duration<double> elapsed = lab::Clock::now() - start;
    if (!sends) {
        fmt::print("{:.0f}\n", static_cast<double>(count * kMiB) / elapsed.count());
    }
}

void by_copy(bool sends, const std::string& node, uint64_t count) {
    const lab::Fd file = open_stream(node, sends ? O_WRONLY : O_RDONLY);
    std::vector<uint8_t> message(kMiB, 1);
    run(sends, count, [&](uint64_t i) {
        const uint64_t stamp = sends ? i : ~i;
        std::memcpy(message.data(), &stamp, sizeof(stamp));
        for (size_t at = 0; at < kMiB;) {
            const ssize_t moved = sends ? write(file.get(), &message[at], kMiB - at)
                                        : read(file.get(), &message[at], kMiB - at);
            must(moved > 0 ? 0 : moved == 0 ? ENODATA : errno, sends ? "write" : "read");
            at += moved;
        }
        return message.data();
    });
}

void by_pools(bool sends, const std::string& node, uint64_t count) {
    const Pools pools(node, pools_of(kSlots, kMiB));
    must(sends ? 0 : -pools.post_all(), "POST_RX");
    run(sends, count, [&](uint64_t i) {
        const uint32_t slot = i % kSlots;
        if (!sends) {
            must(i == 0 ? 0 : -pools.post({(slot + kSlots - 1) % kSlots}), "POST_RX");
            return pools.rx(pools.reap(STRIX_STREAM_RECEIVED).slot);
        }
        if (i >= kSlots) {
            pools.reap(STRIX_STREAM_SENT);
        }
        std::memcpy(pools.tx(slot), &i, sizeof(i));
        must(-pools.submit(slot, kMiB), "SUBMIT_TX");
        return pools.tx(slot);
    });
    lab::check(fsync(pools.file.get()), "fsync");
}

}  // namespace
}  // namespace guest

int main(int argc, char** argv) try {
    const lab::Words words(argv + 1, argv + argc);
    (words.at(0) == "pools" ? guest::by_pools : guest::by_copy)(words.at(1) == "send", words.at(2),
                                                                lab::parse_count(words.at(3)));
    return 0;
} catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}
