// SPDX-License-Identifier: GPL-2.0
#include "emulator/interrupts.h"

#include <algorithm>
#include <utility>

#include "emulator/frame.h"

namespace lab::emulator {
namespace {

constexpr uint32_t kStatus = 0x37800;
constexpr uint32_t kStatusClear = 0x37808;
constexpr uint32_t kEnable = 0x38200;
constexpr uint32_t kEnableClear = 0x38208;
constexpr uint32_t kModeration = 0x38c00;
constexpr uint32_t kVectorTable = 0x38c40;
constexpr uint32_t kMisc = 0x39864;
constexpr uint32_t kMiscKeepStatusOnRead = bit(17);
constexpr std::chrono::nanoseconds kGapUnit{256};

bool is_moderation(uint32_t offset) {
    return offset >= kModeration && offset < kVectorTable;
}

}  // namespace

bool Interrupts::read(uint32_t offset, uint32_t& value) {
    if (offset == kStatus) {
        value = (misc_ & kMiscKeepStatusOnRead) != 0 ? status_ : std::exchange(status_, 0);
    } else if (offset == kEnable) {
        value = enabled_;
    } else if (offset == kVectorTable) {
        value = vector_table_;
    } else if (offset == kMisc) {
        value = misc_;
    } else if (is_moderation(offset)) {
        value = vectors_[(offset - kModeration) / 4].gap;
    } else {
        return false;
    }
    return true;
}

bool Interrupts::write(uint32_t offset, uint32_t value) {
    if (offset == kStatusClear) {
        update(status_ & ~value, enabled_);
    } else if (offset == kEnable) {
        update(status_, value);
    } else if (offset == kEnableClear) {
        update(status_, enabled_ & ~value);
    } else if (offset == kVectorTable) {
        vector_table_ = value;
    } else if (offset == kMisc) {
        misc_ = value;
    } else if (is_moderation(offset)) {
        vectors_[(offset - kModeration) / 4].gap = bits(value, 15, 0);
    } else {
        return false;
    }
    return true;
}

// A source interrupts when it becomes both set and enabled, so unmasking a set one fires it.
void Interrupts::update(uint32_t status, uint32_t enabled) {
    const uint32_t rising = status & enabled & ~(status_ & enabled_);
    status_ = status;
    enabled_ = enabled;
    for (unsigned source = 0; source < 2 * kRings; ++source) {
        if ((rising & bit(source)) != 0) {
            vectors_[bits(vector_table_, 4 * source + 3, 4 * source)].pending = true;
        }
    }
}

// Erases or holds back completions of the data rings, and returns when one that is held is due.
Time Interrupts::inject_faults(Time now, Counters& counters) {
    Time next = kNever;
    for (unsigned source = 0; source < 2 * kRings; ++source) {
        std::optional<Time>& until = late_until_[source];
        if (source % kRings != 0 && (completed_ & bit(source)) != 0) {
            if (fault.random.chance(fault.lost)) {
                completed_ &= ~bit(source);
                ++counters.interrupts_lost;
            } else if (fault.most_late != Duration::zero()) {
                completed_ &= ~bit(source);
                until = until.value_or(now + Duration(fault.random.below(fault.most_late.count())));
                ++counters.interrupts_late;
            }
        }
        if (until && *until <= now) {
            completed_ |= bit(source);
            until.reset();
        }
        next = std::min(next, until.value_or(kNever));
    }
    return next;
}

Time Interrupts::deliver(Time now, const PciFunction& pci, Counters& counters) {
    Time next = inject_faults(now, counters);
    update(status_ | std::exchange(completed_, 0), enabled_);
    for (unsigned number = 0; number < vectors_.size(); ++number) {
        Vector& vector = vectors_[number];
        if (!vector.pending) {
            continue;
        }
        const Time allowed = vector.last_raised + vector.gap * kGapUnit;
        if (allowed > now) {
            next = std::min(next, allowed);
            continue;
        }
        vector.pending = false;
        vector.last_raised = now;
        ++counters.interrupts;
        pci.interrupt(number);
    }
    return next;
}

}  // namespace lab::emulator
