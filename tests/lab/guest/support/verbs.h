// SPDX-License-Identifier: GPL-2.0
// Owning wrappers for verbs objects. Resources up throws on failure; what a test is about does not.
#pragma once

#include <infiniband/verbs.h>

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "guest/support/side_channel.h"

namespace guest {

using namespace std::chrono_literals;
using Wait = std::chrono::milliseconds;

inline constexpr size_t kKiB = 1024;
inline constexpr size_t kMiB = 1024 * kKiB;
inline constexpr Wait kTimeout = 30s;
// How long a test waits to see that something does not happen.
inline constexpr Wait kQuietPeriod = 150ms;
inline constexpr int kAllAccess = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ |
                                  IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC;

template <typename T>
using Owned = std::unique_ptr<T, int (*)(T*)>;

[[noreturn]] void fail(const char* what, int error);
void must(int error, const char* what);

template <typename T>
Owned<T> own(T* object, int (*destroy)(T*), const char* what) {
    if (object == nullptr) {
        fail(what, errno);
    }
    return {object, destroy};
}

// Polls, yielding the CPU. False if the condition does not come to hold in time.
bool await(const std::function<bool()>& condition, Wait limit = kTimeout);

// Bytes that depend on the seed and on their position.
void fill(uint8_t* data, size_t length, uint64_t seed);
bool matches(const uint8_t* data, size_t length, uint64_t seed);

struct Device {
    Device();
    // Opens it as that user, though the process keeps root's rights.
    static Device of_user(uid_t uid);
    ibv_port_attr port() const;
    // Has no limit of its own: a scenario keeps the link down for as long as it likes.
    void await_active() const;
    ibv_device_attr limits() const;
    uint64_t counter(const char* name) const;
    // The next asynchronous event's type, already acknowledged.
    std::optional<ibv_event_type> event(Wait limit = kTimeout) const;

    Owned<ibv_context> context;
    Owned<ibv_pd> pd;
};

struct Remote {
    Remote operator+(uint64_t offset) const { return {address + offset, rkey}; }
    uint64_t address;
    uint64_t rkey;
};

// Zeroed, page-aligned, registered memory.
class Buffer {
  public:
    Buffer(const Device& device, size_t size, int access = kAllAccess);
    Buffer(const Buffer&) = delete;
    Buffer& operator=(const Buffer&) = delete;
    ~Buffer();

    uint8_t* at(size_t offset = 0) const { return data_ + offset; }
    uint64_t& word(size_t offset = 0) const { return *reinterpret_cast<uint64_t*>(at(offset)); }
    ibv_sge sge(size_t offset, size_t length) const;
    Remote remote() const { return {reinterpret_cast<uintptr_t>(data_), mr->rkey}; }
    bool is_zero(size_t offset, size_t length) const;

    Owned<ibv_mr> mr{nullptr, ibv_dereg_mr};

  private:
    uint8_t* data_;
    size_t size_;
};

struct Cq {
    explicit Cq(const Device& device, int entries = 1024, ibv_comp_channel* channel = nullptr);
    std::optional<ibv_wc> poll(Wait limit) const;
    // Throws if none comes; `good` also if it is an error.
    ibv_wc next(Wait limit = kTimeout) const;
    ibv_wc good(Wait limit = kTimeout) const;

    Owned<ibv_cq> cq;
};

Owned<ibv_srq> make_srq(const Device& device, uint32_t receives);

// A dma-buf over `memory`, which is zeroed.
struct DmaBuf {
    explicit DmaBuf(size_t size);

    lab::Fd memory;
    lab::Fd fd;
};

struct Request {
    ibv_wr_opcode opcode = IBV_WR_SEND;
    std::vector<ibv_sge> sges{};
    Remote remote{};
    uint64_t id = 0;
    unsigned flags = IBV_SEND_SIGNALED;
    uint32_t word = 0;  // immediate data, or a key to invalidate
    uint64_t compare_add = 0;
    uint64_t swap = 0;

    // Points into this request.
    ibv_send_wr wr();
};

struct QpOptions {
    ibv_qp_type type = IBV_QPT_RC;
    ibv_qp_cap cap{.max_send_wr = 128,
                   .max_recv_wr = 128,
                   .max_send_sge = 4,
                   .max_recv_sge = 4,
                   .max_inline_data = 256};
    ibv_srq* srq = nullptr;
    uint64_t send_ops = 0;
    int access = kAllAccess;
    uint8_t timeout = 18;
    uint8_t retries = 7;
    uint8_t rnr_retries = 7;
    uint8_t rnr_timer = 12;
};

struct Endpoint {
    uint32_t qpn;
    uint32_t lid;
};

inline constexpr uint32_t kQkey = 0x1234;

// Addresses have a LID and no GRH, as in the pingpong programs. PSNs start just before they wrap.
struct Qp {
    Qp(const Device& device, const Cq& send_cq, const Cq& recv_cq, const QpOptions& options = {});
    Endpoint endpoint() const { return {qp->qp_num, lid}; }
    void init() const;
    void ready_to_receive(const Endpoint& other) const;
    void ready_to_send() const;
    // Like ready_to_send(), but does not throw if the link's loss has just put the QP in error.
    void ready_to_send_or_fail() const;
    // To the other process's QP. Returns once both are in RTS.
    Endpoint connect(SideChannel& channel) const;
    int move_to(ibv_qp_state state) const;
    ibv_qp_state state() const;

    int try_post(Request request) const;
    void post(Request request) const;
    void receive(std::vector<ibv_sge> sges, uint64_t id = 0) const;

    QpOptions options;
    uint32_t lid;
    Owned<ibv_qp> qp{nullptr, ibv_destroy_qp};
};

}  // namespace guest
