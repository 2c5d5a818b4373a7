// SPDX-License-Identifier: GPL-2.0
// A stream's zero-copy interface. Resources up throws on failure; the other calls return -errno.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "common/posix.h"
#include "strix_stream.h"

namespace guest {

lab::Fd open_stream(const std::string& node, int flags);
strix_stream_setup pools_of(uint32_t slots, size_t slot_size);

class Pools {
  public:
    using Messages = std::vector<strix_stream_message>;

    Pools(const std::string& node, const strix_stream_setup& wanted);
    Pools(const Pools&) = delete;
    Pools& operator=(const Pools&) = delete;
    ~Pools();

    uint8_t* tx(uint32_t slot) const { return tx_ + size_t{slot} * setup.slot_size; }
    uint8_t* rx(uint32_t slot) const { return rx_ + size_t{slot} * setup.slot_size; }

    int call(unsigned long request, Messages& messages, uint32_t flags = 0) const;
    int post(const std::vector<uint32_t>& slots) const;
    int post_all() const;
    int submit(uint32_t slot, size_t length, uint64_t tag = 0) const;
    // Throws unless a message comes.
    strix_stream_message reap(uint32_t kind) const;
    // Reaps until there is no message, and returns why.
    int reap_to_the_end(uint32_t flags) const;
    strix_stream_stats stats() const;

    lab::Fd file;
    strix_stream_setup setup;

  private:
    uint8_t* map(const strix_stream_pool& pool) const;

    uint8_t* tx_ = nullptr;
    uint8_t* rx_ = nullptr;
};

}  // namespace guest
