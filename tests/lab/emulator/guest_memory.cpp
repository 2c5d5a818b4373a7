// SPDX-License-Identifier: GPL-2.0
#include "emulator/guest_memory.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstring>

namespace lab::emulator {

std::span<std::byte> GuestMemory::contents(const Fd& file) {
    struct stat status{};
    check(fstat(file.get(), &status), "fstat of guest RAM");
    std::span<std::byte>& known = files_[status.st_ino];
    if (known.empty()) {
        const auto size = static_cast<size_t>(status.st_size);
        void* bytes = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
        check(bytes == MAP_FAILED ? -1 : 0, "mmap of guest RAM");
        known = {static_cast<std::byte*>(bytes), size};
    }
    return known;
}

bool GuestMemory::map(uint64_t address, uint64_t size, const Fd& file, uint64_t offset,
                      bool writable) {
    const std::span<std::byte> ram = contents(file);
    if (offset > ram.size() || size > ram.size() - offset) {
        return false;
    }
    unmap(address, size);
    windows_[address] = {.size = size, .bytes = ram.data() + offset, .writable = writable};
    return true;
}

void GuestMemory::unmap(uint64_t address, uint64_t size) {
    const uint64_t end = size > UINT64_MAX - address ? UINT64_MAX : address + size;
    auto next = windows_.upper_bound(address);
    if (next != windows_.begin()) {
        --next;
    }
    while (next != windows_.end() && next->first < end) {
        const auto [start, window] = *next;
        if (start + window.size <= address) {
            ++next;
            continue;
        }
        next = windows_.erase(next);
        if (start < address) {
            windows_[start] = {address - start, window.bytes, window.writable};
        }
        if (start + window.size > end) {
            windows_[end] = {start + window.size - end, window.bytes + (end - start),
                             window.writable};
        }
    }
}

void GuestMemory::clear() {
    windows_.clear();
    for (const auto& [inode, bytes] : files_) {
        munmap(bytes.data(), bytes.size());
    }
    files_.clear();
}

std::span<std::byte> GuestMemory::find(uint64_t address, size_t size, Access access) const {
    auto found = windows_.upper_bound(address);
    if (found == windows_.begin()) {
        return {};
    }
    const auto& [start, window] = *--found;
    const uint64_t offset = address - start;
    if (offset >= window.size || (access == Access::kWrite && !window.writable)) {
        return {};
    }
    return {window.bytes + offset, std::min<uint64_t>(size, window.size - offset)};
}

bool GuestMemory::read(uint64_t address, std::span<std::byte> into) const {
    while (!into.empty()) {
        const auto part = find(address, into.size(), Access::kRead);
        if (part.empty()) {
            return false;
        }
        std::memcpy(into.data(), part.data(), part.size());
        address += part.size();
        into = into.subspan(part.size());
    }
    return true;
}

bool GuestMemory::write(uint64_t address, std::span<const std::byte> from) const {
    while (!from.empty()) {
        const auto part = find(address, from.size(), Access::kWrite);
        if (part.empty()) {
            return false;
        }
        std::memcpy(part.data(), from.data(), part.size());
        address += part.size();
        from = from.subspan(part.size());
    }
    return true;
}

}  // namespace lab::emulator
