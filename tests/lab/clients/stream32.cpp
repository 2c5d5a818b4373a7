// SPDX-License-Identifier: GPL-2.0
// A 32-bit program that sets up pools on its standard input, maps one, and posts a slot. Its exit
// status is 0, or the number of the step that failed.
#include "strix_stream.h"

static_assert(sizeof(void*) == 4 && sizeof(strix_stream_setup) == 64 &&
              sizeof(strix_stream_message) == 24 && sizeof(strix_stream_batch) == 16 &&
              sizeof(strix_stream_stats) == 128);

namespace {

enum Call : unsigned char { kExit = 1, kIoctl = 54, kOldMmap = 90 };
constexpr long kInvalid = -22;
constexpr long kAgain = -11;

long call(Call number, unsigned long a, unsigned long b = 0, const void* c = nullptr) {
    long result = number;
    asm volatile("int $0x80" : "+a"(result) : "b"(a), "c"(b), "d"(c) : "memory");
    return result;
}

strix_stream_setup setup{STRIX_STREAM_VERSION, 8192, 0, {}, {4, 0, 0, 0, 0}};
strix_stream_message message{3, 0, 0, 0, 0};

unsigned run() {
    if (call(kIoctl, 0, STRIX_STREAM_SETUP, &setup) != 0) {
        return 1;
    }
    const unsigned long mapping[] = {0, 4UL * 8192, 3,
                                     1, 0,          static_cast<unsigned long>(setup.rx.offset)};
    if (call(kOldMmap, reinterpret_cast<unsigned long>(mapping)) % 4096 != 0) {
        return 2;
    }
    strix_stream_batch batch{reinterpret_cast<unsigned long>(&message), 1, 0};
    if (call(kIoctl, 0, STRIX_STREAM_POST_RX, &batch) != 0) {
        return 3;
    }
    if (call(kIoctl, 0, STRIX_STREAM_POST_RX, &batch) != kInvalid) {
        return 4;
    }
    batch.flags = STRIX_STREAM_RECEIVED | STRIX_STREAM_DONTWAIT;
    return call(kIoctl, 0, STRIX_STREAM_REAP, &batch) == kAgain ? 0 : 5;
}

}  // namespace

extern "C" void begin() {
    call(kExit, run());
}
