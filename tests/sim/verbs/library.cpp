// SPDX-License-Identifier: GPL-2.0
// Stands for libibverbs's public functions, which mostly hand over to the provider.
#include "verbs/library.h"

#include <infiniband/driver.h>
#include <sys/mman.h>

#include <cstdlib>
#include <cstring>

#include "kernel/rdma.h"
#include "kernel/uverbs.h"

#undef ibv_query_port
#undef ibv_reg_mr

using namespace sim;

namespace {

struct Channel : ibv_comp_channel {
    std::deque<ibv_cq*> events;
};

const verbs_device_ops* provider = nullptr;

// Each context has its own table of operations, in the place that libibverbs keeps for itself.
verbs_context_ops& ops(ibv_context* context) {
    return *reinterpret_cast<verbs_context_ops*>(verbs_get_ctx(context)->priv);
}

template <typename Queue>
bool wait_until_filled(const Queue& queue, Nanos timeout) {
    const Nanos deadline = timeout == kNever ? kNever : now() + timeout;
    while (queue.empty() && now() < deadline) {
        sleep_on(&queue, deadline);
    }
    return !queue.empty();
}

ibv_mr* finish_mr(ibv_mr* mr, ibv_pd* pd, void* address, size_t length) {
    if (mr != nullptr) {
        mr->context = pd->context;
        mr->pd = pd;
        mr->addr = address;
        mr->length = length;
    }
    return mr;
}

}  // namespace

namespace sim {

ibv_context* open_device(Host& host, uint32_t uid) {
    DeviceFile* file = DeviceFile::open(host, uid);
    if (file == nullptr) {
        errno = ENODEV;
        return nullptr;
    }
    verbs_context* context = provider->alloc_context(nullptr, file->fd, nullptr);
    if (context == nullptr) {
        file->close();
        return nullptr;
    }
    return &context->context;
}

void kill_process(ibv_context* context) {
    DeviceFile& file = DeviceFile::of(context->cmd_fd);
    file.process.killed = true;
    file.disassociate();
}

bool wait_for_event(ibv_context* context, Nanos timeout) {
    return wait_until_filled(DeviceFile::of(context->cmd_fd).events, timeout);
}

bool wait_for_event(ibv_comp_channel* channel, Nanos timeout) {
    return wait_until_filled(static_cast<Channel*>(channel)->events, timeout);
}

void keep_polling() {
    skip_idle_rounds();
}

void report_completion(ibv_cq* cq) {
    if (auto* channel = static_cast<Channel*>(cq->channel)) {
        channel->events.push_back(cq);
        wake(&channel->events);
    }
}

void forget_completion_events(ibv_cq* cq) {
    if (auto* channel = static_cast<Channel*>(cq->channel)) {
        std::erase(channel->events, cq);
    }
}

}  // namespace sim

// The provider is compiled with these in place of the C library's.
extern "C" {

void* sim_mmap(void* /*hint*/, size_t size, int /*protection*/, int /*flags*/, int fd,
               off_t offset) {
    void* address = MAP_FAILED;
    if (const int error = DeviceFile::of(fd).map(offset, size, address); error != 0) {
        errno = error;
    }
    return address;
}

int sim_munmap(void* address, size_t /*size*/) {
    return DeviceFile::unmap(address) == 0 ? 0 : -1;
}

int sim_pthread_spin_init(pthread_spinlock_t* lock, int /*shared*/) {
    *lock = 0;
    return 0;
}

int sim_pthread_spin_lock(pthread_spinlock_t* lock) {
    spend(costs().provider_call / 2);
    while (*lock != 0) {
        spend(kMicro);
    }
    *lock = 1;
    return 0;
}

int sim_pthread_spin_unlock(pthread_spinlock_t* lock) {
    spend(costs().provider_call / 2);
    *lock = 0;
    return 0;
}

// In place of the provider's glue_layout.c, which examines the libibverbs that is loaded.
bool strix_check_layout() {
    return true;
}

void strix_mark_extended(verbs_qp* qp) {
    qp->extended = true;
}

}  // extern "C"

void verbs_register_driver(const verbs_device_ops* driver) {
    provider = driver;
}

void* sim_alloc_context(ibv_device* device, int fd, size_t size) {
    auto* context = static_cast<verbs_context*>(std::calloc(1, size));
    context->sz = sizeof(*context);
    context->priv = reinterpret_cast<verbs_ex_private*>(new verbs_context_ops{});
    context->context.device = device;
    context->context.cmd_fd = fd;
    context->context.abi_compat = __VERBS_ABI_IS_EXTENDED;
    return context;
}

void verbs_uninit_context(verbs_context* context) {
    delete &ops(&context->context);
}

// The inline functions of verbs.h call these directly.
void verbs_set_ops(verbs_context* context, const verbs_context_ops* ops) {
    verbs_context_ops& all = ::ops(&context->context);
    merge_words(&all, ops, sizeof(all));
    ibv_context_ops& inlined = context->context.ops;
    inlined.alloc_mw = all.alloc_mw;
    inlined.dealloc_mw = all.dealloc_mw;
    inlined.bind_mw = all.bind_mw;
    inlined.poll_cq = all.poll_cq;
    inlined.req_notify_cq = all.req_notify_cq;
    inlined.post_send = all.post_send;
    inlined.post_recv = all.post_recv;
    inlined.post_srq_recv = all.post_srq_recv;
    context->create_cq_ex = all.create_cq_ex;
    context->create_qp_ex = all.create_qp_ex;
    context->query_device_ex = all.query_device_ex;
}

int ibv_close_device(ibv_context* context) {
    DeviceFile::of(context->cmd_fd).close();
    ops(context).free_context(context);
    return 0;
}

int ibv_query_device(ibv_context* context, ibv_device_attr* device_attr) {
    ibv_device_attr_ex extended{};
    const int error = ops(context).query_device_ex(context, nullptr, &extended, sizeof(extended));
    *device_attr = extended.orig_attr;
    return error;
}

int ibv_query_port(ibv_context* context, uint8_t port_num, _compat_ibv_port_attr* port_attr) {
    return ops(context).query_port(context, port_num, reinterpret_cast<ibv_port_attr*>(port_attr));
}

int ibv_query_gid(ibv_context* context, uint8_t /*port_num*/, int index, ibv_gid* gid) {
    const ib_gid_attr* entry = gid_at(DeviceFile::of(context->cmd_fd).host, index);
    if (entry == nullptr) {
        return -1;
    }
    std::memcpy(gid->raw, entry->gid.raw, sizeof(gid->raw));
    return 0;
}

int ibv_get_async_event(ibv_context* context, ibv_async_event* event) {
    std::deque<AsyncEvent>& events = DeviceFile::of(context->cmd_fd).events;
    wait_until_filled(events, kNever);
    event->event_type = static_cast<ibv_event_type>(events.front().type);
    event->element.qp = static_cast<ibv_qp*>(events.front().user);
    if (events.front().user == nullptr) {
        event->element.port_num = 1;
    }
    events.pop_front();
    return 0;
}

ibv_comp_channel* ibv_create_comp_channel(ibv_context* context) {
    auto* channel = new Channel{};
    channel->context = context;
    return channel;
}

int ibv_destroy_comp_channel(ibv_comp_channel* channel) {
    delete static_cast<Channel*>(channel);
    return 0;
}

int ibv_get_cq_event(ibv_comp_channel* channel, ibv_cq** cq, void** cq_context) {
    std::deque<ibv_cq*>& events = static_cast<Channel*>(channel)->events;
    wait_until_filled(events, kNever);
    *cq = events.front();
    *cq_context = (*cq)->cq_context;
    events.pop_front();
    return 0;
}

ibv_pd* ibv_alloc_pd(ibv_context* context) {
    return ops(context).alloc_pd(context);
}

int ibv_dealloc_pd(ibv_pd* pd) {
    return ops(pd->context).dealloc_pd(pd);
}

ibv_mr* ibv_reg_mr_iova2(ibv_pd* pd, void* addr, size_t length, uint64_t iova,
                         unsigned int access) {
    ibv_mr* mr = ops(pd->context).reg_mr(pd, addr, length, iova, static_cast<int>(access));
    return finish_mr(mr, pd, addr, length);
}

ibv_mr* ibv_reg_mr(ibv_pd* pd, void* addr, size_t length, int access) {
    return ibv_reg_mr_iova2(pd, addr, length, reinterpret_cast<uintptr_t>(addr), access);
}

ibv_mr* ibv_reg_dmabuf_mr(ibv_pd* pd, uint64_t offset, size_t length, uint64_t iova, int fd,
                          int access) {
    ibv_mr* mr = ops(pd->context).reg_dmabuf_mr(pd, offset, length, iova, fd, access);
    return finish_mr(mr, pd, reinterpret_cast<void*>(offset), length);
}

int ibv_rereg_mr(ibv_mr* mr, int flags, ibv_pd* pd, void* addr, size_t length, int access) {
    auto* whole = reinterpret_cast<verbs_mr*>(mr);
    if (const int error = ops(mr->context).rereg_mr(whole, flags, pd, addr, length, access)) {
        errno = error;
        return IBV_REREG_MR_ERR_CMD;
    }
    const bool moved = (flags & IBV_REREG_MR_CHANGE_TRANSLATION) != 0;
    finish_mr(mr, (flags & IBV_REREG_MR_CHANGE_PD) != 0 ? pd : mr->pd, moved ? addr : mr->addr,
              moved ? length : mr->length);
    return 0;
}

int ibv_dereg_mr(ibv_mr* mr) {
    return ops(mr->context).dereg_mr(reinterpret_cast<verbs_mr*>(mr));
}

ibv_cq* ibv_create_cq(ibv_context* context, int cqe, void* cq_context, ibv_comp_channel* channel,
                      int comp_vector) {
    ibv_cq* cq = ops(context).create_cq(context, cqe, channel, comp_vector);
    if (cq != nullptr) {
        cq->cq_context = cq_context;
    }
    return cq;
}

int ibv_resize_cq(ibv_cq* cq, int cqe) {
    return ops(cq->context).resize_cq(cq, cqe);
}

int ibv_destroy_cq(ibv_cq* cq) {
    return ops(cq->context).destroy_cq(cq);
}

ibv_srq* ibv_create_srq(ibv_pd* pd, ibv_srq_init_attr* srq_init_attr) {
    return ops(pd->context).create_srq(pd, srq_init_attr);
}

int ibv_modify_srq(ibv_srq* srq, ibv_srq_attr* srq_attr, int srq_attr_mask) {
    return ops(srq->context).modify_srq(srq, srq_attr, srq_attr_mask);
}

int ibv_query_srq(ibv_srq* srq, ibv_srq_attr* srq_attr) {
    return ops(srq->context).query_srq(srq, srq_attr);
}

int ibv_destroy_srq(ibv_srq* srq) {
    return ops(srq->context).destroy_srq(srq);
}

ibv_qp* ibv_create_qp(ibv_pd* pd, ibv_qp_init_attr* qp_init_attr) {
    return ops(pd->context).create_qp(pd, qp_init_attr);
}

ibv_qp_ex* ibv_qp_to_qp_ex(ibv_qp* qp) {
    auto* whole = reinterpret_cast<verbs_qp*>(qp);
    return whole->extended ? &whole->qp_ex : nullptr;
}

int ibv_modify_qp(ibv_qp* qp, ibv_qp_attr* attr, int attr_mask) {
    const int error = ops(qp->context).modify_qp(qp, attr, attr_mask);
    if (error == 0 && (attr_mask & IBV_QP_STATE) != 0) {
        qp->state = attr->qp_state;
    }
    return error;
}

int ibv_query_qp(ibv_qp* qp, ibv_qp_attr* attr, int attr_mask, ibv_qp_init_attr* init_attr) {
    const int error = ops(qp->context).query_qp(qp, attr, attr_mask, init_attr);
    if (error == 0 && (attr_mask & IBV_QP_STATE) != 0) {
        qp->state = attr->qp_state;
    }
    return error;
}

int ibv_destroy_qp(ibv_qp* qp) {
    return ops(qp->context).destroy_qp(qp);
}

int ibv_attach_mcast(ibv_qp* qp, const ibv_gid* gid, uint16_t lid) {
    return ops(qp->context).attach_mcast(qp, gid, lid);
}

int ibv_detach_mcast(ibv_qp* qp, const ibv_gid* gid, uint16_t lid) {
    return ops(qp->context).detach_mcast(qp, gid, lid);
}

ibv_ah* ibv_create_ah(ibv_pd* pd, ibv_ah_attr* attr) {
    return ops(pd->context).create_ah(pd, attr);
}

int ibv_destroy_ah(ibv_ah* ah) {
    return ops(ah->context).destroy_ah(ah);
}
