// SPDX-License-Identifier: GPL-2.0
#include "guest/support/arena.h"

#include <cstdlib>
#include <cstring>

namespace guest {
namespace {

constexpr uint8_t kGuard = Arena::kWipedWord & 0xff;
constexpr uint8_t kFence = 0xfe;
constexpr size_t kFenceSize = kPage / 2;

bool is_all(const uint8_t* data, size_t length, uint8_t value) {
    return length == 0 || (*data == value && std::memcmp(data, data + 1, length - 1) == 0);
}

}  // namespace

Arena::Arena(const Device& device, size_t size, int access)
    : size(size),
      memory_(static_cast<uint8_t*>(std::aligned_alloc(kPage, size + 2 * kPage)), std::free) {
    uint8_t* start = memory_.get() + kFenceSize;
    std::memset(memory_.get(), kFence, kFenceSize);
    std::memset(start, kGuard, size + kPage);
    std::memset(start + size + kPage, kFence, kFenceSize);
    mr_ = own(ibv_reg_mr(device.pd.get(), start, size + kPage, access), ibv_dereg_mr, "ibv_reg_mr");
}

ibv_sge Arena::sge(size_t offset, size_t length) const {
    return {reinterpret_cast<uintptr_t>(range(offset, length).data()),
            static_cast<uint32_t>(length), mr_->lkey};
}

void Arena::wipe(size_t offset, size_t length) const {
    std::memset(range(offset, length).data(), kGuard, length);
}

bool Arena::is_wiped(size_t offset, size_t length) const {
    return is_all(range(offset, length).data(), length, kGuard);
}

bool Arena::fences_stand() const {
    return is_all(memory_.get(), kFenceSize, kFence) &&
           is_all(memory_.get() + kFenceSize + size + kPage, kFenceSize, kFence);
}

bool Arena::shows_a_fence(size_t offset, size_t length) const {
    const std::vector<uint8_t> piece(8, kFence);
    return memmem(range(offset, length).data(), length, piece.data(), piece.size()) != nullptr;
}

}  // namespace guest
