// SPDX-License-Identifier: GPL-2.0
// What the provider's glue uses of libibverbs's private interface. verbs/ has the model, which
// calls the module directly, so the commands need no buffers and the responses only a size.
#pragma once

#include <assert.h>
#include <infiniband/verbs.h>
#include <rdma/ib_user_verbs.h>

#include "shim/types.h"

SIM_C_BEGIN

#define SIM_COMMAND(name) \
    struct ibv_##name {   \
        char unused;      \
    }
SIM_COMMAND(get_context);
SIM_COMMAND(query_port);
SIM_COMMAND(alloc_pd);
SIM_COMMAND(reg_mr);
SIM_COMMAND(rereg_mr);
SIM_COMMAND(alloc_mw);
SIM_COMMAND(create_cq);
SIM_COMMAND(resize_cq);
SIM_COMMAND(create_qp);
SIM_COMMAND(modify_qp);
SIM_COMMAND(query_qp);
SIM_COMMAND(create_srq);
SIM_COMMAND(modify_srq);
SIM_COMMAND(query_srq);

struct verbs_device {
    struct ibv_device device;
};

struct verbs_mr {
    struct ibv_mr ibv_mr;
};

struct verbs_cq {
    union {
        struct ibv_cq cq;
        struct ibv_cq_ex cq_ex;
    };
};

struct verbs_qp {
    union {
        struct ibv_qp qp;
        struct ibv_qp_ex qp_ex;
    };
    bool extended;
};

// Every member is a pointer, so that verbs_set_ops() can merge them without knowing their names.
struct verbs_context_ops {
    int (*query_device_ex)(struct ibv_context*, const struct ibv_query_device_ex_input*,
                           struct ibv_device_attr_ex*, size_t);
    int (*query_port)(struct ibv_context*, uint8_t, struct ibv_port_attr*);
    void (*free_context)(struct ibv_context*);
    struct ibv_pd* (*alloc_pd)(struct ibv_context*);
    int (*dealloc_pd)(struct ibv_pd*);
    struct ibv_mr* (*reg_mr)(struct ibv_pd*, void*, size_t, uint64_t, int);
    struct ibv_mr* (*reg_dmabuf_mr)(struct ibv_pd*, uint64_t, size_t, uint64_t, int, int);
    int (*rereg_mr)(struct verbs_mr*, int, struct ibv_pd*, void*, size_t, int);
    int (*dereg_mr)(struct verbs_mr*);
    struct ibv_mw* (*alloc_mw)(struct ibv_pd*, enum ibv_mw_type);
    int (*dealloc_mw)(struct ibv_mw*);
    int (*bind_mw)(struct ibv_qp*, struct ibv_mw*, struct ibv_mw_bind*);
    struct ibv_cq* (*create_cq)(struct ibv_context*, int, struct ibv_comp_channel*, int);
    struct ibv_cq_ex* (*create_cq_ex)(struct ibv_context*, struct ibv_cq_init_attr_ex*);
    int (*resize_cq)(struct ibv_cq*, int);
    int (*destroy_cq)(struct ibv_cq*);
    int (*poll_cq)(struct ibv_cq*, int, struct ibv_wc*);
    int (*req_notify_cq)(struct ibv_cq*, int);
    struct ibv_qp* (*create_qp)(struct ibv_pd*, struct ibv_qp_init_attr*);
    struct ibv_qp* (*create_qp_ex)(struct ibv_context*, struct ibv_qp_init_attr_ex*);
    int (*modify_qp)(struct ibv_qp*, struct ibv_qp_attr*, int);
    int (*query_qp)(struct ibv_qp*, struct ibv_qp_attr*, int, struct ibv_qp_init_attr*);
    int (*destroy_qp)(struct ibv_qp*);
    int (*post_send)(struct ibv_qp*, struct ibv_send_wr*, struct ibv_send_wr**);
    int (*post_recv)(struct ibv_qp*, struct ibv_recv_wr*, struct ibv_recv_wr**);
    int (*attach_mcast)(struct ibv_qp*, const union ibv_gid*, uint16_t);
    int (*detach_mcast)(struct ibv_qp*, const union ibv_gid*, uint16_t);
    struct ibv_srq* (*create_srq)(struct ibv_pd*, struct ibv_srq_init_attr*);
    int (*modify_srq)(struct ibv_srq*, struct ibv_srq_attr*, int);
    int (*query_srq)(struct ibv_srq*, struct ibv_srq_attr*);
    int (*destroy_srq)(struct ibv_srq*);
    int (*post_srq_recv)(struct ibv_srq*, struct ibv_recv_wr*, struct ibv_recv_wr**);
    struct ibv_ah* (*create_ah)(struct ibv_pd*, struct ibv_ah_attr*);
    int (*destroy_ah)(struct ibv_ah*);
};

struct verbs_sysfs_dev;

struct verbs_match_ent {
    const char* modalias;
};
#define VERBS_MODALIAS_MATCH(text, data) {text}

struct verbs_device_ops {
    const char* name;
    uint32_t match_min_abi_version, match_max_abi_version;
    const struct verbs_match_ent* match_table;
    struct verbs_device* (*alloc_device)(struct verbs_sysfs_dev*);
    void (*uninit_device)(struct verbs_device*);
    struct verbs_context* (*alloc_context)(struct ibv_device*, int, void*);
};

void verbs_register_driver(const struct verbs_device_ops* driver);
// The provider's context begins with its verbs_context.
void* sim_alloc_context(struct ibv_device* device, int fd, size_t size);
#define verbs_init_and_alloc_context(device, fd, pointer, member, id) \
    sim_alloc_context(device, fd, sizeof(*(pointer)))
void verbs_uninit_context(struct verbs_context* context);
void verbs_set_ops(struct verbs_context* context, const struct verbs_context_ops* ops);

int ibv_cmd_get_context(struct verbs_context* context, void* cmd, size_t cmd_size,
                        struct ib_uverbs_get_context_resp* resp, size_t resp_size);
int ibv_cmd_query_device_any(struct ibv_context* context, const void* input,
                             struct ibv_device_attr_ex* attr, size_t attr_size,
                             struct ib_uverbs_ex_query_device_resp* resp, size_t* resp_size);
int ibv_cmd_query_port(struct ibv_context* context, uint8_t port, struct ibv_port_attr* attr,
                       void* cmd, size_t cmd_size);
int ibv_cmd_alloc_pd(struct ibv_context* context, struct ibv_pd* pd, void* cmd, size_t cmd_size,
                     struct ib_uverbs_alloc_pd_resp* resp, size_t resp_size);
int ibv_cmd_dealloc_pd(struct ibv_pd* pd);
int ibv_cmd_reg_mr(struct ibv_pd* pd, void* addr, size_t length, uint64_t iova, int access,
                   struct verbs_mr* mr, void* cmd, size_t cmd_size,
                   struct ib_uverbs_reg_mr_resp* resp, size_t resp_size);
int ibv_cmd_reg_dmabuf_mr(struct ibv_pd* pd, uint64_t offset, size_t length, uint64_t iova, int fd,
                          int access, struct verbs_mr* mr, void* driver_data);
int ibv_cmd_rereg_mr(struct verbs_mr* mr, uint32_t flags, void* addr, size_t length, uint64_t iova,
                     int access, struct ibv_pd* pd, void* cmd, size_t cmd_size,
                     struct ib_uverbs_rereg_mr_resp* resp, size_t resp_size);
int ibv_cmd_dereg_mr(struct verbs_mr* mr);
int ibv_cmd_alloc_mw(struct ibv_pd* pd, enum ibv_mw_type type, struct ibv_mw* mw, void* cmd,
                     size_t cmd_size, struct ib_uverbs_alloc_mw_resp* resp, size_t resp_size);
int ibv_cmd_dealloc_mw(struct ibv_mw* mw);
int ibv_cmd_create_cq(struct ibv_context* context, int entries, struct ibv_comp_channel* channel,
                      int vector, struct ibv_cq* cq, void* cmd, size_t cmd_size,
                      struct ib_uverbs_create_cq_resp* resp, size_t resp_size);
int ibv_cmd_resize_cq(struct ibv_cq* cq, int entries, void* cmd, size_t cmd_size,
                      struct ib_uverbs_resize_cq_resp* resp, size_t resp_size);
int ibv_cmd_destroy_cq(struct ibv_cq* cq);
int ibv_cmd_create_qp_ex(struct ibv_context* context, struct verbs_qp* qp,
                         struct ibv_qp_init_attr_ex* attr, void* cmd, size_t cmd_size,
                         struct ib_uverbs_create_qp_resp* resp, size_t resp_size);
int ibv_cmd_modify_qp(struct ibv_qp* qp, struct ibv_qp_attr* attr, int mask, void* cmd,
                      size_t cmd_size);
int ibv_cmd_query_qp(struct ibv_qp* qp, struct ibv_qp_attr* attr, int mask,
                     struct ibv_qp_init_attr* init, void* cmd, size_t cmd_size);
int ibv_cmd_destroy_qp(struct ibv_qp* qp);
int ibv_cmd_post_send(struct ibv_qp* qp, struct ibv_send_wr* wr, struct ibv_send_wr** bad);
int ibv_cmd_poll_cq(struct ibv_cq* cq, int count, struct ibv_wc* wc);
int ibv_cmd_req_notify_cq(struct ibv_cq* cq, int solicited_only);
int ibv_cmd_attach_mcast(struct ibv_qp* qp, const union ibv_gid* gid, uint16_t lid);
int ibv_cmd_detach_mcast(struct ibv_qp* qp, const union ibv_gid* gid, uint16_t lid);
int ibv_cmd_create_srq(struct ibv_pd* pd, struct ibv_srq* srq, struct ibv_srq_init_attr* attr,
                       void* cmd, size_t cmd_size, struct ib_uverbs_create_srq_resp* resp,
                       size_t resp_size);
int ibv_cmd_modify_srq(struct ibv_srq* srq, struct ibv_srq_attr* attr, int mask, void* cmd,
                       size_t cmd_size);
int ibv_cmd_query_srq(struct ibv_srq* srq, struct ibv_srq_attr* attr, void* cmd, size_t cmd_size);
int ibv_cmd_destroy_srq(struct ibv_srq* srq);
int ibv_cmd_create_ah(struct ibv_pd* pd, struct ibv_ah* ah, struct ibv_ah_attr* attr,
                      struct ib_uverbs_create_ah_resp* resp, size_t resp_size);
int ibv_cmd_destroy_ah(struct ibv_ah* ah);

SIM_C_END
