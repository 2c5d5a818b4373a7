// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "verbs/channel.h"
#include "verbs/context.h"
#include "verbs/memory.h"

namespace strixadm {

enum class Operation { send, write, read };

// "send", "write" or "read".
std::string operation_name(Operation operation);

// One end of an RC connection: a queue pair, its completion queues and a registered buffer that
// the other end may read and write.
class Connection {
  public:
    static constexpr unsigned depth = 128;

    // Connects to the Connection that is being made at the other end of `channel`, which must
    // outlive this one, as must `context`.
    // `access` adds to the buffer's access flags.
    Connection(ibv_context* context, Channel& channel, size_t buffer_size, unsigned access = 0);
    // The same with the caller's buffer, which must outlive this too.
    Connection(ibv_context* context, Channel& channel, const Place& place);

    // Unless it is the caller's, it starts on a page boundary.
    std::span<std::byte> buffer() { return buffer_; }
    Channel& channel() { return channel_; }

    // WRITE and READ use the same range of the other end's buffer.
    void post(Operation operation, Range range);
    void post_receive(Range range);

    // Each waits, for a bounded time, for the oldest such request, and throws unless it succeeded.
    void await_posted(Waiting waiting = Waiting::spin);
    size_t await_receive(Waiting waiting = Waiting::spin);

  private:
    struct Endpoint {
        uint32_t qp_number;
        uint32_t psn;
        uint16_t lid;
        ibv_mtu mtu;
        ibv_gid gid;
        uint64_t buffer;
        uint32_t rkey;
    };

    void connect(ibv_context* context, const Place& place, unsigned access);
    void register_buffer(const Place& place, unsigned access);
    void create_queue_pair(ibv_context* context);
    Endpoint describe(ibv_context* context);
    Endpoint exchange_endpoints(const Endpoint& own);
    void start(const Endpoint& own);
    void modify(ibv_qp_attr attributes, int mask, const char* state);
    ibv_sge element(Range range);
    ibv_wc await(ibv_cq* queue, Waiting waiting);
    void sleep_until_event();

    // In the order of creation, so that the queue pair goes first and the memory last.
    Channel& channel_;
    std::vector<std::byte> memory_;
    std::span<std::byte> buffer_;
    Verbs<ibv_pd> domain_{nullptr, ibv_dealloc_pd};
    Verbs<ibv_mr> region_{nullptr, ibv_dereg_mr};
    Verbs<ibv_comp_channel> events_{nullptr, ibv_destroy_comp_channel};
    Verbs<ibv_cq> send_queue_{nullptr, ibv_destroy_cq};
    Verbs<ibv_cq> receive_queue_{nullptr, ibv_destroy_cq};
    Verbs<ibv_qp> queue_pair_{nullptr, ibv_destroy_qp};
    Endpoint remote_{};
};

}  // namespace strixadm
