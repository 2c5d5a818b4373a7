// SPDX-License-Identifier: GPL-2.0
#include "guest/support/pools.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include <numeric>

#include "guest/support/verbs.h"

namespace guest {

lab::Fd open_stream(const std::string& node, int flags) {
    return lab::Fd(lab::check(open(node.c_str(), flags | O_CLOEXEC), node));
}

strix_stream_setup pools_of(uint32_t slots, size_t slot_size) {
    strix_stream_setup setup{};
    setup.version = STRIX_STREAM_VERSION;
    setup.slot_size = slot_size;
    setup.tx.slots = setup.rx.slots = slots;
    return setup;
}

Pools::Pools(const std::string& node, const strix_stream_setup& wanted)
    : file(open_stream(node, O_RDWR)), setup(wanted) {
    lab::check(ioctl(file.get(), STRIX_STREAM_SETUP, &setup), "SETUP");
    tx_ = map(setup.tx);
    rx_ = map(setup.rx);
}

Pools::~Pools() {
    for (const auto& [memory, slots] : {std::pair{tx_, setup.tx.slots}, {rx_, setup.rx.slots}}) {
        if (memory != nullptr) {
            munmap(memory, size_t{slots} * setup.slot_size);
        }
    }
}

uint8_t* Pools::map(const strix_stream_pool& pool) const {
    if (pool.slots == 0 || pool.flags != 0) {
        return nullptr;
    }
    void* memory = mmap(nullptr, size_t{pool.slots} * setup.slot_size, PROT_READ | PROT_WRITE,
                        MAP_SHARED, file.get(), static_cast<off_t>(pool.offset));
    lab::check(memory == MAP_FAILED ? -1 : 0, "mmap");
    return static_cast<uint8_t*>(memory);
}

int Pools::call(unsigned long request, Messages& messages, uint32_t flags) const {
    const strix_stream_batch batch{reinterpret_cast<uintptr_t>(messages.data()),
                                   static_cast<uint32_t>(messages.size()), flags};
    const int result = ioctl(file.get(), request, &batch);
    return result < 0 ? -errno : result;
}

int Pools::post(const std::vector<uint32_t>& slots) const {
    Messages messages;
    for (const uint32_t slot : slots) {
        messages.push_back({slot, 0, 0, 0, 0});
    }
    return call(STRIX_STREAM_POST_RX, messages);
}

int Pools::post_all() const {
    std::vector<uint32_t> slots(setup.rx.slots);
    std::iota(slots.begin(), slots.end(), 0);
    return post(slots);
}

int Pools::submit(uint32_t slot, size_t length, uint64_t tag) const {
    Messages one{{slot, static_cast<uint32_t>(length), 0, 0, tag}};
    return call(STRIX_STREAM_SUBMIT_TX, one);
}

strix_stream_message Pools::reap(uint32_t kind) const {
    Messages one(1);
    if (const int result = call(STRIX_STREAM_REAP, one, kind); result != 1) {
        fail("REAP", result == 0 ? ENODATA : -result);
    }
    return one[0];
}

int Pools::reap_to_the_end(uint32_t flags) const {
    for (Messages some(16);;) {
        if (const int result = call(STRIX_STREAM_REAP, some, flags); result <= 0) {
            return result;
        }
    }
}

strix_stream_stats Pools::stats() const {
    strix_stream_stats stats{};
    lab::check(ioctl(file.get(), STRIX_STREAM_STATS, &stats), "STATS");
    return stats;
}

}  // namespace guest
