// SPDX-License-Identifier: GPL-2.0
// Between the C glue, which alone knows rdma-core's private types, and the C++ data path.
//
// Each object is our state followed directly by libibverbs's structure. So the data path finds
// the state from the public pointer, whatever the private structure's size in this rdma-core.
#pragma once

#include <infiniband/verbs.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

#include "uapi/strix_rdma.h"

#ifdef __cplusplus
extern "C" {
#endif

// A mapped queue. `lock` serializes this process's end of it.
struct strix_queue {
    struct strix_abi_ring* ring;
    struct strix_abi_queue layout;
    uint32_t index;  // ours: the producer of a work queue, the consumer of a CQ
    pthread_spinlock_t lock;
} __attribute__((aligned(8)));

struct strix_cq_state {
    // It has no ring once the kernel has moved to a resized queue that could not be mapped.
    struct strix_queue queue;
    // Arming is allowed between start_poll and end_poll, so it cannot take the queue's lock.
    pthread_spinlock_t arm_lock;
    bool polled;  // in the kernel, since it was last armed
    struct strix_abi_completion current;
};

struct strix_srq_state {
    struct strix_queue queue;
    uint32_t max_sge;
};

struct strix_qp_state {
    struct strix_queue send;
    struct strix_queue recv;
    struct ibv_qp_cap cap;
    // Between ibv_wr_start and ibv_wr_complete
    int error;
    uint32_t next;
    struct strix_abi_send* entry;
};

struct strix_ah_state {
    uint32_t number;
} __attribute__((aligned(8)));

// queue.cpp. Mapping returns an errno value. Both do nothing for a queue of size 0.
int strix_queue_map(struct strix_queue* queue, int fd, const struct strix_abi_queue* layout);
void strix_queue_unmap(struct strix_queue* queue);

// cq.cpp
int strix_poll_cq(struct ibv_cq* cq, int max, struct ibv_wc* wc);
int strix_arm_cq(struct ibv_cq* cq, int solicited_only);
void strix_cq_extend(struct ibv_cq_ex* cq);
void strix_cq_forget(struct ibv_cq* cq, uint32_t qp_num);

// send.cpp and builder.cpp
int strix_post_send(struct ibv_qp* qp, struct ibv_send_wr* wr, struct ibv_send_wr** bad);
int strix_bind_mw(struct ibv_qp* qp, struct ibv_mw* mw, struct ibv_mw_bind* bind);
bool strix_send_ops_supported(enum ibv_qp_type type, uint64_t send_ops);
void strix_qp_extend(struct ibv_qp_ex* qp);

// recv.cpp
int strix_post_recv(struct ibv_qp* qp, struct ibv_recv_wr* wr, struct ibv_recv_wr** bad);
int strix_post_srq_recv(struct ibv_srq* srq, struct ibv_recv_wr* wr, struct ibv_recv_wr** bad);

// address.cpp. They return an errno value, and whether there is another address to try.
int strix_address_complete(struct ibv_context* context, struct ibv_ah_attr* address);
bool strix_address_fall_back(struct ibv_ah_attr* address);

// The glue. Each returns an errno value.
int strix_poll_device(struct ibv_cq* cq);
int strix_stop_polling_device(struct ibv_cq* cq);
int strix_ring_doorbell(struct ibv_qp* qp);
int strix_query_addresses(struct ibv_context* context, struct strix_abi_device_resp* addresses);

#ifdef __cplusplus
}
#endif
