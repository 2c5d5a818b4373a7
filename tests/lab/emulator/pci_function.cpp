// SPDX-License-Identifier: GPL-2.0
#include "emulator/pci_function.h"

#include <linux/pci_regs.h>
#include <sys/eventfd.h>

#include <cstring>

namespace lab::emulator {
namespace {

constexpr uint32_t kVendorAmd = 0x1022;
constexpr uint32_t kClassUsb4 = 0x0c0340;
constexpr uint32_t kExpressCapability = 0x40;
constexpr uint32_t kMsixCapability = 0x80;
constexpr uint32_t kMsixTable = 0x7e000;
constexpr uint32_t kMsixPending = 0x7f000;

}  // namespace

void PciFunction::define(size_t offset, uint32_t value, uint32_t writable) {
    std::memcpy(&config_[offset], &value, sizeof value);
    std::memcpy(&writable_[offset], &writable, sizeof writable);
}

void PciFunction::reset() {
    const uint32_t identity = uint32_t{device_id_} << 16 | kVendorAmd;
    define(PCI_VENDOR_ID, identity);
    define(PCI_COMMAND, PCI_STATUS_CAP_LIST << 16,
           PCI_COMMAND_MEMORY | PCI_COMMAND_MASTER | PCI_COMMAND_INTX_DISABLE);
    define(PCI_CLASS_REVISION, kClassUsb4 << 8);
    define(PCI_BASE_ADDRESS_0, PCI_BASE_ADDRESS_MEM_TYPE_64, ~(kBarSize - 1));
    define(PCI_BASE_ADDRESS_1, 0, UINT32_MAX);
    define(PCI_SUBSYSTEM_VENDOR_ID, identity);
    define(PCI_CAPABILITY_LIST, kExpressCapability);

    constexpr uint32_t kVersion2Endpoint = 2;
    define(kExpressCapability, kVersion2Endpoint << 16 | kMsixCapability << 8 | PCI_CAP_ID_EXP);
    define(kExpressCapability + PCI_EXP_DEVCTL, 0, 0x7fff);

    define(kMsixCapability, (kVectors - 1) << 16 | PCI_CAP_ID_MSIX,
           uint32_t{PCI_MSIX_FLAGS_ENABLE | PCI_MSIX_FLAGS_MASKALL} << 16);
    define(kMsixCapability + PCI_MSIX_TABLE, kMsixTable);
    define(kMsixCapability + PCI_MSIX_PBA, kMsixPending);
}

void PciFunction::read_config(size_t offset, std::span<std::byte> into) const {
    std::memcpy(into.data(), config_.data() + offset, into.size());
}

void PciFunction::write_config(size_t offset, std::span<const std::byte> from) {
    for (const std::byte value : from) {
        config_[offset] = (config_[offset] & ~writable_[offset]) | (value & writable_[offset]);
        ++offset;
    }
}

bool PciFunction::is_bus_master() const {
    return (std::to_integer<unsigned>(config_[PCI_COMMAND]) & PCI_COMMAND_MASTER) != 0;
}

void PciFunction::interrupt(unsigned vector) const {
    if (vectors_[vector]) {
        eventfd_write(vectors_[vector].get(), 1);
    }
}

}  // namespace lab::emulator
