// SPDX-License-Identifier: GPL-2.0
#include "guest/support/guarded_buffer.h"

#include <cstdlib>
#include <cstring>

namespace guest {
namespace {

constexpr uint8_t kPoison = GuardedBuffer::kPoisonWord & 0xff;
constexpr uint8_t kCanary = 0xfe;
constexpr size_t kCanarySize = kPage / 2;

bool is_all(const uint8_t* data, size_t length, uint8_t value) {
    return length == 0 || (*data == value && std::memcmp(data, data + 1, length - 1) == 0);
}

}  // namespace

GuardedBuffer::GuardedBuffer(const Device& device, size_t size, int access)
    : size(size),
      memory_(static_cast<uint8_t*>(std::aligned_alloc(kPage, size + 2 * kPage)), std::free) {
    uint8_t* start = memory_.get() + kCanarySize;
    std::memset(memory_.get(), kCanary, kCanarySize);
    std::memset(start, kPoison, size + kPage);
    std::memset(start + size + kPage, kCanary, kCanarySize);
    mr_ = own(ibv_reg_mr(device.pd.get(), start, size + kPage, access), ibv_dereg_mr, "ibv_reg_mr");
}

ibv_sge GuardedBuffer::sge(size_t offset, size_t length) const {
    return {reinterpret_cast<uintptr_t>(range(offset, length).data()),
            static_cast<uint32_t>(length), mr_->lkey};
}

void GuardedBuffer::poison(size_t offset, size_t length) const {
    std::memset(range(offset, length).data(), kPoison, length);
}

bool GuardedBuffer::is_poisoned(size_t offset, size_t length) const {
    return is_all(range(offset, length).data(), length, kPoison);
}

bool GuardedBuffer::canaries_are_intact() const {
    return is_all(memory_.get(), kCanarySize, kCanary) &&
           is_all(memory_.get() + kCanarySize + size + kPage, kCanarySize, kCanary);
}

bool GuardedBuffer::contains_canary(size_t offset, size_t length) const {
    const std::vector<uint8_t> piece(8, kCanary);
    return memmem(range(offset, length).data(), length, piece.data(), piece.size()) != nullptr;
}

}  // namespace guest
