// SPDX-License-Identifier: GPL-2.0
// Takes the place of strixadm-gpu's library, with the CPU for a GPU and udmabuf for its memory.
// With $STAND_IN_STALE, the last page of each large message never reaches that memory.
#include <fcntl.h>
#include <linux/udmabuf.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>

#include "gpu/plugin.h"

namespace strixadm {
namespace {

constexpr size_t kPage = 4096;
// As when ROCm hands out a part of a larger allocation.
constexpr size_t kOffset = 3 * kPage;

void require(bool holds, const std::string& what) {
    if (!holds) {
        throw Error(Exit::selftest, "the stand-in failed in " + what, "mend the test");
    }
}

class StandInMemory final : public Memory {
  public:
    StandInMemory(size_t size, bool exported)
        : length_(kOffset + (size / kPage + 1) * kPage),
          stale_(exported && std::getenv("STAND_IN_STALE") != nullptr) {
        require(ftruncate(file_, static_cast<off_t>(length_)) == 0, "ftruncate");
        mapping_ = map(PROT_READ | PROT_WRITE);
        place_.bytes = {mapping_ + kOffset, size};
        if (!exported) {
            return;
        }
        // Like a GPU's, this address is of no use to the CPU or to ibv_reg_mr.
        unreachable_ = map(PROT_NONE);
        require(fcntl(file_, F_ADD_SEALS, F_SEAL_SHRINK) == 0, "sealing");
        const int exporter = open("/dev/udmabuf", O_RDWR);
        udmabuf_create create{static_cast<__u32>(file_), 0, 0, length_};
        place_ = {
            {unreachable_ + kOffset, size}, ioctl(exporter, UDMABUF_CREATE, &create), kOffset};
        close(exporter);
        require(place_.dmabuf >= 0, "/dev/udmabuf");
    }

    ~StandInMemory() override {
        if (unreachable_ != nullptr) {
            munmap(unreachable_, length_);
            close(place_.dmabuf);
        }
        munmap(mapping_, length_);
        close(file_);
    }

    [[nodiscard]] Place place() const override { return place_; }

    void fill(Range range, const Pattern& pattern) override {
        const size_t size = stale_ && range.size > 1 << 20 ? range.size - kPage : range.size;
        for (size_t index = 0; index < size; ++index) {
            mapping_[kOffset + range.offset + index] = pattern.at(index);
        }
    }

    std::span<const std::byte> read(Range range) override {
        return {mapping_ + kOffset + range.offset, range.size};
    }

  private:
    [[nodiscard]] std::byte* map(int protection) const {
        void* address = mmap(nullptr, length_, protection, MAP_SHARED, file_, 0);
        require(address != MAP_FAILED, "mmap");
        return static_cast<std::byte*>(address);
    }

    int file_ = memfd_create("stand-in", MFD_ALLOW_SEALING);
    size_t length_;
    bool stale_;
    std::byte* mapping_ = nullptr;
    std::byte* unreachable_ = nullptr;
    Place place_;
};

class StandIn final : public Gpu {
  public:
    [[nodiscard]] std::string name() const override { return "stand-in"; }
    std::unique_ptr<Memory> host_memory(size_t size) override {
        return std::make_unique<StandInMemory>(size, false);
    }
    std::unique_ptr<Memory> device_memory(size_t size) override {
        return std::make_unique<StandInMemory>(size, true);
    }
};

}  // namespace

Gpu* strixadm_open_gpu_1() {
    return new StandIn;
}

}  // namespace strixadm
