// SPDX-License-Identifier: GPL-2.0
// Arithmetic, strings, barriers and atomics.
#pragma once

#include <asm/byteorder.h>
#include <ctype.h>
#include <limits.h>
#include <string.h>

#include "shim/library.h"

#define __init
#define __exit
#define __user
#define __force
#define __iomem
#define ____cacheline_aligned
#define __packed __attribute__((packed))
#define __maybe_unused __attribute__((unused))
#define fallthrough __attribute__((fallthrough))
#define likely(condition) (condition)
#define unlikely(condition) (condition)
#define data_race(expression) (expression)

#define SIM_PASTE_(a, b) a##b
#define SIM_PASTE(a, b) SIM_PASTE_(a, b)
#define SIM_UNIQUE SIM_PASTE(sim_unique_, __COUNTER__)
#define SIM_TEXT_(token) #token
#define SIM_TEXT(token) SIM_TEXT_(token)
#define SIM_WHERE(name) #name " (" __FILE_NAME__ ":" SIM_TEXT(__LINE__) ")"

#define static_assert(condition, ...) _Static_assert(condition, #condition)
#define BUILD_BUG_ON(condition) _Static_assert(!(condition), #condition)
#define WARN_ON(condition) ((condition) ? (sim_warning(__FILE__, __LINE__, #condition), 1) : 0)
#define WARN_ON_ONCE WARN_ON

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define container_of(pointer, type, member) ((type*)((char*)(pointer) - offsetof(type, member)))
#define struct_group(name, ...) \
    union {                     \
        struct {                \
            __VA_ARGS__         \
        };                      \
        struct {                \
            __VA_ARGS__         \
        } name;                 \
    }

#define ERR_CAST(pointer) ((void*)(pointer))
#define PTR_ERR_OR_ZERO(pointer) sim_error_of(pointer)
static inline int sim_error_of(const void* pointer) {
    return IS_ERR(pointer) ? PTR_ERR(pointer) : 0;
}

#define U8_MAX UINT8_MAX
#define U16_MAX UINT16_MAX
#define U32_MAX UINT32_MAX
#define U64_MAX (~0ULL)
#define SZ_1K 0x400
#define SZ_16K 0x4000
#define SZ_64K 0x10000
#define SZ_128K 0x20000
#define SZ_1M 0x100000
#define SZ_32M 0x2000000
#define SZ_1G 0x40000000
#define SZ_2G 0x80000000
#define USEC_PER_MSEC 1000L
#define NSEC_PER_USEC 1000L
#define NSEC_PER_MSEC 1000000L
#define NSEC_PER_SEC 1000000000L

#define BIT(n) (1UL << (n))
#define BIT_ULL(n) (1ULL << (n))
#define GENMASK(high, low) ((~0UL >> (63 - (high))) & (~0UL << (low)))
#define GENMASK_ULL GENMASK
#define FIELD_PREP(mask, value) (((u64)(value) << __ffs(mask)) & (mask))
#define FIELD_GET(mask, word) (((word) & (mask)) >> __ffs(mask))
#define __ffs(word) ((unsigned long)__builtin_ctzl(word))
#define ffz(word) __ffs(~(word))
#define upper_32_bits(value) ((u32)((u64)(value) >> 32))
#define lower_32_bits(value) ((u32)(value))
#define ALIGN(value, unit) (((value) + (typeof(value))(unit) - 1) & ~((typeof(value))(unit) - 1))
#define IS_ALIGNED(value, unit) ((value) % (unit) == 0)
#define DIV_ROUND_UP(value, unit) (((value) + (unit) - 1) / (unit))
#define round_down(value, unit) ((value) & ~((typeof(value))(unit) - 1))
#define div64_u64(dividend, divisor) ((u64)(dividend) / (u64)(divisor))
#define div_u64(dividend, divisor) ((u64)(dividend) / (u32)(divisor))

static inline unsigned long roundup_pow_of_two(unsigned long value) {
    return value == 1 ? 1 : 2UL << (63 - __builtin_clzl(value - 1));
}

#define SIM_PICK(a, b, op, x, y) \
    ({                           \
        __auto_type x = (a);     \
        __auto_type y = (b);     \
        x op y ? x : y;          \
    })
#define min(a, b) SIM_PICK(a, b, <, SIM_UNIQUE, SIM_UNIQUE)
#define max(a, b) SIM_PICK(a, b, >, SIM_UNIQUE, SIM_UNIQUE)
#define umin(a, b) min_t(u64, a, b)
#define min3(a, b, c) min(min(a, b), c)
#define max3(a, b, c) max(max(a, b), c)
#define clamp(value, low, high) min(max(value, low), high)
#define min_t(type, a, b) min((type)(a), (type)(b))
#define max_t(type, a, b) max((type)(a), (type)(b))
#define clamp_t(type, value, low, high) clamp((type)(value), (type)(low), (type)(high))
#define min_not_zero(a, b) (min((u64)(a) - 1, (u64)(b) - 1) + 1)
#define swap(a, b)                \
    do {                          \
        typeof(a) sim_kept = (a); \
        (a) = (b);                \
        (b) = sim_kept;           \
    } while (0)

#define cpu_to_le16 __cpu_to_le16
#define cpu_to_le32 __cpu_to_le32
#define cpu_to_le64 __cpu_to_le64
#define cpu_to_be16 __cpu_to_be16
#define cpu_to_be32 __cpu_to_be32
#define cpu_to_be64 __cpu_to_be64
#define le16_to_cpu __le16_to_cpu
#define le32_to_cpu __le32_to_cpu
#define le64_to_cpu __le64_to_cpu
#define le32_add_cpu(word, amount) (*(word) = cpu_to_le32(le32_to_cpu(*(word)) + (amount)))
#define htons __cpu_to_be16
#define htonl __cpu_to_be32
#define get_unaligned(pointer) (((const struct __packed { typeof(*(pointer)) v; }*)(pointer))->v)
#define get_unaligned_le64(from) le64_to_cpu(get_unaligned((const __le64*)(from)))
#define put_unaligned_be16(value, to) __builtin_memcpy(to, &(__be16){htons(value)}, 2)
#define put_unaligned_be32(value, to) __builtin_memcpy(to, &(__be32){htonl(value)}, 4)

static inline void cpu_to_be32_array(__be32* to, const u32* from, size_t count) {
    for (size_t i = 0; i < count; i++) {
        to[i] = cpu_to_be32(from[i]);
    }
}

// A copy of a size that the compiler knows is a few instructions, and costs as they do.
#define memcpy(to, from, size) \
    (__builtin_constant_p(size) ? __builtin_memcpy(to, from, size) : sim_memcpy(to, from, size))
#define unsafe_memcpy(to, from, size, reason) memcpy(to, from, size)
#define memzero_explicit explicit_bzero
#define snprintf sim_snprintf
#define SIM_STRSCPY(to, from, size, ...) sim_snprintf(to, size, "%s", from)
#define strscpy(to, ...) SIM_STRSCPY(to, __VA_ARGS__, sizeof(to))

static inline void memcpy_and_pad(void* to, size_t room, const void* from, size_t size, int pad) {
    memset(to, pad, room);
    memcpy(to, from, min(size, room));
}

#define barrier() __asm__ volatile("" ::: "memory")
#define READ_ONCE(object) (*(const volatile typeof(object)*)&(object))
#define WRITE_ONCE(object, value) ((void)(*(volatile typeof(object)*)&(object) = (value)))
#define smp_mb sim_barrier
#define smp_rmb barrier
#define smp_wmb barrier
#define dma_rmb barrier
#define smp_load_acquire(pointer) __atomic_load_n(pointer, __ATOMIC_ACQUIRE)
#define smp_store_release(pointer, value) \
    (sim_barrier(), __atomic_store_n(pointer, value, __ATOMIC_RELEASE))
#define smp_store_mb(object, value) (sim_barrier(), WRITE_ONCE(object, value), sim_barrier())
#define xchg(pointer, value) (sim_barrier(), __atomic_exchange_n(pointer, value, __ATOMIC_SEQ_CST))
#define cmpxchg(pointer, old, value) __sync_val_compare_and_swap(pointer, old, value)
#define cmpxchg64 cmpxchg
#define test_and_set_bit(n, word) ((__sync_fetch_and_or(word, BIT(n)) & BIT(n)) != 0)
#define test_and_clear_bit(n, word) ((__sync_fetch_and_and(word, ~BIT(n)) & BIT(n)) != 0)

#define atomic_read(atomic) READ_ONCE((atomic)->counter)
#define atomic_fetch_or(bits, atomic) __sync_fetch_and_or(&(atomic)->counter, bits)
#define atomic64_fetch_add(amount, atomic) __sync_fetch_and_add(&(atomic)->counter, amount)
#define atomic64_add_return(amount, atomic) __sync_add_and_fetch(&(atomic)->counter, amount)
#define atomic64_sub(amount, atomic) ((void)__sync_sub_and_fetch(&(atomic)->counter, amount))
#define atomic_inc(atomic) ((void)atomic64_add_return(1, atomic))
#define atomic_dec(atomic) atomic64_sub(1, atomic)
#define atomic_long_read atomic_read
#define atomic_long_fetch_add atomic64_fetch_add
#define atomic_long_cmpxchg(atomic, old, value) cmpxchg(&(atomic)->counter, old, value)
