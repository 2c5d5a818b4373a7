// SPDX-License-Identifier: GPL-2.0
// Creating, resizing and destroying completion queues.
#include "glue.h"

STRIX_OBJECT(strix_cq, struct verbs_cq)

int strix_poll_device(struct ibv_cq* cq) {
    struct ibv_wc none;

    return ibv_cmd_poll_cq(cq, 1, &none) < 0 ? errno : 0;
}

int strix_stop_polling_device(struct ibv_cq* cq) {
    return ibv_cmd_req_notify_cq(cq, 0);
}

static int destroy_cq(struct ibv_cq* ibcq) {
    struct strix_cq* cq = to_strix_cq(ibcq);
    const int error = ibv_cmd_destroy_cq(ibcq);

    if (error == 0) {
        strix_queue_unmap(&cq->state.queue);
        free(cq);
    }
    return error;
}

static struct ibv_cq* create_cq(struct ibv_context* context, int entries,
                                struct ibv_comp_channel* channel, int vector) {
    struct strix_cq* cq = calloc(1, sizeof(*cq));
    struct ibv_create_cq cmd = {};
    struct {
        struct ib_uverbs_create_cq_resp core;
        struct strix_abi_queue_resp own;
    } resp = {};
    int error;

    if (cq == NULL) {
        return NULL;
    }
    error = ibv_cmd_create_cq(context, entries, channel, vector, &cq->verbs.cq, &cmd, sizeof(cmd),
                              &resp.core, sizeof(resp));
    if (error != 0) {
        return strix_fail(cq, error);
    }
    error = strix_queue_map(&cq->state.queue, context->cmd_fd, &resp.own.queue);
    if (error != 0) {
        ibv_cmd_destroy_cq(&cq->verbs.cq);
        return strix_fail(cq, error);
    }
    pthread_spin_init(&cq->state.queue.lock, PTHREAD_PROCESS_PRIVATE);
    pthread_spin_init(&cq->state.arm_lock, PTHREAD_PROCESS_PRIVATE);
    return &cq->verbs.cq;
}

static struct ibv_cq_ex* create_cq_ex(struct ibv_context* context,
                                      struct ibv_cq_init_attr_ex* attr) {
    const uint32_t flags = (attr->comp_mask & IBV_CQ_INIT_ATTR_MASK_FLAGS) != 0 ? attr->flags : 0;
    struct ibv_cq* cq;

    if ((attr->comp_mask & ~IBV_CQ_INIT_ATTR_MASK_FLAGS) != 0 ||
        (attr->wc_flags & ~IBV_WC_STANDARD_FLAGS) != 0 ||
        (flags & ~IBV_CREATE_CQ_ATTR_SINGLE_THREADED) != 0) {
        return strix_fail(NULL, EOPNOTSUPP);
    }
    cq = create_cq(context, (int)attr->cqe, attr->channel, (int)attr->comp_vector);
    if (cq == NULL) {
        return NULL;
    }
    strix_cq_extend(&to_strix_cq(cq)->verbs.cq_ex);
    return &to_strix_cq(cq)->verbs.cq_ex;
}

// The kernel moves the entries to a new queue, so nobody may poll or arm the old one meanwhile.
static int resize_cq(struct ibv_cq* ibcq, int entries) {
    struct strix_cq_state* cq = &to_strix_cq(ibcq)->state;
    struct ibv_resize_cq cmd = {};
    struct {
        struct ib_uverbs_resize_cq_resp core;
        struct strix_abi_queue_resp own;
    } resp = {};
    int error;

    pthread_spin_lock(&cq->queue.lock);
    pthread_spin_lock(&cq->arm_lock);
    error = ibv_cmd_resize_cq(ibcq, entries, &cmd, sizeof(cmd), &resp.core, sizeof(resp));
    if (error == 0) {
        strix_queue_unmap(&cq->queue);
        error = strix_queue_map(&cq->queue, ibcq->context->cmd_fd, &resp.own.queue);
    }
    pthread_spin_unlock(&cq->arm_lock);
    pthread_spin_unlock(&cq->queue.lock);
    return error;
}

const struct verbs_context_ops strix_cq_ops = {
    .create_cq = create_cq,
    .create_cq_ex = create_cq_ex,
    .resize_cq = resize_cq,
    .destroy_cq = destroy_cq,
    .poll_cq = strix_poll_cq,
    .req_notify_cq = strix_arm_cq,
};
