// SPDX-License-Identifier: GPL-2.0
#include "guest/support/verbs.h"

#include <fcntl.h>
#include <linux/udmabuf.h>
#include <poll.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <stdexcept>
#include <thread>

namespace guest {
namespace {

constexpr uint32_t kFirstPsn = 0xfffffa;
constexpr uint8_t kPort = 1;
constexpr uint8_t kReads = 16;
constexpr uint64_t kStep = 0x9e3779b97f4a7c15;

Owned<ibv_context> open_first_device() {
    ibv_device** devices = ibv_get_device_list(nullptr);
    if (devices == nullptr || devices[0] == nullptr) {
        fail("ibv_get_device_list", ENODEV);
    }
    ibv_context* context = ibv_open_device(devices[0]);
    ibv_free_device_list(devices);
    return own(context, ibv_close_device, "ibv_open_device");
}

uint64_t first_word(uint64_t seed) {
    return (seed + 1) * 0xd1342543de82ef95;
}

}  // namespace

void fail(const char* what, int error) {
    throw std::runtime_error(std::string(what) + ": " + std::strerror(error));
}

void must(int error, const char* what) {
    if (error != 0) {
        fail(what, error);
    }
}

bool await(const std::function<bool()>& condition, Wait limit) {
    const auto end = std::chrono::steady_clock::now() + limit;
    while (!condition()) {
        if (std::chrono::steady_clock::now() > end) {
            return condition();
        }
        sched_yield();
    }
    return true;
}

void fill(uint8_t* data, size_t length, uint64_t seed) {
    uint64_t word = first_word(seed);
    for (; length >= sizeof(word); data += sizeof(word), length -= sizeof(word), word += kStep) {
        std::memcpy(data, &word, sizeof(word));
    }
    std::memcpy(data, &word, length);
}

bool matches(const uint8_t* data, size_t length, uint64_t seed) {
    uint64_t word = first_word(seed);
    for (; length >= sizeof(word); data += sizeof(word), length -= sizeof(word), word += kStep) {
        if (std::memcmp(data, &word, sizeof(word)) != 0) {
            return false;
        }
    }
    return std::memcmp(data, &word, length) == 0;
}

Device::Device()
    : context(open_first_device()), pd(own(ibv_alloc_pd(context.get()), ibv_dealloc_pd, "PD")) {}

Device Device::of_user(uid_t uid) {
    lab::check(setresuid(uid, 0, 0), "setresuid");
    Device device;
    lab::check(setresuid(0, 0, 0), "setresuid");
    return device;
}

ibv_port_attr Device::port() const {
    ibv_port_attr attr{};
    must(ibv_query_port(context.get(), kPort, &attr), "ibv_query_port");
    return attr;
}

void Device::await_active() const {
    while (port().state != IBV_PORT_ACTIVE) {
        std::this_thread::sleep_for(20ms);
    }
}

ibv_device_attr Device::limits() const {
    ibv_device_attr attr{};
    must(ibv_query_device(context.get(), &attr), "ibv_query_device");
    return attr;
}

uint64_t Device::counter(const char* name) const {
    // The kernel serves counters from a copy that may be 10 ms old.
    std::this_thread::sleep_for(25ms);
    std::ifstream file(std::string(context->device->ibdev_path) + "/ports/1/hw_counters/" + name);
    uint64_t value = 0;
    if (!(file >> value)) {
        fail(name, ENOENT);
    }
    return value;
}

std::optional<ibv_event_type> Device::event(Wait limit) const {
    pollfd readable{.fd = context->async_fd, .events = POLLIN, .revents = 0};
    ibv_async_event event{};
    if (poll(&readable, 1, static_cast<int>(limit.count())) != 1 ||
        ibv_get_async_event(context.get(), &event) != 0) {
        return std::nullopt;
    }
    ibv_ack_async_event(&event);
    return event.event_type;
}

Buffer::Buffer(const Device& device, size_t size, int access)
    : data_(static_cast<uint8_t*>(
          mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0))),
      size_(size) {
    mr = own(ibv_reg_mr(device.pd.get(), data_, size, access), ibv_dereg_mr, "ibv_reg_mr");
}

Buffer::~Buffer() {
    mr.reset();
    munmap(data_, size_);
}

ibv_sge Buffer::sge(size_t offset, size_t length) const {
    return {reinterpret_cast<uintptr_t>(at(offset)), static_cast<uint32_t>(length), mr->lkey};
}

bool Buffer::is_zero(size_t offset, size_t length) const {
    return length == 0 ||
           (*at(offset) == 0 && std::memcmp(at(offset), at(offset + 1), length - 1) == 0);
}

Cq::Cq(const Device& device, int entries, ibv_comp_channel* channel)
    : cq(own(ibv_create_cq(device.context.get(), entries, nullptr, channel, 0), ibv_destroy_cq,
             "ibv_create_cq")) {}

std::optional<ibv_wc> Cq::poll(Wait limit) const {
    ibv_wc wc{};
    if (await([&] { return ibv_poll_cq(cq.get(), 1, &wc) == 1; }, limit)) {
        return wc;
    }
    return std::nullopt;
}

ibv_wc Cq::next(Wait limit) const {
    const std::optional<ibv_wc> wc = poll(limit);
    if (!wc) {
        fail("waiting for a completion", ETIMEDOUT);
    }
    return *wc;
}

ibv_wc Cq::good(Wait limit) const {
    const ibv_wc wc = next(limit);
    if (wc.status != IBV_WC_SUCCESS) {
        throw std::runtime_error("request " + std::to_string(wc.wr_id) + ": " +
                                 ibv_wc_status_str(wc.status));
    }
    return wc;
}

Owned<ibv_srq> make_srq(const Device& device, uint32_t receives) {
    ibv_srq_init_attr init{.srq_context = nullptr, .attr = {receives, 1, 0}};
    return own(ibv_create_srq(device.pd.get(), &init), ibv_destroy_srq, "ibv_create_srq");
}

DmaBuf::DmaBuf(size_t size)
    : memory(lab::check(memfd_create("buffer", MFD_ALLOW_SEALING), "memfd")) {
    lab::check(ftruncate(memory.get(), static_cast<off_t>(size)), "ftruncate");
    // Every other page first, so that it is as scattered as on a host that has run for a while.
    // Linux 6.12 reads a page that was only fallocated as zeros, whatever a dma-buf stored in it.
    for (size_t offset = 0; offset < size; offset += 8 * kKiB) {
        lab::check(static_cast<int>(pwrite(memory.get(), "", 1, static_cast<off_t>(offset))),
                   "pwrite");
    }
    lab::check(fcntl(memory.get(), F_ADD_SEALS, F_SEAL_SHRINK), "F_ADD_SEALS");
    udmabuf_create create{static_cast<__u32>(memory.get()), 0, 0, size};
    const lab::Fd exporter(lab::check(open("/dev/udmabuf", O_RDWR), "/dev/udmabuf"));
    fd = lab::Fd(lab::check(ioctl(exporter.get(), UDMABUF_CREATE, &create), "UDMABUF_CREATE"));
}

ibv_send_wr Request::wr() {
    ibv_send_wr wr{};
    wr.wr_id = id;
    wr.opcode = opcode;
    wr.send_flags = flags;
    wr.sg_list = sges.data();
    wr.num_sge = static_cast<int>(sges.size());
    wr.invalidate_rkey = word;
    const auto rkey = static_cast<uint32_t>(remote.rkey);
    if (opcode == IBV_WR_ATOMIC_CMP_AND_SWP || opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
        wr.wr.atomic = {remote.address, compare_add, swap, rkey};
    } else {
        wr.wr.rdma = {remote.address, rkey};
    }
    return wr;
}

Qp::Qp(const Device& device, const Cq& send_cq, const Cq& recv_cq, const QpOptions& options)
    : options(options), lid(device.port().lid) {
    ibv_qp_init_attr_ex attr{};
    attr.send_cq = send_cq.cq.get();
    attr.recv_cq = recv_cq.cq.get();
    attr.srq = options.srq;
    attr.cap = options.cap;
    attr.qp_type = options.type;
    attr.pd = device.pd.get();
    attr.send_ops_flags = options.send_ops;
    attr.comp_mask =
        IBV_QP_INIT_ATTR_PD | (options.send_ops != 0 ? IBV_QP_INIT_ATTR_SEND_OPS_FLAGS : 0);
    qp = own(ibv_create_qp_ex(device.context.get(), &attr), ibv_destroy_qp, "ibv_create_qp");
    init();
}

void Qp::init() const {
    ibv_qp_attr attr{};
    attr.qp_state = IBV_QPS_INIT;
    attr.port_num = kPort;
    attr.qkey = kQkey;
    attr.qp_access_flags = options.access;
    must(ibv_modify_qp(qp.get(), &attr,
                       IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT |
                           (options.type == IBV_QPT_UD ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS)),
         "to INIT");
}

void Qp::ready_to_receive(const Endpoint& other) const {
    ibv_qp_attr attr{};
    attr.qp_state = IBV_QPS_RTR;
    attr.path_mtu = IBV_MTU_4096;
    attr.dest_qp_num = other.qpn;
    attr.rq_psn = kFirstPsn;
    attr.max_dest_rd_atomic = kReads;
    attr.min_rnr_timer = options.rnr_timer;
    attr.ah_attr.dlid = static_cast<uint16_t>(other.lid);
    attr.ah_attr.port_num = kPort;
    int mask = IBV_QP_STATE;
    if (options.type != IBV_QPT_UD) {
        mask |= IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
    }
    if (options.type == IBV_QPT_RC) {
        mask |= IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
    }
    must(ibv_modify_qp(qp.get(), &attr, mask), "to RTR");
}

void Qp::ready_to_send() const {
    ibv_qp_attr attr{};
    attr.qp_state = IBV_QPS_RTS;
    attr.sq_psn = kFirstPsn;
    attr.timeout = options.timeout;
    attr.retry_cnt = options.retries;
    attr.rnr_retry = options.rnr_retries;
    attr.max_rd_atomic = kReads;
    int mask = IBV_QP_STATE | IBV_QP_SQ_PSN;
    if (options.type == IBV_QPT_RC) {
        mask |= IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;
    }
    must(ibv_modify_qp(qp.get(), &attr, mask), "to RTS");
}

void Qp::ready_to_send_or_fail() const {
    try {
        ready_to_send();
    } catch (const std::runtime_error&) {
        if (state() != IBV_QPS_ERR) {
            throw;
        }
    }
}

Endpoint Qp::connect(SideChannel& channel) const {
    const Endpoint other = channel.exchange(endpoint());
    ready_to_receive(other);
    ready_to_send();
    channel.barrier();
    return other;
}

int Qp::move_to(ibv_qp_state state) const {
    ibv_qp_attr attr{};
    attr.qp_state = state;
    attr.en_sqd_async_notify = 1;
    return ibv_modify_qp(qp.get(), &attr,
                         IBV_QP_STATE | (state == IBV_QPS_SQD ? IBV_QP_EN_SQD_ASYNC_NOTIFY : 0));
}

ibv_qp_state Qp::state() const {
    ibv_qp_attr attr{};
    ibv_qp_init_attr init{};
    must(ibv_query_qp(qp.get(), &attr, IBV_QP_STATE, &init), "ibv_query_qp");
    return attr.qp_state;
}

int Qp::try_post(Request request) const {
    ibv_send_wr wr = request.wr();
    ibv_send_wr* bad = nullptr;
    return ibv_post_send(qp.get(), &wr, &bad);
}

void Qp::post(Request request) const {
    must(try_post(std::move(request)), "ibv_post_send");
}

void Qp::receive(std::vector<ibv_sge> sges, uint64_t id) const {
    ibv_recv_wr wr{id, nullptr, sges.data(), static_cast<int>(sges.size())};
    ibv_recv_wr* bad = nullptr;
    must(options.srq != nullptr ? ibv_post_srq_recv(options.srq, &wr, &bad)
                                : ibv_post_recv(qp.get(), &wr, &bad),
         "ibv_post_recv");
}

}  // namespace guest
