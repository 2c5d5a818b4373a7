// SPDX-License-Identifier: GPL-2.0
// streamrate copy|pools send|receive NODE COUNT [SIZE SLOTS]
// Moves that many messages, by default of 1 MiB and through 16 slots. The receiver prints the bytes
// per second after the first few. `copy` also suits the in-tree driver's nodes.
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

constexpr uint64_t kWarmUp = 8;

struct Transfer {
    bool sends;
    std::string node;
    uint64_t count;
    size_t size = kMiB;
    uint32_t slots = 16;
};

// `move` sends or receives message `i`, whose first word is `i`, and returns where that is.
void run(const Transfer& transfer, const std::function<const uint8_t*(uint64_t)>& move) {
    lab::Time start;
    fmt::print("opened\n");
    std::fflush(stdout);
    for (uint64_t i = 0; i < transfer.count + kWarmUp; ++i) {
        start = i == kWarmUp ? lab::Clock::now() : start;
        must(std::memcmp(move(i), &i, sizeof(i)) == 0 ? 0 : EBADMSG, "a message");
    }
    const std::chrono::duration<double> elapsed = lab::Clock::now() - start;
    if (!transfer.sends) {
        fmt::print("{:.0f}\n",
                   static_cast<double>(transfer.count * transfer.size) / elapsed.count());
    }
}

void by_copy(const Transfer& transfer) {
    const bool sends = transfer.sends;
    const lab::Fd file = open_stream(transfer.node, sends ? O_WRONLY : O_RDONLY);
    std::vector<uint8_t> message(transfer.size, 1);
    run(transfer, [&](uint64_t i) {
        const uint64_t stamp = sends ? i : ~i;
        std::memcpy(message.data(), &stamp, sizeof(stamp));
        for (size_t at = 0; at < transfer.size;) {
            const ssize_t moved = sends ? write(file.get(), &message[at], transfer.size - at)
                                        : read(file.get(), &message[at], transfer.size - at);
            must(moved > 0 ? 0 : moved == 0 ? ENODATA : errno, sends ? "write" : "read");
            at += moved;
        }
        return message.data();
    });
}

void by_pools(const Transfer& transfer) {
    const bool sends = transfer.sends;
    const Pools pools(transfer.node, pools_of(transfer.slots, transfer.size));
    must(sends ? 0 : -pools.post_all(), "POST_RX");
    run(transfer, [&](uint64_t i) {
        const uint32_t slot = i % transfer.slots;
        if (!sends) {
            must(i == 0 ? 0 : -pools.post({(slot + transfer.slots - 1) % transfer.slots}),
                 "POST_RX");
            return pools.rx(pools.reap(STRIX_STREAM_RECEIVED).slot);
        }
        if (i >= transfer.slots) {
            pools.reap(STRIX_STREAM_SENT);
        }
        std::memcpy(pools.tx(slot), &i, sizeof(i));
        must(-pools.submit(slot, transfer.size), "SUBMIT_TX");
        return pools.tx(slot);
    });
    lab::check(fsync(pools.file.get()), "fsync");
}

}  // namespace
}  // namespace guest

int main(int argc, char** argv) try {
    const lab::Words words(argv + 1, argv + argc);
    guest::Transfer transfer{words.at(1) == "send", words.at(2), lab::parse_count(words.at(3))};
    if (words.size() > 4) {
        transfer.size = lab::parse_count(words[4]);
        transfer.slots = lab::parse_count(words.at(5));
    }
    (words[0] == "pools" ? guest::by_pools : guest::by_copy)(transfer);
    return 0;
} catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}
