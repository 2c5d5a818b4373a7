// SPDX-License-Identifier: GPL-2.0
#include "emulator/vfio_user.h"

#include <linux/vfio.h>
#include <sys/socket.h>

#include <cerrno>
#include <cstring>
#include <stdexcept>

namespace lab::emulator {
namespace {

enum Command : uint8_t {
    kVersion = 1,
    kDmaMap = 2,
    kDmaUnmap = 3,
    kDeviceInfo = 4,
    kRegionInfo = 5,
    kInterruptInfo = 7,
    kSetInterrupts = 8,
    kRegionRead = 9,
    kRegionWrite = 10,
    kReset = 13,
};

constexpr uint32_t kFlagReply = 0x01;
constexpr uint32_t kFlagNoReply = 0x10;
constexpr uint32_t kFlagError = 0x20;
constexpr size_t kInputSize = 65536;
constexpr size_t kMaxFiles = 16;
constexpr std::string_view kCapabilities =
    R"({"capabilities":{"max_msg_fds":16,"max_data_xfer_size":4096}})";

struct DmaMap {
    uint32_t argsz, flags;
    uint64_t offset, address, size;
};

struct DmaUnmap {
    uint32_t argsz, flags;
    uint64_t address, size;
};

struct DeviceInfo {
    uint32_t argsz, flags, regions, interrupt_types;
};

struct SetInterrupts {
    uint32_t argsz, flags, index, start, count;
};

struct RegionAccess {
    uint64_t offset;
    uint32_t region, count;
};

template <typename T>
T parse(std::span<const std::byte> bytes) {
    if (bytes.size() < sizeof(T)) {
        throw std::runtime_error("short vfio-user message");
    }
    T value;
    std::memcpy(&value, bytes.data(), sizeof value);
    return value;
}

template <typename T>
void append(std::string& reply, const T& value) {
    reply.append(reinterpret_cast<const char*>(&value), sizeof value);
}

uint64_t region_size(uint32_t region) {
    if (region == VFIO_PCI_BAR0_REGION_INDEX) {
        return PciFunction::kBarSize;
    }
    return region == VFIO_PCI_CONFIG_REGION_INDEX ? PciFunction::kConfigSize : 0;
}

bool is_valid(const RegionAccess& access) {
    const uint64_t size = region_size(access.region);
    const bool whole_registers = access.offset % 4 == 0 && access.count % 4 == 0;
    return access.offset < size && access.count <= size - access.offset &&
           (whole_registers || access.region == VFIO_PCI_CONFIG_REGION_INDEX);
}

}  // namespace

struct VfioUserServer::Header {
    uint16_t id, command;
    uint32_t size, flags, error;
};

VfioUserServer::VfioUserServer(EventLoop& loop, const std::string& path, Nhi& nhi,
                               std::function<void()> reset)
    : loop_(loop),
      nhi_(nhi),
      reset_(std::move(reset)),
      listener_(listen_unix(path)),
      input_(kInputSize) {
    loop_.watch(listener_.get(), [this] {
        disconnect();
        socket_ = accept_client(listener_);
        loop_.watch(socket_.get(), [this] { drain(); });
    });
}

void VfioUserServer::disconnect() {
    loop_.forget(socket_.get());
    socket_.reset();
    filled_ = 0;
    files_.clear();
    reset_();
    nhi_.pci.clear_vectors();
    nhi_.memory.clear();
}

ssize_t VfioUserServer::receive(std::vector<Fd>& files) {
    iovec space{.iov_base = input_.data() + filled_, .iov_len = input_.size() - filled_};
    alignas(cmsghdr) std::array<char, CMSG_SPACE(kMaxFiles * sizeof(int))> control;
    msghdr message{};
    message.msg_iov = &space;
    message.msg_iovlen = 1;
    message.msg_control = control.data();
    message.msg_controllen = control.size();
    const ssize_t size = recvmsg(socket_.get(), &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    const cmsghdr* rights = size > 0 ? CMSG_FIRSTHDR(&message) : nullptr;
    for (size_t at = 0; rights != nullptr && CMSG_LEN(at) < rights->cmsg_len; at += sizeof(int)) {
        int fd = -1;
        std::memcpy(&fd, CMSG_DATA(rights) + at, sizeof fd);
        files.emplace_back(fd);
    }
    return size;
}

bool VfioUserServer::drain() {
    if (!socket_) {
        return false;
    }
    std::vector<Fd> files;
    const ssize_t size = receive(files);
    if (size <= 0) {
        if (size == 0 || (errno != EAGAIN && errno != EINTR)) {
            disconnect();
        }
        return false;
    }
    filled_ += size;
    Bytes rest(input_.data(), filled_);
    while (rest.size() >= sizeof(Header)) {
        const auto header = parse<Header>(rest);
        if (header.size < sizeof header || header.size > input_.size()) {
            throw std::runtime_error("malformed vfio-user message");
        }
        // A read stops after a message that carries file descriptors, so they belong to its last
        // message.
        if (header.size >= rest.size() && !files.empty()) {
            files_ = std::exchange(files, {});
        }
        if (header.size > rest.size()) {
            break;
        }
        handle(header, rest.subspan(sizeof header, header.size - sizeof header));
        files_.clear();
        rest = rest.subspan(header.size);
    }
    if (!files.empty()) {
        files_ = std::move(files);
    }
    std::memmove(input_.data(), rest.data(), rest.size());
    filled_ = rest.size();
    return true;
}

void VfioUserServer::handle(const Header& header, Bytes body) {
    reply_.resize(sizeof header);
    const int error = dispatch(header.command, body);
    if ((header.flags & kFlagNoReply) != 0) {
        return;
    }
    const Header answer{.id = header.id,
                        .command = header.command,
                        .size = static_cast<uint32_t>(reply_.size()),
                        .flags = error == 0 ? kFlagReply : kFlagReply | kFlagError,
                        .error = static_cast<uint32_t>(error)};
    std::memcpy(reply_.data(), &answer, sizeof answer);
    write_all(socket_.get(), reply_);
}

int VfioUserServer::dispatch(uint16_t command, Bytes body) {
    switch (command) {
        case kVersion:
            append(reply_, uint32_t{0});
            reply_.append(kCapabilities).push_back('\0');
            return 0;
        case kDmaMap:
            return map(body);
        case kDmaUnmap:
            return unmap(body);
        case kDeviceInfo:
            append(reply_,
                   DeviceInfo{sizeof(DeviceInfo), VFIO_DEVICE_FLAGS_RESET | VFIO_DEVICE_FLAGS_PCI,
                              VFIO_PCI_NUM_REGIONS, VFIO_PCI_NUM_IRQS});
            return 0;
        case kRegionInfo:
            return describe_region(body);
        case kInterruptInfo:
            return describe_interrupts(body);
        case kSetInterrupts:
            return set_interrupts(body);
        case kRegionRead:
            return read_region(body);
        case kRegionWrite:
            return write_region(body);
        case kReset:
            reset_();
            return 0;
        default:
            return ENOTSUP;
    }
}

int VfioUserServer::map(Bytes body) {
    const auto request = parse<DmaMap>(body);
    if (files_.empty()) {
        return 0;  // a ROM or another device's BAR: DMA to it is a fault
    }
    ++nhi_.counters.dma_maps;
    const bool writable = (request.flags & VFIO_DMA_MAP_FLAG_WRITE) != 0;
    nhi_.counters.dma_writable_bytes += writable ? request.size : 0;
    return nhi_.memory.map(request.address, request.size, files_[0], request.offset, writable)
               ? 0
               : EINVAL;
}

int VfioUserServer::unmap(Bytes body) {
    const auto request = parse<DmaUnmap>(body);
    if ((request.flags & VFIO_DMA_UNMAP_FLAG_ALL) != 0) {
        nhi_.memory.unmap(0, UINT64_MAX);
    } else {
        nhi_.memory.unmap(request.address, request.size);
    }
    append(reply_, request);
    return 0;
}

int VfioUserServer::describe_region(Bytes body) {
    vfio_region_info info{};
    info.argsz = sizeof info;
    info.index = parse<vfio_region_info>(body).index;
    info.size = region_size(info.index);
    info.flags = info.size == 0 ? 0 : VFIO_REGION_INFO_FLAG_READ | VFIO_REGION_INFO_FLAG_WRITE;
    append(reply_, info);
    return 0;
}

int VfioUserServer::describe_interrupts(Bytes body) {
    auto info = parse<vfio_irq_info>(body);
    info.argsz = sizeof info;
    info.flags = VFIO_IRQ_INFO_EVENTFD;
    info.count = info.index == VFIO_PCI_MSIX_IRQ_INDEX ? PciFunction::kVectors : 0;
    append(reply_, info);
    return 0;
}

int VfioUserServer::set_interrupts(Bytes body) {
    const auto request = parse<SetInterrupts>(body);
    if (request.index != VFIO_PCI_MSIX_IRQ_INDEX ||
        (request.flags & VFIO_IRQ_SET_ACTION_TRIGGER) == 0) {
        return 0;
    }
    if (uint64_t{request.start} + request.count > PciFunction::kVectors) {
        return EINVAL;
    }
    if (request.count == 0) {
        nhi_.pci.clear_vectors();
    }
    for (uint32_t i = 0; i < request.count; ++i) {
        nhi_.pci.set_vector(request.start + i, i < files_.size() ? std::move(files_[i]) : Fd());
    }
    return 0;
}

int VfioUserServer::read_region(Bytes body) {
    const auto access = parse<RegionAccess>(body);
    if (!is_valid(access)) {
        return EINVAL;
    }
    append(reply_, access);
    if (access.region == VFIO_PCI_CONFIG_REGION_INDEX) {
        reply_.resize(reply_.size() + access.count);
        nhi_.pci.read_config(access.offset,
                             std::as_writable_bytes(std::span(reply_)).last(access.count));
        return 0;
    }
    for (uint32_t at = 0; at < access.count; at += 4) {
        append(reply_, nhi_.read(static_cast<uint32_t>(access.offset) + at));
    }
    return 0;
}

int VfioUserServer::write_region(Bytes body) {
    const auto access = parse<RegionAccess>(body);
    const Bytes data = body.subspan(sizeof access);
    if (!is_valid(access) || data.size() != access.count) {
        return EINVAL;
    }
    append(reply_, access);
    if (access.region == VFIO_PCI_CONFIG_REGION_INDEX) {
        nhi_.pci.write_config(access.offset, data);
        return 0;
    }
    for (uint32_t at = 0; at < access.count; at += 4) {
        nhi_.write(static_cast<uint32_t>(access.offset) + at, parse<uint32_t>(data.subspan(at)));
    }
    return 0;
}

}  // namespace lab::emulator
