// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <fuzzer/FuzzedDataProvider.h>

#include <cstdio>
#include <cstdlib>

#include "protocol.h"

namespace fuzz {

inline void require(bool holds, const char* what) {
    if (!holds) {
        std::fprintf(stderr, "It does not hold that %s.\n", what);
        std::abort();
    }
}

// A structure of the input's bytes, and of zeros once they run out.
template <typename T>
T take(FuzzedDataProvider& input) {
    T value{};
    input.ConsumeData(&value, sizeof(value));
    return value;
}

// Usually close to `right`: a 32-bit count is not found by chance.
inline u32 near(FuzzedDataProvider& input, u32 right) {
    const auto step = input.ConsumeIntegral<int8_t>();
    return right + (step == INT8_MIN ? input.ConsumeIntegral<u32>() : static_cast<u32>(step));
}

}  // namespace fuzz
