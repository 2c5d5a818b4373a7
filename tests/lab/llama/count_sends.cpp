// SPDX-License-Identifier: GPL-2.0
// A library for LD_PRELOAD that counts what a program posts to QPs that lead to another host. It
// sits above the driver, so a message counts once however often the driver sends it.
//
// The file that $COUNT_SENDS names holds two 64-bit totals, of bytes and of messages. All processes
// add to it as they post, so it is right even if they are killed.
#include <dlfcn.h>
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>

namespace {

struct Totals {
    std::atomic<uint64_t> bytes;
    std::atomic<uint64_t> messages;
};

Totals* map_totals() {
    const char* path = std::getenv("COUNT_SENDS");
    const int file = open(path != nullptr ? path : "", O_RDWR | O_CLOEXEC);
    void* totals = mmap(nullptr, sizeof(Totals), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (totals == MAP_FAILED) {
        std::fputs("count-sends: COUNT_SENDS must name a writable file of 16 bytes\n", stderr);
        std::abort();
    }
    close(file);
    return static_cast<Totals*>(totals);
}

Totals* const totals = map_totals();
std::mutex lock;
std::map<const ibv_qp*, bool> is_remote;
decltype(ibv_context_ops::post_send) provider_post_send;

int post_send(ibv_qp* qp, ibv_send_wr* requests, ibv_send_wr** refused) {
    const std::scoped_lock held(lock);
    const int error = provider_post_send(qp, requests, refused);
    const ibv_send_wr* end = error != 0 ? *refused : nullptr;
    for (const ibv_send_wr* wr = requests; is_remote[qp] && wr != end; wr = wr->next) {
        ++totals->messages;
        for (int i = 0; i < wr->num_sge; ++i) {
            totals->bytes += wr->sg_list[i].length;
        }
    }
    return error;
}

}  // namespace

// ibv_post_send is inline and cannot be preloaded. So its entry in the context is replaced here,
// where a QP learns its destination.
int ibv_modify_qp(ibv_qp* qp, ibv_qp_attr* attr, int attr_mask) {
    static const auto modify_qp =
        reinterpret_cast<decltype(&ibv_modify_qp)>(dlsym(RTLD_NEXT, "ibv_modify_qp"));
    if ((attr_mask & IBV_QP_AV) != 0) {
        const ibv_global_route& route = attr->ah_attr.grh;
        ibv_gid own{};
        ibv_query_gid(qp->context, attr->ah_attr.port_num, route.sgid_index, &own);
        const std::scoped_lock held(lock);
        is_remote[qp] = std::memcmp(own.raw, route.dgid.raw, sizeof(own.raw)) != 0;
        if (qp->context->ops.post_send != post_send) {
            provider_post_send = qp->context->ops.post_send;
            qp->context->ops.post_send = post_send;
        }
    }
    return modify_qp(qp, attr, attr_mask);
}
