// SPDX-License-Identifier: GPL-2.0
// Queue pairs, and what they use: shared receive queues and address handles.
#include <string.h>

#include "glue.h"

STRIX_OBJECT(strix_qp, struct verbs_qp)
STRIX_OBJECT(strix_srq, struct ibv_srq)
STRIX_OBJECT(strix_ah, struct ibv_ah)

int strix_ring_doorbell(struct ibv_qp* qp) {
    struct ibv_send_wr* bad;

    return ibv_cmd_post_send(qp, NULL, &bad);
}

static void forget_completions(struct ibv_qp* qp) {
    strix_cq_forget(qp->send_cq, qp->qp_num);
    if (qp->recv_cq != qp->send_cq) {
        strix_cq_forget(qp->recv_cq, qp->qp_num);
    }
}

static int destroy_qp(struct ibv_qp* ibqp) {
    struct strix_qp* qp = to_strix_qp(ibqp);
    const int error = ibv_cmd_destroy_qp(ibqp);

    if (error == 0) {
        forget_completions(ibqp);
        strix_queue_unmap(&qp->state.send);
        strix_queue_unmap(&qp->state.recv);
        free(qp);
    }
    return error;
}

static bool qp_supported(const struct ibv_qp_init_attr_ex* attr) {
    const uint32_t known =
        IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_CREATE_FLAGS | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;

    return (attr->comp_mask & ~known) == 0 &&
           strix_send_ops_supported(attr->qp_type, IBV_QP_EX_WITH_SEND) &&
           ((attr->comp_mask & IBV_QP_INIT_ATTR_CREATE_FLAGS) == 0 || attr->create_flags == 0) &&
           ((attr->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS) == 0 ||
            strix_send_ops_supported(attr->qp_type, attr->send_ops_flags));
}

static struct ibv_qp* create_qp_ex(struct ibv_context* context, struct ibv_qp_init_attr_ex* attr) {
    const uint32_t comp_mask = attr->comp_mask;
    struct ibv_create_qp cmd = {};
    struct {
        struct ib_uverbs_create_qp_resp core;
        struct strix_abi_qp_resp own;
    } resp = {};
    struct strix_qp* qp;
    int error;

    if (!qp_supported(attr)) {
        return strix_fail(NULL, EOPNOTSUPP);
    }
    if (attr->send_cq == NULL || attr->recv_cq == NULL) {
        return strix_fail(NULL, EINVAL);
    }
    qp = calloc(1, sizeof(*qp) + STRIX_QP_SLACK);
    if (qp == NULL) {
        return NULL;
    }
    attr->comp_mask &= ~IBV_QP_INIT_ATTR_CREATE_FLAGS;
    error = ibv_cmd_create_qp_ex(context, &qp->verbs, attr, &cmd, sizeof(cmd), &resp.core,
                                 sizeof(resp));
    attr->comp_mask = comp_mask;
    if (error != 0) {
        return strix_fail(qp, error);
    }

    error = strix_queue_map(&qp->state.send, context->cmd_fd, &resp.own.send);
    if (error == 0) {
        error = strix_queue_map(&qp->state.recv, context->cmd_fd, &resp.own.recv);
    }
    if (error != 0) {
        destroy_qp(&qp->verbs.qp);
        return strix_fail(NULL, error);
    }
    pthread_spin_init(&qp->state.send.lock, PTHREAD_PROCESS_PRIVATE);
    pthread_spin_init(&qp->state.recv.lock, PTHREAD_PROCESS_PRIVATE);
    qp->state.cap = attr->cap;
    if ((comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS) != 0) {
        strix_qp_extend(&qp->verbs.qp_ex);
        strix_mark_extended(&qp->verbs);
    }
    return &qp->verbs.qp;
}

static struct ibv_qp* create_qp(struct ibv_pd* pd, struct ibv_qp_init_attr* attr) {
    struct ibv_qp_init_attr_ex extended = {
        .qp_context = attr->qp_context,
        .send_cq = attr->send_cq,
        .recv_cq = attr->recv_cq,
        .srq = attr->srq,
        .cap = attr->cap,
        .qp_type = attr->qp_type,
        .sq_sig_all = attr->sq_sig_all,
        .comp_mask = IBV_QP_INIT_ATTR_PD,
        .pd = pd,
    };
    struct ibv_qp* qp = create_qp_ex(pd->context, &extended);

    attr->cap = extended.cap;
    return qp;
}

static int modify_qp(struct ibv_qp* qp, struct ibv_qp_attr* given, int mask) {
    const bool addressed = (mask & IBV_QP_AV) != 0;
    struct ibv_qp_attr attr = {};
    struct ibv_modify_qp cmd = {};
    int error;

    // An old program's structure ends before the last field.
    memcpy(&attr, given, offsetof(struct ibv_qp_attr, alt_timeout) + sizeof(attr.alt_timeout));
    error = addressed ? strix_address_complete(qp->context, &attr.ah_attr) : 0;
    if (error != 0) {
        return errno = error;
    }
    do {
        error = ibv_cmd_modify_qp(qp, &attr, mask, &cmd, sizeof(cmd));
    } while (error != 0 && addressed && strix_address_fall_back(&attr.ah_attr));

    if (error == 0 && (mask & IBV_QP_STATE) != 0 && attr.qp_state == IBV_QPS_RESET) {
        forget_completions(qp);
    }
    return error;
}

static int query_qp(struct ibv_qp* qp, struct ibv_qp_attr* attr, int mask,
                    struct ibv_qp_init_attr* init) {
    struct ibv_query_qp cmd = {};

    return ibv_cmd_query_qp(qp, attr, mask, init, &cmd, sizeof(cmd));
}

static struct ibv_srq* create_srq(struct ibv_pd* pd, struct ibv_srq_init_attr* attr) {
    struct strix_srq* srq = calloc(1, sizeof(*srq));
    struct ibv_create_srq cmd = {};
    struct {
        struct ib_uverbs_create_srq_resp core;
        struct strix_abi_queue_resp own;
    } resp = {};
    int error;

    if (srq == NULL) {
        return NULL;
    }
    error = ibv_cmd_create_srq(pd, &srq->verbs, attr, &cmd, sizeof(cmd), &resp.core, sizeof(resp));
    if (error != 0) {
        return strix_fail(srq, error);
    }
    error = strix_queue_map(&srq->state.queue, pd->context->cmd_fd, &resp.own.queue);
    if (error != 0) {
        ibv_cmd_destroy_srq(&srq->verbs);
        return strix_fail(srq, error);
    }
    pthread_spin_init(&srq->state.queue.lock, PTHREAD_PROCESS_PRIVATE);
    srq->state.max_sge = attr->attr.max_sge;
    return &srq->verbs;
}

static int modify_srq(struct ibv_srq* srq, struct ibv_srq_attr* attr, int mask) {
    struct ibv_modify_srq cmd = {};

    return ibv_cmd_modify_srq(srq, attr, mask, &cmd, sizeof(cmd));
}

static int query_srq(struct ibv_srq* srq, struct ibv_srq_attr* attr) {
    struct ibv_query_srq cmd = {};

    return ibv_cmd_query_srq(srq, attr, &cmd, sizeof(cmd));
}

static int destroy_srq(struct ibv_srq* ibsrq) {
    struct strix_srq* srq = to_strix_srq(ibsrq);
    const int error = ibv_cmd_destroy_srq(ibsrq);

    if (error == 0) {
        strix_queue_unmap(&srq->state.queue);
        free(srq);
    }
    return error;
}

static struct ibv_ah* create_ah(struct ibv_pd* pd, struct ibv_ah_attr* given) {
    struct strix_ah* ah = calloc(1, sizeof(*ah));
    struct ibv_ah_attr attr = *given;
    struct {
        struct ib_uverbs_create_ah_resp core;
        struct strix_abi_ah_resp own;
    } resp = {};
    int error = ah == NULL ? ENOMEM : strix_address_complete(pd->context, &attr);

    if (error != 0) {
        return strix_fail(ah, error);
    }
    do {
        error = ibv_cmd_create_ah(pd, &ah->verbs, &attr, &resp.core, sizeof(resp));
    } while (error != 0 && strix_address_fall_back(&attr));
    if (error != 0) {
        return strix_fail(ah, error);
    }
    ah->state.number = resp.own.ah;
    return &ah->verbs;
}

static int destroy_ah(struct ibv_ah* ah) {
    const int error = ibv_cmd_destroy_ah(ah);

    if (error == 0) {
        free(to_strix_ah(ah));
    }
    return error;
}

const struct verbs_context_ops strix_qp_ops = {
    .create_qp = create_qp,
    .create_qp_ex = create_qp_ex,
    .modify_qp = modify_qp,
    .query_qp = query_qp,
    .destroy_qp = destroy_qp,
    .post_send = strix_post_send,
    .post_recv = strix_post_recv,
    .attach_mcast = ibv_cmd_attach_mcast,
    .detach_mcast = ibv_cmd_detach_mcast,
    .create_srq = create_srq,
    .modify_srq = modify_srq,
    .query_srq = query_srq,
    .destroy_srq = destroy_srq,
    .post_srq_recv = strix_post_srq_recv,
    .create_ah = create_ah,
    .destroy_ah = destroy_ah,
};
