// SPDX-License-Identifier: GPL-2.0
// The kernel's basic types and constants. The headers beside this one declare the interfaces that
// the module uses, for the module in C and for their models in C++.
#pragma once

#include <errno.h>
#include <linux/types.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#ifdef __cplusplus
#define SIM_C_BEGIN extern "C" {
#define SIM_C_END }
#else
#define SIM_C_BEGIN
#define SIM_C_END
#endif

typedef __u8 u8;
typedef __u16 u16;
typedef __u32 u32;
typedef __u64 u64;
typedef __s32 s32;
typedef __s64 s64;
typedef u64 dma_addr_t;
typedef s64 ktime_t;
typedef unsigned gfp_t;
typedef unsigned long pgoff_t;

typedef struct {
    u8 b[16];
} uuid_t;

typedef struct {
    u32 val;
} kuid_t;

typedef struct {
    int counter;
} atomic_t;

typedef struct {
    s64 counter;
} atomic64_t, atomic_long_t;

struct list_head {
    struct list_head* next;
    struct list_head* prev;
};

struct kvec {
    void* iov_base;
    size_t iov_len;
};

#define PAGE_SHIFT 12
#define PAGE_SIZE (1UL << PAGE_SHIFT)
#define HZ 250
#define ETH_ALEN 6
#define MAX_ERRNO 4095

#define __GFP_DIRECT_RECLAIM 0x01U
#define __GFP_ZERO 0x02U
#define __GFP_NOFAIL 0x04U
#define __GFP_ACCOUNT 0x08U
#define __GFP_NOWARN 0U
#define __GFP_NORETRY 0U
#define __GFP_RETRY_MAYFAIL 0U
#define GFP_ATOMIC 0U
#define GFP_KERNEL __GFP_DIRECT_RECLAIM
#define GFP_KERNEL_ACCOUNT (GFP_KERNEL | __GFP_ACCOUNT)

static inline void* ERR_PTR(long error) {
    return (void*)error;
}
static inline long PTR_ERR(const void* pointer) {
    return (long)pointer;
}
static inline bool IS_ERR(const void* pointer) {
    return PTR_ERR(pointer) < 0 && PTR_ERR(pointer) >= -MAX_ERRNO;
}
